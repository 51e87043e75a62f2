use std::sync::Arc;

use decant_fixtures::*;
use decant_model::labels::Selector;
use decant_model::objects::{EndpointSlice, Object, Pod, Stored, Version};
use decant_model::state::{Applied, ClusterState};
use proptest::prelude::*;

fn slice(endpoints: &[(&str, bool)]) -> Object {
    let serving = endpoints.iter().filter(|(_, serves)| *serves).map(|&(uid, _)| uid.into()).collect();
    EndpointSlice { meta: meta("web", "web"), serving }.into()
}

#[test]
fn a_reordered_slice_is_the_same_and_a_flipped_condition_is_not() {
    let mut cluster = ClusterState::default();
    assert_eq!(cluster.apply(slice(&[("a", true), ("b", true)])), Applied::Added);
    assert_eq!(cluster.apply(slice(&[("b", true), ("a", true)])), Applied::Same);
    assert!(matches!(cluster.apply(slice(&[("b", false), ("a", true)])), Applied::Changed(_)));
}

#[test]
fn a_new_version_alone_is_no_change_but_is_kept_for_guarded_writes() {
    let mut cluster = cluster(&["a"]);
    let mut heartbeat = node("a");
    heartbeat.meta.version = Version("7".into());
    assert_eq!(cluster.apply(heartbeat.into()), Applied::Same);
    assert_eq!(cluster.node("a").unwrap().meta.version.0, "7");
}

/// Puts a pod on a node under an app, or deletes it.
type Change = (String, String, String, bool);

fn history() -> impl Strategy<Value = Vec<Change>> {
    prop::collection::vec(("[p-t]", "[ab]", "[xy]", any::<bool>()), 0..20)
}

fn play(cluster: &mut ClusterState, history: &[Change]) {
    for (name, node, app, is_deleted) in history {
        let mut pod = ready_pod(name, node, &workload("StatefulSet", app, app, 1));
        Arc::make_mut(&mut pod.needs).requests = cpus(if app == "x" { 1 } else { 2 });
        if *is_deleted {
            cluster.remove(&pod.key());
        } else {
            cluster.put(pod);
        }
    }
}

#[track_caller]
fn assert_indexes_agree_with_a_scan(cluster: &ClusterState) {
    let scan = |test: fn(&&Pod) -> bool| cluster.all().filter(test).collect::<Vec<_>>();
    let of_x = scan(|pod| pod.meta.labels.is("app", "x"));
    let on_a = scan(|pod| pod.node.as_deref() == Some("a"));
    assert_eq!(cluster.pods_on("a").collect::<Vec<_>>(), on_a);
    assert_eq!(cluster.pods_owned_by("shop", "x"), of_x);
    assert_eq!(cluster.pods_matching("shop", &"app in (x,x,z)".parse::<Selector>().unwrap()), of_x);
    let requested: i64 = on_a.iter().map(|pod| pod.needs.requests.get("cpu").0).sum();
    assert_eq!(cluster.load_on("a").map_or(0, |load| load.requested("cpu").0), requested);
}

fn pods(cluster: &ClusterState) -> Vec<Pod> {
    cluster.all().cloned().collect()
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn an_overlay_reads_like_a_copy_and_leaves_its_base_alone(before in history(), after in history()) {
        let mut base = ClusterState::default();
        play(&mut base, &before);
        let original = pods(&base);
        let mut overlay = base.overlay();
        play(&mut overlay, &after);
        prop_assert_eq!(pods(&base), original);
        assert_indexes_agree_with_a_scan(&overlay);

        play(&mut base, &after);
        assert_indexes_agree_with_a_scan(&base);
        prop_assert_eq!(pods(&overlay), pods(&base));

        overlay.flatten();
        assert_indexes_agree_with_a_scan(&overlay);
        prop_assert_eq!(pods(&overlay), pods(&base));
    }
}
