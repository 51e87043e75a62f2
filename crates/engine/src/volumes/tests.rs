use decant_fixtures::*;
use decant_model::keys;
use decant_model::labels::{Labels, Requirement};
use decant_model::objects::{
    Claim, Kind, Meta, Namespace, Node, NodeSelector, NodeTerm, Object, Pod, StorageClass, Stored, Volume,
    Workload,
};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::Code;
use decant_rules::stranded::{Authority, Limits, guards, may_delete, stranded_claims};
use serde_json::{Value, json};

use super::controller::Volumes;
use crate::testing::first_step;

const LIMITS: Limits = Limits { grace: Period::seconds(600), per_hour: 2 };
const OPT_IN: (&str, &str) = (keys::RECOVER_VOLUMES, "true");
const LEADER: (&str, &str) = (keys::LEADER_SELECTOR, "role=primary");

fn ago(seconds: u64) -> Timestamp {
    NOW - Period::seconds(seconds).0
}

fn affinity(key: &str, values: &[&str]) -> NodeSelector {
    let requirement = Requirement {
        values: values.iter().map(|it| (*it).into()).collect(),
        ..Requirement::equals(&key.into(), &"".into())
    };
    NodeSelector {
        node_selector_terms: vec![NodeTerm {
            match_expressions: vec![requirement],
            match_fields: Vec::new(),
        }],
    }
}

fn edit<T: Stored + Clone + Into<Object>>(
    cluster: &mut ClusterState,
    namespace: &str,
    name: &str,
    edit: impl FnOnce(&mut T),
) {
    let mut object = cluster.get::<T>(namespace, name).unwrap().clone();
    edit(&mut object);
    cluster.put(object);
}

fn put_set(cluster: &mut ClusterState, name: &str, replicas: i32, annotations: &[(&str, &str)]) {
    let mut set =
        Workload { claim_templates: vec!["data".into()], ..workload("StatefulSet", name, name, replicas) };
    set.meta.annotations = annotations.iter().copied().collect();
    cluster.put(set);
}

fn mark_claim(cluster: &mut ClusterState, key: &str, value: Value) {
    edit(cluster, "shop", "data-db-0", |claim: &mut Claim| {
        claim.meta.annotations =
            claim.meta.annotations.iter().cloned().chain([(key.into(), value.to_string().into())]).collect();
    });
}

/// Member 0 of three, opted in and long stranded on a node of its own.
fn strand(cluster: &mut ClusterState, app: &str) {
    cluster.stateful_set(app, &["a", "a", "a"]);
    put_set(cluster, app, 3, &[OPT_IN]);
    let (pod, name) = (format!("{app}-0"), format!("data-{app}-0"));
    cluster.edit_pod(&pod, |pod| {
        (pod.node, pod.ready_since, pod.claims) = (None, None, [name.as_str().into()].into())
    });
    let mut claim = Claim {
        meta: meta(&name, app),
        volume: Some(app.into()),
        class: Some("local".into()),
        ..Claim::default()
    };
    claim.meta.annotations =
        Labels::from_iter([(keys::MISSING, json!({"since": ago(600), "pod": pod}).to_string())]);
    let meta = Meta { name: app.into(), ..Meta::default() };
    let affinity = Some(affinity(keys::HOSTNAME, &[&format!("lost-{app}")]));
    cluster.put(Volume {
        meta,
        affinity,
        claim_uid: Some(name.into()),
        node_local: true,
        ..Volume::default()
    });
    cluster.put(claim);
}

fn lost_member() -> ClusterState {
    let mut cluster = cluster(&["a"]);
    cluster.put(Namespace { meta: Meta { name: "shop".into(), ..Meta::default() } });
    strand(&mut cluster, "db");
    cluster
}

fn opted_in_class(cluster: &mut ClusterState) {
    let meta = Meta { name: "local".into(), annotations: Labels::from_iter([OPT_IN]), ..Meta::default() };
    cluster.put(StorageClass { meta });
}

fn led(cluster: &mut ClusterState, selector: &str, matches: bool) {
    put_set(cluster, "db", 3, &[OPT_IN, LEADER]);
    mark_claim(cluster, keys::LEADERSHIP, json!({"selector": selector, "matches": matches}));
}

type Edit = fn(&mut ClusterState);

