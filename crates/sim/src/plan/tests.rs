use std::sync::Arc;

use decant_engine::drain::DrainOptions;
use decant_fixtures::*;
use decant_model::labels::Labels;
use decant_model::objects::{Kind, Node, Phase, Trouble, Workload};
use decant_model::policy::Until;
use decant_model::state::{ClusterState, Scope};
use decant_model::text::join;
use decant_model::{Name, keys};
use decant_rules::finding::Code;
use decant_rules::view::ClusterView;

use super::report::{PodAction, PodPlan};
use super::{is_harmless, plan};
use crate::verdict::Verdict;

/// Each pod of the nodes as `action severity:code…`.
fn outline(cluster: &ClusterState, nodes: &[&str]) -> (Verdict, Vec<String>) {
    let group = nodes.iter().map(|name| Name::from(*name)).collect();
    let plan = plan(&ClusterView::new(cluster, NOW), &[group], &DrainOptions::default());
    let line = |pod: &PodPlan| {
        let findings = pod.findings.iter().map(|it| format!(" {}:{}", it.severity, it.code));
        format!("{:?}{}", pod.action, join(findings, ""))
    };
    (plan.verdict, plan.nodes.iter().flat_map(|node| &node.pods).map(line).collect())
}

#[test]
fn a_deployments_budget_decides_between_handover_and_blocked() {
    for (limit, expected) in [
        ("min 2", "Handover"),
        ("min 80%", "Handover"),
        ("max 0", "Blocked blocking:budget-zero"),
        ("min 3", "Blocked blocking:budget-unreachable"),
        ("neither", "Blocked blocking:budget-unreachable"),
    ] {
        let mut cluster = cluster(&["a", "b"]);
        cluster.deployment("web", &["a", "b"]);
        cluster.budget("web", limit);
        assert_eq!(outline(&cluster, &["a"]).1, [expected], "{limit}");
    }
}

#[test]
fn three_pods_do_not_all_pass_a_budget_of_one() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.stateful_set("db", &["a", "a", "a"]);
    cluster.budget("db", "max 1");
    let (first, later) =
        ("Evict warning:no-second-copy", "Evict waiting:budget-exhausted warning:no-second-copy");
    assert_eq!(outline(&cluster, &["a"]), (Verdict::Waiting, [first, later, later].map(String::from).into()));
}

#[test]
fn nodes_that_can_each_go_alone_may_be_blocked_together() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.deployment("web", &["a", "b"]);
    cluster.budget("web", "max 1");
    assert_eq!(outline(&cluster, &["a"]).0, Verdict::Ready);
    let (verdict, pods) = outline(&cluster, &["a", "b"]);
    assert_eq!(verdict, Verdict::Blocked);
    // The first pod moves to the second node, where its replacement is then the last one and must stay.
    assert_eq!(pods, ["Handover", "Evict warning:no-room"]);
}

#[test]
fn a_pod_gets_every_finding_and_not_only_the_first() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.deployment("web", &["a"]);
    cluster.budget("web", "max 0");
    cluster.put(Workload { observed: false, ..workload("Deployment", "web", "web", 1) });
    cluster.edit_pod("web-0", add_empty_dir);
    assert_eq!(
        outline(&cluster, &["a"]).1,
        ["Blocked blocking:pod-empty-dir blocking:budget-zero waiting:rollout-in-progress"]
    );
}

#[test]
fn unread_budgets_make_the_verdict_unknown() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.deployment("web", &["a"]);
    cluster.coverage.record((Kind::Budget, Scope::All), Err("forbidden".to_owned()));
    assert_eq!(outline(&cluster, &["a"]).0, Verdict::Unknown);
}

#[test]
fn a_node_is_harmless_only_if_its_pods_have_somewhere_to_go() {
    let full = Node { allocatable: cpus(1), ..node("b") };
    for (other, expected) in [(node("b"), true), (full, false)] {
        let mut cluster = cluster(&["a"]);
        cluster.put(other);
        cluster.deployment("dns", &["a"]);
        assert_eq!(
            is_harmless(&ClusterView::new(&cluster, NOW), &"a".into(), &DrainOptions::default()),
            expected
        );
    }
}

#[test]
fn until_replaced_keeps_a_member_whose_only_room_its_surge_would_take() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.stateful_set("db", &["a"]);
    cluster.edit_pod("db-0", |pod| Arc::make_mut(&mut pod.needs).requests = cpus(3));
    let mut database = workload("StatefulSet", "db", "db", 1);
    database.meta.annotations = Labels::from_iter([(keys::SURGE, "scale")]);
    cluster.put(database);

    let mut options = DrainOptions::default();
    options.policy.until = Until::Replaced;
    let plan = plan(&ClusterView::new(&cluster, NOW), &[vec!["a".into()]], &options);
    let pod = &plan.nodes[0].pods[0];
    assert_eq!((pod.action, pod.findings[0].code), (PodAction::Blocked, Code::NotReplaceable));
    assert_eq!(plan.nodes[0].not_back, []);
}

#[test]
fn a_pod_that_had_no_room_before_a_node_joined_is_tried_again() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.deployment("other", &["a"]);
    cluster.deployment("web", &["a", "b"]);
    cluster.edit_pod("web-1", |pod| {
        pod.node = None;
        pod.phase = Phase::Pending;
        pod.ready_since = None;
        pod.trouble = Some(Box::new(Trouble::Unschedulable("0/1 nodes are available".into())));
    });
    cluster.budget("web", "max 1");
    assert_eq!(outline(&cluster, &["a"]).0, Verdict::Waiting);
}
