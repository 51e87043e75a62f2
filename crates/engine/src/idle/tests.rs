use std::sync::Arc;

use decant_fixtures::*;
use decant_model::keys;
use decant_model::labels::{Labels, Selector};
use decant_model::objects::{
    ConfigMap, Job, Kind, Meta, Namespace, Needs, Node, ObjectRef, Owner, Phase, Pod, Stored, Trouble,
    Volume, Workload,
};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::baseline::Baseline;
use decant_rules::room::demand::{Demand, is_reconciled};
use serde_json::json;

use super::controller::{HarmlessnessTest, Idle, IdleOptions};
use crate::drain::DrainOptions;
use crate::testing::{actions, engine, kinds, step_at};

type Edit = fn(&mut ClusterState);

fn dns(replicas: i32, digit: &str) -> Workload {
    Workload { spec_hash: digit.repeat(64).into(), ..workload("Deployment", "dns", "dns", replicas) }
}

fn store(cluster: &mut ClusterState, baseline: String) {
    let meta = Meta { namespace: keys::BASELINE.0.into(), name: keys::BASELINE.1.into(), ..Meta::default() };
    cluster.put(ConfigMap { meta, baseline });
}

/// Node `a` holds one add-on pod, and `b` a bare pod.
fn with_add_on() -> ClusterState {
    let mut cluster = cluster(&["a", "b"]);
    cluster.put(Namespace { meta: Meta { name: "shop".into(), ..Meta::default() } });
    cluster.deployment("dns", &["a"]);
    cluster.put(dns(1, "1"));
    let baseline = json!(Baseline::record(&cluster, |_| true, NOW)).to_string();
    store(&mut cluster, baseline);
    cluster.put(Pod { meta: meta("work", "work"), node: Some("b".into()), ..Pod::default() });
    cluster
}

fn add_pod(cluster: &mut ClusterState, (api_version, kind): (&str, &str), phase: Phase) {
    let owner = Owner {
        api_version: api_version.into(),
        kind: kind.into(),
        name: "x".into(),
        uid: "x".into(),
        ..Owner::default()
    };
    cluster.put(Pod {
        meta: Meta { controller: Some(Arc::new(owner)), ..meta("x-0", "x") },
        node: Some("a".into()),
        phase,
        ..Pod::default()
    });
}

fn add_job(cluster: &mut ClusterState, is_running: bool) {
    cluster.put(Job { meta: meta("x", "x"), is_running, ..Job::default() });
    add_pod(cluster, ("batch/v1", "Job"), Phase::Running);
}

#[test]
fn demand_is_what_is_left_after_narrowing() {
    let cases: [(&str, Edit, bool); 13] = [
        ("an add-on", |_| {}, true),
        ("scaled", |it| it.put(dns(7, "1")), true),
        ("edited", |it| it.put(dns(1, "2")), false),
        ("edited, at 0", |it| it.put(dns(0, "2")), true),
        (
            "handed over",
            |it| it.edit_pod("dns-0", |pod| pod.meta.controller = Some(Arc::new(dns(1, "1").as_owner()))),
            true,
        ),
        ("a bare pod", |it| it.edit_pod("dns-0", |pod| pod.meta.controller = None), false),
        ("an unknown owner", |it| add_pod(it, ("example.com/v1", "Widget"), Phase::Running), false),
        ("finished", |it| add_pod(it, ("example.com/v1", "Widget"), Phase::Finished), true),
        ("a DaemonSet", |it| add_pod(it, ("apps/v1", "DaemonSet"), Phase::Running), true),
        ("a running Job", |it| add_job(it, true), false),
        ("a suspended Job", |it| add_job(it, false), true),
        ("a corrupt baseline", |it| (it.put(dns(0, "1")), store(it, "{".to_owned())).1, false),
        (
            "Jobs are forbidden",
            |it| _ = it.coverage.record((Kind::Job, Scope::All), Err(String::new())),
            false,
        ),
    ];
    for (situation, edit, is_idle) in cases {
        let mut cluster = with_add_on();
        cluster.remove(&cluster.pod("work").key());
        edit(&mut cluster);
        let report = Demand::in_cluster(&cluster).report(Vec::new());
        assert_eq!((report.nodes[0].idle, report.demand), (is_idle, !is_idle), "{situation}");
    }
}