#[test]
fn only_a_node_local_volume_that_no_node_matches_is_stranded() {
    fn unbound(cluster: &mut ClusterState, node: &str) {
        let annotations = Labels::from_iter([(keys::SELECTED_NODE, node)]);
        edit(cluster, "shop", "data-db-0", |it: &mut Claim| {
            (it.volume, it.meta.annotations) = (None, annotations)
        });
    }
    let cases: [(&str, Edit, bool); 10] = [
        ("the node is gone", |_| {}, true),
        (
            "it is there, dead and cordoned",
            |it| it.put(Node { ready: false, cordoned: true, ..node("lost-db") }),
            false,
        ),
        (
            "it has another name",
            |it| it.put(Node { meta: Meta { name: "x".into(), ..node("lost-db").meta }, ..node("x") }),
            false,
        ),
        ("a network disk", |it| edit(it, "", "db", |it: &mut Volume| it.node_local = false), false),
        ("the pod is scheduled", |it| it.edit_pod("db-0", |pod| pod.node = Some("lost-db".into())), false),
        ("unbound, for a lost node", |it| unbound(it, "lost"), true),
        ("unbound, for a live node", |it| unbound(it, "a"), false),
        ("nodes are out of date", |it| _ = it.coverage.set_stale(&(Kind::Node, Scope::All), true), false),
        (
            "nodes are forbidden",
            |it| _ = it.coverage.record((Kind::Node, Scope::All), Err(String::new())),
            false,
        ),
        (
            "volumes are forbidden",
            |it| _ = it.coverage.record((Kind::Volume, Scope::All), Err(String::new())),
            false,
        ),
    ];
    for (situation, edit, is_stranded) in cases {
        let mut cluster = lost_member();
        edit(&mut cluster);
        assert_eq!(
            may_delete(&cluster, &"data-db-0".into(), Authority::Named { force: false }, NOW),
            is_stranded,
            "{situation}"
        );
    }
}

#[test]
fn a_csi_volume_is_local_only_if_it_names_one_node() {
    for (key, values, is_local) in [
        ("topology.topolvm.io/node", &["a"][..], true),
        ("openebs.io/nodename", &["a"], true),
        (keys::HOSTNAME, &["a", "b"], false),
        ("topology.ebs.csi.aws.com/zone", &["a"], false),
    ] {
        assert_eq!(affinity(key, values).only_node().is_some(), is_local, "{key}");
    }
}

