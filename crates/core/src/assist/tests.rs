use super::*;
use crate::action::Deed;
use crate::labels::Labels;
use crate::marks::{self, RetryAfter};
use crate::model::{Meta, Taint, Target};
use crate::testing::*;
use crate::time::Period;

fn namespace(enabled: Option<&str>) -> Namespace {
    Namespace {
        meta: Meta {
            name: "shop".into(),
            labels: enabled.map(|it| (keys::ENABLED, it)).into_iter().collect(),
            ..Meta::default()
        },
    }
}

fn scaler() -> Scaler {
    Scaler { meta: meta("web", "web"), ..Scaler::default() }
}

fn tainted(key: &str) -> Node {
    Node { taints: vec![Taint { key: key.into(), ..Taint::cordon() }], ..node("a") }
}

fn annotated(key: &str, value: &str) -> Node {
    let mut node = Node { cordoned: true, ..node("a") };
    node.meta.annotations = Labels::from_iter([(key, value)]);
    node
}

#[test]
fn a_move_starts_only_with_every_permission_and_a_budget_that_blocks() {
    type Edit = fn(&mut Cluster);
    fn retry(cluster: &mut Cluster, seconds_ago: u64) {
        let mark = marks::encode(&RetryAfter::following(0, NOW - Period::seconds(seconds_ago).0));
        cluster
            .edit_pod("web-0", |pod| pod.meta.annotations = Labels::from_iter([(keys::RETRY_AFTER, mark)]));
    }
    let cases: [(&str, Edit, bool); 15] = [
        ("a user's own EvictionAutoScaler", |_| {}, true),
        ("Karpenter's taint", |it| it.put(tainted("karpenter.sh/disrupted")), true),
        (
            "a termination handler's taint",
            |it| it.put(tainted("aws-node-termination-handler/spot-itn")),
            true,
        ),
        ("only a hint", |it| it.put(tainted("DeletionCandidateOfClusterAutoscaler")), false),
        ("a skipped node", |it| it.put(annotated(keys::SKIP, "true")), false),
        ("a misspelt skip", |it| it.put(annotated(keys::SKIP, "yes")), false),
        ("Decant's own cordon", |it| it.put(annotated(keys::CORDONED, "then")), false),
        ("a disabled namespace", |it| it.put(namespace(Some("false"))), false),
        ("a misspelt label", |it| it.put(namespace(Some("True"))), false),
        ("suspended", |it| it.put(Scaler { suspend: true, ..scaler() }), false),
        ("another target", |it| it.put(Scaler { target: Some(Target::default()), ..scaler() }), false),
        ("a budget with slack", |it| _ = it.budget("web", "max 1"), false),
        ("emptyDir data", |it| it.edit_pod("web-0", |pod| pod.has_empty_dir = true), false),
        ("a recent failure", |it| retry(it, 599), false),
        ("an old failure", |it| retry(it, 600), true),
    ];
    for (situation, edit, starts) in cases {
        let mut cluster = cluster(&["b"]);
        cluster.put(Node { cordoned: true, ..node("a") });
        cluster.deployment("web", &["a"]);
        cluster.budget("web", "min 1");
        cluster.put(namespace(None));
        cluster.put(scaler());
        edit(&mut cluster);
        let options = Options {
            all_namespaces: false,
            policy: Policy::default(),
            filters: Filters::default(),
            max_extra_pods: 1,
        };
        let pass = pass(&Survey::new(&cluster, NOW), &options, &mut Memory::default());
        let deeds: Vec<_> =
            pass.batches.iter().flat_map(|batch| &batch.actions).map(|action| action.deed).collect();
        assert_eq!(deeds, Vec::from_iter(starts.then_some(Deed::HandedOver)), "{situation}");
    }
}