#[test]
fn a_custom_resource_is_reconciled_once_observed_and_ready() {
    let ready = |status: &str| json!([{"type": "Ready", "status": status}]);
    for (status, expected) in [
        (json!(null), false),
        (json!({"observedGeneration": 1}), false),
        (json!({"observedGeneration": "2"}), true),
        (json!({"observedGeneration": 2, "conditions": ready("False")}), false),
        (json!({"observedGeneration": 1, "conditions": ready("True")}), false),
        (json!({"conditions": ready("True")}), true),
    ] {
        assert_eq!(
            is_reconciled(&json!({"metadata": {"generation": 2}, "status": status})),
            expected,
            "{status}"
        );
    }
}

fn two_empty(cluster: &mut ClusterState) {
    cluster.put(node("c"));
    cluster.put(Node { meta: Meta { created: NOW, ..node("d").meta }, ..node("d") });
}

/// The names of the NodeDrains that are created once the nodes have been idle for long enough.
fn releases(cluster: &ClusterState, min_nodes: usize, is_harmless: HarmlessnessTest) -> Vec<String> {
    let options = IdleOptions {
        selector: Selector::default(),
        after: Period::seconds(60),
        min_nodes,
        drain: DrainOptions::default(),
    };
    let mut engine = engine(Idle::new(options, is_harmless));
    for seconds in [0, 59] {
        assert_eq!(kinds(&step_at(&mut engine, cluster, seconds, &[])), [], "after {seconds} s");
    }
    actions(&step_at(&mut engine, cluster, 60, &[])).map(|action| action.key.name.to_string()).collect()
}

#[test]
fn the_emptiest_and_newest_node_that_may_go_is_released_once_it_has_stayed_idle() {
    fn edit_a(cluster: &mut ClusterState, edit: fn(&mut Node)) {
        let mut a = node("a");
        edit(&mut a);
        cluster.put(a);
    }
    fn pending(cluster: &mut ClusterState, created: Timestamp) {
        cluster.put(Pod { meta: Meta { created, ..meta("new", "new") }, ..Pod::default() });
    }
    fn local_volume(cluster: &mut ClusterState) {
        let term = json!({"matchExpressions": [{"key": keys::HOSTNAME, "operator": "In", "values": ["a"]}]});
        let affinity = serde_json::from_value(json!({"nodeSelectorTerms": [term]})).unwrap();
        cluster.put(Volume {
            affinity,
            claim: Some(ObjectRef::default()),
            node_local: true,
            ..Volume::default()
        });
    }
    let cases: [(&str, Edit, usize, Option<&str>); 11] = [
        ("idle", |_| {}, 1, Some("idle-a")),
        ("the minimum", |_| {}, 2, None),
        ("emptier nodes", two_empty, 1, Some("idle-d")),
        (
            "control plane",
            |it| edit_a(it, |a| a.meta.labels = Labels::from_iter([(keys::CONTROL_PLANE[0], "")])),
            1,
            None,
        ),
        (
            "skipped",
            |it| edit_a(it, |a| a.meta.annotations = Labels::from_iter([(keys::SKIP, "true")])),
            1,
            None,
        ),
        ("a local volume", local_volume, 1, None),
        ("a fresh pod waits", |it| pending(it, NOW), 1, None),
        ("an old pod waits", |it| pending(it, Timestamp::UNIX_EPOCH), 1, Some("idle-a")),
        ("another node is down", |it| it.put(Node { ready: false, ..node("c") }), 1, None),
        (
            "it alone suits a stuck pod",
            |it| {
                let needs =
                    Arc::new(Needs { node_selector: Labels::from_iter([("zone", "a")]), ..Needs::default() });
                it.put(Pod {
                    meta: meta("stuck", "stuck"),
                    needs,
                    trouble: Some(Box::new(Trouble::Unschedulable("".into()))),
                    ..Pod::default()
                });
            },
            1,
            None,
        ),
        ("a corrupt baseline", |it| (two_empty(it), store(it, String::new())).1, 1, None),
    ];
    for (situation, edit, min_nodes, released) in cases {
        let mut cluster = with_add_on();
        edit(&mut cluster);
        assert_eq!(releases(&cluster, min_nodes, |_, _, _| true), Vec::from_iter(released), "{situation}");
    }
}

#[test]
fn a_node_whose_drain_would_do_harm_is_passed_over() {
    let cases: [(&str, HarmlessnessTest, Option<&str>); 3] = [
        ("the first choice would", |_, node, _| node != "d", Some("idle-c")),
        ("both empty nodes would", |_, node, _| node == "a", Some("idle-a")),
        ("all would", |_, _, _| false, None),
    ];
    let mut cluster = with_add_on();
    two_empty(&mut cluster);
    for (situation, is_harmless, released) in cases {
        assert_eq!(releases(&cluster, 1, is_harmless), Vec::from_iter(released), "{situation}");
    }
}
