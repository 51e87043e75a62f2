use decant_fixtures::*;
use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::marks::{self, Cause, Handover, PreexistingPods, Surge};
use decant_model::objects::{Key, Kind, Node, Pod};
use decant_model::policy::Policy;
use decant_model::quantity::tally;
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::view::ClusterView;
use proptest::prelude::*;

use super::ending::Ending;
use super::memory::Memory;
use super::{Orders, Pass, Request, Stage, pass};
use crate::action::{ActionKind, Outcome};

/// A Deployment of `desired` whose pods on node `a` are handed over, and whose ReplicaSet wants `wanted`.
/// `elders` and `replacements` give the readiness of the ReplicaSet's own pods, on node `b`.
fn midway(
    desired: i32,
    wanted: i32,
    handed_over: usize,
    elders: &[bool],
    replacements: &[bool],
) -> ClusterState {
    let mut cluster = cluster(&["b"]);
    cluster.put(Node { cordoned: true, ..node("a") });
    let (deployment, set) =
        (workload("Deployment", "web", "web", desired), replica_set("web-set", "web", wanted));
    let own = |name: String, is_ready: bool| Pod {
        ready_since: is_ready.then_some(NOW),
        ..ready_pod(&name, "b", &set)
    };
    elders
        .iter()
        .enumerate()
        .for_each(|(number, is_ready)| cluster.put(own(format!("elder-{number}"), *is_ready)));
    let elders = PreexistingPods::among(&cluster.all().collect::<Vec<_>>());
    let mark = Handover {
        deadline: Timestamp::MAX,
        replica_set: set.as_owner(),
        preexisting: elders,
        ..Handover::default()
    };
    for number in 0..handed_over {
        let mut pod = ready_pod(&format!("old-{number}"), "a", &deployment);
        pod.meta.annotations = Labels::from_iter([(keys::MOVE, marks::encode(&mark))]);
        cluster.put(pod);
    }
    replacements
        .iter()
        .enumerate()
        .for_each(|(number, is_ready)| cluster.put(own(format!("new-{number}"), *is_ready)));
    cluster.put(deployment);
    cluster.put(set);
    cluster
}

fn endings(cluster: &ClusterState) -> Vec<Ending> {
    cluster
        .pods_on("a")
        .filter_map(|pod| Ending::in_cluster(cluster, &Key::new(Kind::Pod, &pod.meta), NOW))
        .collect()
}

#[test]
fn a_handover_ends_in_the_direction_that_loses_no_ready_pod() {
    use Ending::*;
    for (situation, cluster, expected) in [
        ("replacement ready", midway(1, 1, 1, &[], &[true]), &[Evict][..]),
        ("replacement starting", midway(1, 1, 1, &[], &[false]), &[HandBack]),
        ("replacement not created", midway(2, 2, 1, &[true], &[]), &[HandBack]),
        ("scaled down", midway(1, 1, 1, &[true], &[]), &[HandBack]),
        ("scaled to zero", midway(0, 0, 1, &[], &[]), &[HandBack]),
        ("ReplicaSet scaled away by a bad rollout", midway(1, 0, 1, &[], &[]), &[Hold]),
        ("its ready pod is about to be scaled away", midway(1, 0, 1, &[], &[true]), &[Hold]),
        ("one of two replacements ready", midway(2, 2, 2, &[], &[true, false]), &[Evict, HandBack]),
        ("a sibling turned unready", midway(2, 2, 1, &[false], &[true]), &[HandBack]),
    ] {
        assert_eq!(endings(&cluster), expected, "{situation}");
    }
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn no_mix_of_endings_leaves_fewer_ready_pods_than_wanted(
        desired in 0..5i32, wanted in 0..5i32, handed_over in 1..4usize,
        elders in prop::collection::vec(any::<bool>(), 0..3),
        replacements in prop::collection::vec(any::<bool>(), 0..3),
    ) {
        let endings = endings(&midway(desired, wanted, handed_over, &elders, &replacements));
        let ending_in = |ending| tally(endings.iter().filter(|it| **it == ending));
        let own_ready = tally(elders.iter().chain(&replacements).filter(|is_ready| **is_ready));
        // The ReplicaSet keeps at most what it wants, and sheds unready pods first.
        let before = own_ready.min(wanted) + tally(&endings);
        let after = (own_ready + ending_in(Ending::HandBack)).min(wanted) + ending_in(Ending::Hold);
        prop_assert!(after >= before.min(desired), "{endings:?}");
    }
}

/// One pass that asks for every pod of node `a`, so many seconds from now.
fn pass_at(cluster: &ClusterState, memory: &mut Memory, seconds: u64) -> Pass {
    let requests = cluster
        .pods_on("a")
        .map(|pod| Request { pod, cause: Cause::Drain, policy: Policy::default() })
        .collect();
    pass(
        &ClusterView::new(cluster, Period::seconds(seconds).after(NOW)),
        memory,
        Orders { requests, gives_up: &|_, _| false, tends: &|_, _| true, max_extra_pods: 100 },
    )
}

fn deeds(pass: &Pass) -> Vec<ActionKind> {
    pass.batches.iter().flat_map(|batch| &batch.actions).map(|action| action.kind_of_action).collect()
}

