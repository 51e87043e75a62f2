use std::sync::Arc;

use decant_engine::drain::DrainOptions;
use decant_engine::roll::RollOptions;
use decant_fixtures::*;
use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::objects::{Kind, Node, Workload};
use decant_model::policy::Downtime;
use decant_model::state::{ClusterState, Scope};
use decant_model::text::join;
use decant_rules::view::ClusterView;

use super::{Rehearsal, rehearse};

const NODES: [&str; 3] = ["a", "b", "c"];

fn rehearsal(cluster: &ClusterState, downtime: Downtime) -> Rehearsal {
    let mut options = RollOptions::new(DrainOptions::default());
    options.drain.policy.downtime = downtime;
    rehearse(&ClusterView::new(cluster, NOW), &NODES.map(Into::into), &options)
}

/// "Verdict: each node's result and evictions; the gravest finding".
fn outline(rehearsal: &Rehearsal) -> String {
    let nodes = rehearsal.nodes.iter().map(|node| format!("{:?} {}", node.result, node.evictions));
    let gravest = rehearsal.findings.first().map(|finding| format!("; {}", finding.code)).unwrap_or_default();
    format!("{:?}: {}{gravest}", rehearsal.verdict, join(nodes, ", "))
}

fn pin(cluster: &mut ClusterState, pod: &str) {
    cluster.edit_pod(pod, |pod| {
        Arc::make_mut(&mut pod.needs).node_selector = Labels::from_iter([(keys::HOSTNAME, pod.node_name())]);
    });
}

fn protect(cluster: &mut ClusterState, pod: &str) {
    cluster.edit_pod(pod, |pod| pod.meta.annotations = Labels::from_iter([(keys::DO_NOT_DISRUPT, "true")]));
}

#[test]
fn a_rehearsal_says_how_far_the_roll_gets() {
    type Change = fn(&mut ClusterState);
    let cases: [(Change, &str); 7] = [
        (|_| {}, "Ready: Rolled 1, Rolled 2, Rolled 1"),
        (
            |cluster| {
                cluster.stateful_set("db", &["b"]);
                cluster.budget("db", "min 1");
            },
            // The first node's pod goes to `c`, which is emptier. The roll goes on past `b`.
            "Blocked: Rolled 1, Blocked 1, Rolled 2; no-second-copy",
        ),
        (
            |cluster| cluster.edit_pod("web-2", add_empty_dir),
            "Blocked: Rolled 1, Rolled 2, Rolled 1; pod-empty-dir",
        ),
        (|cluster| protect(cluster, "web-2"), "Blocked: Rolled 1, Rolled 2, Blocked 0; pod-do-not-disrupt"),
        (
            |cluster| {
                let job =
                    Workload { api_version: "batch/v1".into(), ..workload("Job", "backup", "backup", 0) };
                cluster.put(ready_pod("backup-0", "c", &job));
                protect(cluster, "backup-0");
            },
            "Waiting: Rolled 1, Rolled 2, Rolled 2; pod-do-not-disrupt",
        ),
        (
            |cluster| {
                cluster.deployment("big", &NODES);
                cluster.budget("big", "min 3");
                for pod in ["big-0", "big-1", "big-2"] {
                    cluster.edit_pod(pod, |pod| Arc::make_mut(&mut pod.needs).requests = cpus(3));
                }
            },
            "Waiting: Rolled 2, Rolled 2, Rolled 2; no-room",
        ),
        (
            |cluster| _ = cluster.coverage.record((Kind::Budget, Scope::All), Err("forbidden".to_owned())),
            "Unknown: Rolled 1, Rolled 2, Rolled 1",
        ),
    ];
    let outlines = cases.map(|(change, _)| {
        let mut cluster = cluster(&NODES);
        cluster.deployment("web", &NODES);
        change(&mut cluster);
        outline(&rehearsal(&cluster, Downtime::Brief))
    });
    assert_eq!(outlines, cases.map(|(_, expected)| expected));
}

#[test]
fn a_pinned_pod_is_parked_under_brief_and_blocks_under_never() {
    let mut cluster = cluster(&NODES);
    cluster.stateful_set("db", &["b"]);
    pin(&mut cluster, "db-0");

    let parked = rehearsal(&cluster, Downtime::Brief);
    assert!(outline(&parked).starts_with("Ready: Rolled 0, Rolled 1, Rolled 0"), "{parked:?}");
    assert_eq!(join(&parked.outages, ""), "statefulset shop/db");
    let kept = rehearsal(&cluster, Downtime::Never);
    assert_eq!(outline(&kept), "Blocked: Rolled 0, Rolled 1, Rolled 0; last-ready-pod");
}

#[test]
fn a_skipped_last_pod_is_an_outage_of_a_reboot_and_a_node_that_is_down_is_refused() {
    let mut cluster = cluster(&NODES);
    cluster.deployment("web", &["a"]);
    cluster.edit_pod("web-0", |pod| pod.meta.annotations = Labels::from_iter([(keys::DRAIN, "skip")]));
    cluster.put(Node { ready: false, ..node("c") });
    let mut options = RollOptions { reboots: true, ..RollOptions::new(DrainOptions::default()) };
    options.drain.policy.downtime = Downtime::Brief;
    let rehearsal = rehearse(&ClusterView::new(&cluster, NOW), &NODES.map(Into::into), &options);
    assert_eq!(join(&rehearsal.outages, ""), "deployment shop/web");
    assert_eq!(rehearsal.findings[0].message, "it is not Ready now");
}
