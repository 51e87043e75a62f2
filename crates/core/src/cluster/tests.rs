use proptest::prelude::*;

use super::*;
use crate::labels::Selector;
use crate::model::{Endpoint, EndpointSlice, Pod, Version};
use crate::testing::*;

fn slice(endpoints: &[(&str, bool)]) -> Object {
    let endpoint =
        |&(uid, serving): &(&str, bool)| Endpoint { pod_uid: uid.into(), serving, ..Endpoint::default() };
    EndpointSlice { meta: meta("web", "web"), endpoints: endpoints.iter().map(endpoint).collect() }.into()
}

#[test]
fn a_reordered_slice_is_the_same_and_a_flipped_condition_is_not() {
    let mut cluster = Cluster::default();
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

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn the_indexes_agree_with_a_scan_after_any_history(
        history in prop::collection::vec(("[p-t]", "[ab]", "[xy]", any::<bool>()), 0..40),
    ) {
        let mut cluster = Cluster::default();
        for (name, node, app, is_deleted) in history {
            let pod = Object::from(ready_pod(&name, &node, &workload("StatefulSet", &app, &app, 1)));
            if is_deleted { drop(cluster.remove(&pod.key())) } else { drop(cluster.apply(pod)) }
        }
        let scan = |test: fn(&&Pod) -> bool| cluster.all().filter(test).collect::<Vec<_>>();
        let of_x = scan(|pod| pod.meta.labels.is("app", "x"));
        prop_assert_eq!(cluster.pods_on("a").collect::<Vec<_>>(), scan(|pod| pod.node.as_deref() == Some("a")));
        prop_assert_eq!(&cluster.pods_owned_by("shop", "x"), &of_x);
        prop_assert_eq!(&cluster.pods_matching("shop", &"app in (x,x,z)".parse::<Selector>().unwrap()), &of_x);
    }
}
