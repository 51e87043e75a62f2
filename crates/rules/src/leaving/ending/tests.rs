use decant_fixtures::*;
use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::marks::{self, Handover, PreexistingPods};
use decant_model::objects::{Node, Pod, Stored};
use decant_model::quantity::tally;
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use proptest::prelude::*;

use super::Ending;
use crate::workload::WorkloadPods;

/// A Deployment of `desired` whose pods on node `a` are handed over, and whose ReplicaSet wants `wanted`.
/// `siblings` and `replacements` give the readiness of the ReplicaSet's own pods, on node `b`.
fn midway(
    desired: i32,
    wanted: i32,
    handed_over: usize,
    siblings: &[bool],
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
    siblings
        .iter()
        .enumerate()
        .for_each(|(number, is_ready)| cluster.put(own(format!("sibling-{number}"), *is_ready)));
    let preexisting = PreexistingPods::among(&cluster.all().collect::<Vec<_>>());
    let mark = Handover {
        deadline: Timestamp::MAX,
        replica_set: set.as_owner(),
        preexisting,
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

fn without_node_b(mut cluster: ClusterState) -> ClusterState {
    cluster.remove(&node("b").key());
    cluster
}

fn endings(cluster: &ClusterState) -> Vec<Ending> {
    let ending = |pod| Ending::of(&WorkloadPods::of(cluster, pod, NOW), pod).unwrap();
    cluster.pods_on("a").map(ending).collect()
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
        ("a ready replacement's node is gone", without_node_b(midway(1, 1, 1, &[], &[true])), &[Hold]),
        ("an unready one's node is gone", without_node_b(midway(1, 1, 1, &[], &[false])), &[HandBack]),
        ("scaled down to a pod whose node is gone", without_node_b(midway(1, 1, 1, &[true], &[])), &[Hold]),
    ] {
        assert_eq!(endings(&cluster), expected, "{situation}");
    }
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn no_mix_of_endings_leaves_fewer_ready_pods_than_wanted(
        desired in 0..5i32, wanted in 0..5i32, handed_over in 1..4usize,
        siblings in prop::collection::vec(any::<bool>(), 0..3),
        replacements in prop::collection::vec(any::<bool>(), 0..3),
    ) {
        let endings = endings(&midway(desired, wanted, handed_over, &siblings, &replacements));
        let ending_in = |ending| tally(endings.iter().filter(|it| **it == ending));
        let own_ready = tally(siblings.iter().chain(&replacements).filter(|is_ready| **is_ready));
        // The ReplicaSet keeps at most what it wants, and sheds unready pods first.
        let before = own_ready.min(wanted) + tally(&endings);
        let after = (own_ready + ending_in(Ending::HandBack)).min(wanted) + ending_in(Ending::Hold);
        prop_assert!(after >= before.min(desired), "{endings:?}");
    }
}
