use decant_fixtures::*;
use decant_model::labels::Labels;
use decant_model::objects::Workload;
use decant_model::state::ClusterState;

use super::*;

/// A StatefulSet whose first members are ready.
fn members(count: usize, ready: usize) -> ClusterState {
    let mut cluster = cluster(&["a"]);
    cluster.stateful_set("db", &vec!["a"; count]);
    for number in ready..count {
        cluster.edit_pod(&format!("db-{number}"), |pod| pod.ready_since = None);
    }
    cluster
}

fn cause(cluster: &ClusterState) -> Option<Cause> {
    of(&ClusterView::new(cluster, NOW), cluster.pod("db-0"), Pod::is_ready).map(|outage| outage.cause)
}

#[test]
fn a_set_needs_a_ready_pod_and_without_a_budget_a_majority() {
    for (count, ready, budget, expected) in [
        (1, 1, None, Some(Cause::NoReadyPod)),
        (2, 2, None, None),
        (3, 3, None, None),
        (3, 2, None, Some(Cause::NoMajority(2))),
        (3, 2, Some("min 1"), None),
        (3, 1, None, Some(Cause::NoReadyPod)),
        (4, 3, None, Some(Cause::NoMajority(3))),
        (5, 4, None, None),
        (5, 3, None, Some(Cause::NoMajority(3))),
        (5, 2, None, Some(Cause::NoMajority(3))),
    ] {
        let mut cluster = members(count, ready);
        budget.into_iter().for_each(|limit| drop(cluster.budget("db", limit)));
        assert_eq!(cause(&cluster), expected, "{ready} of {count} ready, with the budget {budget:?}");
    }
}

#[test]
fn a_service_needs_an_endpoint_unless_it_names_one_member() {
    for (key, value, also_on, is_an_outage) in [
        ("role", "primary", None, true),
        ("role", "primary", Some("db-1"), false),
        ("role", "primary", Some("web-0"), false),
        ("statefulset.kubernetes.io/pod-name", "db-0", None, false),
        ("example.com/instance", "db-0", None, false),
        (keys::POD_INDEX, "0", None, false),
    ] {
        let mut cluster = members(3, 3);
        cluster.deployment("web", &["a"]);
        for name in ["db-0"].into_iter().chain(also_on) {
            cluster.edit_pod(name, |pod| pod.meta.labels = pod.meta.labels.with(key, Some(value.into())));
        }
        let selector = Some(Labels::from_iter([(key, value)]).into());
        cluster.put(Service { meta: meta("writer", "db"), selector, ..Service::default() });
        let expected = is_an_outage.then(|| Cause::NoEndpoint("writer".into()));
        assert_eq!(cause(&cluster), expected, "{key}={value}, and on {also_on:?}");
    }
}

#[test]
fn a_nodes_own_agent_has_no_outage() {
    for (nodes, replicas, guarded, has_a_service, is_an_outage) in [
        (["a", "b"], None, Some("db-0"), false, false),
        (["a", "b"], None, Some("db-1"), false, false),
        (["a", "b"], None, None, false, true),
        (["a", "a"], None, Some("db-0"), false, true),
        (["a", "b"], Some(1), Some("db-0"), false, true),
        (["a", "b"], None, Some("db-0"), true, true),
    ] {
        let mut cluster = cluster(&["a", "b"]);
        for (name, node) in ["db-0", "db-1"].into_iter().zip(nodes) {
            let api_version = "example.com/v1".into();
            let owner = Workload { api_version, replicas, ..workload("Manager", name, name, 1) };
            cluster.put(ready_pod(name, node, &owner));
            cluster.put(owner);
        }
        guarded.into_iter().for_each(|app| drop(cluster.budget(app, "min 1")));
        if has_a_service {
            cluster.service("db", "db-0", &["db-0"]);
        }
        assert_eq!(cause(&cluster).is_some(), is_an_outage, "{nodes:?}, {replicas:?}, {guarded:?}");
    }
}