#[test]
fn settling_starts_again_when_the_replacement_flaps() {
    let (serving, flapped, mut memory) =
        (midway(1, 1, 1, &[], &[true]), midway(1, 1, 1, &[], &[false]), Memory::default());
    assert_eq!(pass_at(&serving, &mut memory, 0).wake_at, Some(Period::seconds(2).after(NOW)));
    pass_at(&flapped, &mut memory, 1);
    assert_eq!(deeds(&pass_at(&serving, &mut memory, 2)), []);
    assert_eq!(deeds(&pass_at(&serving, &mut memory, 4)), [ActionKind::Evicted]);
}

#[test]
fn a_write_is_not_asked_for_again_until_it_has_been_answered() {
    let (mut cluster, mut memory) = (cluster(&["a", "b"]), Memory::default());
    cluster.deployment("web", &["a"]);
    let first = pass_at(&cluster, &mut memory, 0);
    assert_eq!(deeds(&first), [ActionKind::HandedOver]);
    assert_eq!(deeds(&pass_at(&cluster, &mut memory, 1)), []);
    memory.record(&first.batches[0], &[Outcome::Stale], NOW);
    assert_eq!(deeds(&pass_at(&cluster, &mut memory, 2)), [ActionKind::HandedOver]);
}

#[test]
fn a_refused_eviction_is_asked_for_until_the_ready_timeout() {
    let (mut cluster, mut memory) = (cluster(&["a", "b"]), Memory::default());
    cluster.stateful_set("db", &["a", "b"]);
    cluster.budget("db", "max 0");
    for seconds in [0, 599] {
        let pass = pass_at(&cluster, &mut memory, seconds);
        assert_eq!((deeds(&pass), pass.standings[0].stage), (vec![ActionKind::Evicted], Stage::Blocked));
        memory.record(&pass.batches[0], &[Outcome::OverBudget], Period::seconds(seconds).after(NOW));
    }
    let pass = pass_at(&cluster, &mut memory, 600);
    assert_eq!((deeds(&pass), pass.standings[0].stage), (vec![], Stage::Stuck));
}

#[test]
fn nothing_is_decided_about_a_pod_whose_budgets_have_not_been_read() {
    let mut cluster = ClusterState::default();
    cluster.put(node("a"));
    cluster.stateful_set("db", &["a", "a"]);
    assert_eq!(deeds(&pass_at(&cluster, &mut Memory::default(), 0)), []);
}

/// Marks outlive the process that wrote them, so this text must keep its meaning.
#[test]
fn a_stored_mark_reads_whole_and_tolerates_fields_from_the_future() {
    let text = r#"{"cause":{"marker":"x"},"started":"2026-01-01T00:00:00Z","deadline":"2026-01-01T00:10:00Z",
        "policy":{"downtime":"never","allowZeroBudgets":true,"settle":"5s","readyTimeout":"10m","roomTimeout":"30s",
        "gracePeriod":3,"disableEviction":false},"replicaSet":{"apiVersion":"apps/v1","kind":"ReplicaSet","name":"web-1",
        "uid":"u","controller":true,"blockOwnerDeletion":true},"elders":{"until":"2025-12-31T00:00:00Z","youngest":["a"]},
        "addedSafeToEvict":true,"failures":2,"returned":{"deletionCost":"7"}}"#;
    let mark: Handover = serde_json::from_str(&text.replacen('{', r#"{"future":1,"#, 1)).unwrap();
    assert_eq!(serde_json::json!(mark), serde_json::from_str::<serde_json::Value>(text).unwrap());
}

#[test]
fn pods_behind_a_handover_that_is_always_refused_do_not_wait_for_ever() {
    let (mut cluster, mut memory) = (cluster(&["a", "b"]), Memory::default());
    cluster.deployment("web", &["a", "a"]);
    for seconds in (0..620).step_by(10) {
        for batch in pass_at(&cluster, &mut memory, seconds).batches {
            memory.record(
                &batch,
                &[Outcome::Failed("denied".to_owned())],
                Period::seconds(seconds).after(NOW),
            );
        }
    }
    let stages: Vec<_> = pass_at(&cluster, &mut memory, 620).standings.iter().map(|it| it.stage).collect();
    assert_eq!(stages, [Stage::Stuck; 2]);
}

/// Another process may have decided to evict a pod just before the surge was given up.
#[test]
fn a_surge_is_withdrawn_well_before_it_is_scaled_back() {
    let ago = |seconds| Some(NOW - Period::seconds(seconds).0);
    for (pods, withdrawn, scales_back) in
        [(vec!["web-0".into()], None, false), (vec![], ago(4), false), (vec![], ago(5), true)]
    {
        let mut cluster = cluster(&["a", "b"]);
        cluster.deployment("web", &["a", "b"]);
        let surge = Surge { pods, withdrawn, original: 1, raised: 2, ..Surge::default() };
        let mut web = workload("Deployment", "web", "web", 2);
        web.meta.annotations = [(keys::SCALE, marks::encode(&surge))].into_iter().collect();
        cluster.put(web);
        let orders =
            Orders { requests: Vec::new(), gives_up: &|_, _| true, tends: &|_, _| true, max_extra_pods: 0 };
        let pass = super::pass(&ClusterView::new(&cluster, NOW), &mut Memory::default(), orders);
        let mut deeds =
            pass.batches.iter().flat_map(|batch| &batch.actions).map(|action| action.kind_of_action);
        assert_eq!(
            deeds.any(|kind_of_action| kind_of_action == crate::action::ActionKind::ScaledBack),
            scales_back,
            "{withdrawn:?}"
        );
    }
}