#[test]
fn each_guard_alone_holds_a_claim_back_until_its_own_authority_lifts_it() {
    use Code::*;
    // How many of unattended, named and forced it holds against.
    let cases: [(&str, Edit, Option<Code>, usize); 28] = [
        ("nothing", |_| {}, None, 0),
        ("no opt-in", |it| put_set(it, "db", 3, &[]), Some(RecoveryNotEnabled), 1),
        ("the class opts in", |it| (put_set(it, "db", 3, &[]), opted_in_class(it)).1, None, 0),
        (
            "the set says no",
            |it| (put_set(it, "db", 3, &[(OPT_IN.0, "false")]), opted_in_class(it)).1,
            Some(RecoveryNotEnabled),
            1,
        ),
        (
            "the namespace says no",
            |it| {
                edit(it, "", "shop", |it: &mut Namespace| {
                    it.meta.labels = Labels::from_iter([(keys::ENABLED, "false")])
                })
            },
            Some(RecoveryNotEnabled),
            1,
        ),
        (
            "within the grace",
            |it| mark_claim(it, keys::MISSING, json!({"since": ago(599), "pod": "db-0"})),
            Some(RecoveryTooEarly),
            1,
        ),
        (
            "another pod's clock",
            |it| mark_claim(it, keys::MISSING, json!({"since": ago(999), "pod": "x"})),
            Some(RecoveryTooEarly),
            1,
        ),
        (
            "that clock, in its own recovery",
            |it| {
                mark_claim(it, keys::MISSING, json!({"since": ago(999), "pod": "x"}));
                put_set(it, "db", 3, &[OPT_IN, (keys::RECOVERED, &json!({"db-0": NOW}).to_string())]);
            },
            Some(RecoveryTooEarly),
            1,
        ),
        (
            "a second pod waits too",
            |it| it.put(Pod { meta: meta("backup", "backup"), ..it.pod("db-0").clone() }),
            None,
            0,
        ),
        ("scaling down to it", |it| put_set(it, "db", 1, &[OPT_IN]), Some(RecoveryNoMajority), 2),
        (
            "a mangled clock",
            |it| mark_claim(it, keys::MISSING, json!({"pod": "db-0"})),
            Some(RecoveryTooEarly),
            1,
        ),
        ("no template", |it| it.put(workload("StatefulSet", "db", "db", 3)), Some(RecoveryRefused), 3),
        (
            "a young claim",
            |it| edit(it, "shop", "data-db-0", |it: &mut Claim| it.meta.created = ago(59)),
            Some(RecoveryTooEarly),
            3,
        ),
        (
            "being deleted",
            |it| edit(it, "shop", "data-db-0", |it: &mut Claim| it.meta.deleted = Some(NOW)),
            Some(RecoveryRefused),
            3,
        ),
        (
            "another's volume",
            |it| edit(it, "", "db", |it: &mut Volume| it.claim_uid = Some("x".into())),
            Some(RecoveryRefused),
            3,
        ),
        ("the leader", |it| led(it, LEADER.1, true), Some(RecoveryLeader), 2),
        ("a follower", |it| led(it, LEADER.1, false), None, 0),
        ("judged by an old selector", |it| led(it, "role=master", false), Some(RecoveryLeader), 2),
        ("never judged", |it| put_set(it, "db", 3, &[OPT_IN, LEADER]), Some(RecoveryLeader), 2),
        (
            "a new leader",
            |it| {
                (
                    led(it, LEADER.1, true),
                    it.edit_pod("db-1", |pod| pod.meta.labels = Labels::from_iter([("role", "primary")])),
                )
                    .1
            },
            None,
            0,
        ),
        ("a bad selector", |it| put_set(it, "db", 3, &[OPT_IN, (LEADER.0, "a b")]), Some(BadAnnotation), 2),
        ("one of three", |it| it.edit_pod("db-1", |pod| pod.ready_since = None), Some(RecoveryNoMajority), 2),
        (
            "Ready on a lost node",
            |it| it.edit_pod("db-1", |pod| pod.node = Some("lost".into())),
            Some(RecoveryNoMajority),
            2,
        ),
        (
            "the other of two",
            |it| (put_set(it, "db", 2, &[OPT_IN]), it.edit_pod("db-2", |pod| pod.meta.deleted = Some(NOW))).1,
            None,
            0,
        ),
        (
            "another recovery",
            |it| put_set(it, "db", 3, &[OPT_IN, (keys::RECOVERY, r#"{"member":"db-0","claimUid":"x"}"#)]),
            Some(RecoveryInProgress),
            3,
        ),
        (
            "the hour's limit",
            |it| {
                put_set(it, "other", 2, &[(keys::RECOVERED, &json!({"x": ago(3599), "y": NOW}).to_string())])
            },
            Some(RecoveryLimit),
            1,
        ),
        (
            "an hour later",
            |it| {
                put_set(it, "other", 2, &[(keys::RECOVERED, &json!({"x": ago(3600), "y": NOW}).to_string())])
            },
            None,
            0,
        ),
        ("many nodes lost", |it| ["x", "y"].iter().for_each(|app| strand(it, app)), Some(RecoveryLimit), 1),
    ];
    let authorities =
        [Authority::Unattended(LIMITS), Authority::Named { force: false }, Authority::Named { force: true }];
    for (situation, edit, code, strength) in cases {
        let mut cluster = lost_member();
        edit(&mut cluster);
        for (rank, authority) in authorities.into_iter().enumerate() {
            let codes: Vec<_> = guards(&cluster, &stranded_claims(&cluster)[0], authority, NOW)
                .iter()
                .map(|it| it.code)
                .collect();
            assert_eq!(codes, Vec::from_iter(code.filter(|_| rank < strength)), "{situation}, {authority:?}");
            assert_eq!(may_delete(&cluster, &"data-db-0".into(), authority, NOW), codes.is_empty());
        }
    }
}

#[test]
fn an_ordered_member_waits_for_the_lower_ones() {
    let mut cluster = lost_member();
    let set = Workload {
        is_ordered: true,
        claim_templates: vec!["data".into()],
        ..workload("StatefulSet", "db", "db", 3)
    };
    cluster.put(Claim {
        meta: meta("data-db-2", "db"),
        ..cluster.get::<Claim>("shop", "data-db-0").unwrap().clone()
    });
    edit(&mut cluster, "shop", "data-db-2", |it: &mut Claim| {
        (it.volume, it.meta.annotations) = (None, Labels::from_iter([(keys::SELECTED_NODE, "lost")]))
    });
    cluster.edit_pod("db-2", |pod| (pod.node, pod.claims) = (None, ["data-db-2".into()].into()));
    cluster.put(set);
    let may_go = |claim: &str| may_delete(&cluster, &claim.into(), Authority::Named { force: true }, NOW);
    assert_eq!((may_go("data-db-0"), may_go("data-db-2")), (true, false));
}

#[test]
fn a_member_is_recorded_as_a_follower_only_while_its_node_lives() {
    for (node, is_recorded) in [("a", true), ("lost-db", false)] {
        let mut cluster = lost_member();
        led(&mut cluster, LEADER.1, true);
        cluster.edit_pod("db-0", |pod| (pod.node, pod.ready_since) = (Some(node.into()), Some(NOW)));
        let changed = [cluster.pod("db-0").clone().into()];
        let output = first_step(Volumes::new(LIMITS, Period::ZERO), &cluster, &changed);
        let write = format!("{:?}", output.batches[0].actions[0].write);
        assert_eq!(write.contains(keys::LEADERSHIP), is_recorded, "{write}");
    }
}
