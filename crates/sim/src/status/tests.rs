use std::sync::Arc;

use decant_fixtures::*;
use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::marks::{Declaration, Declarer, HookRun, Intent, NodeStage, RollMark, Turn, encode};
use decant_model::objects::{EmptyDir, Kind, Meta, Node, Taint, Webhook, Webhooks};
use decant_model::state::ClusterState;
use decant_model::text::join;
use decant_model::time::Period;
use decant_rules::view::ClusterView;

use super::status;

fn cordoned() -> Node {
    Node { cordoned: true, foreign_cordon: true, cordoned_by: Some(("kubectl".into(), NOW)), ..node("a") }
}

fn ours(mark: Option<RollMark>) -> Node {
    let mut node = Node { cordoned: true, ..node("a") };
    node.meta.annotations = Labels::from_iter([(keys::CORDONED, NOW.to_string())])
        .with(keys::ROLL, mark.map(|it| encode(&it).into()));
    node
}

/// "Verdict by drainer: each finding, and the start of its command".
fn outline(cluster: &ClusterState) -> String {
    let status = status(&ClusterView::new(cluster, NOW));
    let findings = status.nodes.iter().flat_map(|node| &node.findings).chain(&status.findings);
    let findings =
        findings.map(|it| format!(" {} [{}]", it.code, join(it.remedy.parts().0.split(' ').take(2), " ")));
    format!(
        "{:?} by {}:{}",
        status.verdict,
        join(status.nodes.iter().map(|node| &node.drainer), ", "),
        join(findings, "")
    )
}

#[test]
fn a_roll_that_was_killed_in_mid_command_is_told_apart_from_one_that_runs() {
    let mut cluster = cluster(&[]);
    for (name, seconds_left) in [("a", 5), ("b", 0)] {
        let mark =
            RollMark { nodes: name.into(), turn: Turn::at(NodeStage::Down, NOW), ..RollMark::default() };
        let command_until = Some(Period::seconds(seconds_left).after(NOW));
        let declaration = Declaration { by: Declarer::Roll, command_until, ..Declaration::default() };
        let mut node = node(name);
        node.meta.annotations =
            Labels::from_iter([(keys::ROLL, encode(&mark)), (keys::DOWN, encode(&declaration))]);
        cluster.put(node);
    }
    let findings = status(&ClusterView::new(&cluster, NOW)).findings;
    let told: Vec<_> = findings.iter().map(|it| format!("{}: {}", it.object, it.message)).collect();
    assert_eq!(told, ["node b: its roll was killed as its command ran, with 0 of 1 nodes rolled"]);
}

#[test]
fn each_drainer_is_told_what_holds_it_and_nothing_else() {
    type Change = fn(&mut ClusterState);
    let cases: [(Change, &str); 14] = [
        (|_| {}, "Ready by :"),
        (|cluster| cluster.put(cordoned()), "Blocked by kubectl: budget-unreachable [decant drain]"),
        (|cluster| cluster.put(ours(None)), "Ready by decant drain:"),
        (
            |cluster| {
                let mut node = ours(None);
                node.meta.annotations =
                    Labels::from_iter([(keys::CORDONED, Period::seconds(60).before(NOW).to_string())]);
                cluster.put(node);
            },
            "Ready by decant drain: left-unfinished [decant plan]",
        ),
        (
            |cluster| {
                cluster.put(Node {
                    taints: vec![Taint { key: "cloud.google.com/gke-spot".into(), ..Taint::cordon() }],
                    ..cordoned()
                })
            },
            "Blocked by kubectl: budget-unreachable [decant drain]",
        ),
        (
            |cluster| {
                cluster.put(cordoned());
                cluster.budget("web", "max 1");
                cluster.stateful_set("db", &["a", "a"]);
                cluster.budget("db", "min 2");
            },
            "Blocked by kubectl: budget-unreachable [kubectl -n]",
        ),
        (
            |cluster| {
                let mut node = cordoned();
                node.meta.annotations = Labels::from_iter([(keys::SKIP, "true")]);
                cluster.put(node);
            },
            "Ready by kubectl:",
        ),
        (
            |cluster| {
                let taints = vec![Taint { key: "karpenter.sh/disrupted".into(), ..Taint::cordon() }];
                let mut terminating = Node { taints, ..node("a") };
                terminating.meta.deleted = Some(NOW);
                cluster.put(terminating);
                cluster.edit_pod("web-0", |pod| {
                    pod.meta.annotations = Labels::from_iter([(keys::DO_NOT_DISRUPT, "true")])
                });
            },
            "Waiting by Karpenter: pod-do-not-disrupt [kubectl -n]",
        ),
        (
            |cluster| {
                cluster.put(cordoned());
                cluster.edit_pod("web-0", |pod| pod.meta.deleted = Some(Period::seconds(3_600).after(NOW)));
            },
            "Waiting by kubectl: pod-terminating [kubectl -n]",
        ),
        (
            |cluster| {
                let intent = encode(&Intent::new(&"killed".into(), Period::seconds(60).before(NOW)));
                cluster.edit_pod("web-0", |pod| {
                    pod.meta.annotations = Labels::from_iter([(keys::EVICTING, intent)])
                });
            },
            "Blocked by : left-unfinished [decant restore]",
        ),
        (
            |cluster| {
                cluster.put(ours(Some(RollMark {
                    turn: Turn::at(NodeStage::Returning, NOW),
                    ..RollMark::default()
                })))
            },
            "Ready by decant roll (returning):",
        ),
        (
            |cluster| {
                let since = Period::seconds(7_200).before(NOW);
                cluster.put(ours(Some(RollMark {
                    turn: Turn::at(NodeStage::Returning, since),
                    ..RollMark::default()
                })));
            },
            "Blocked by decant roll (returning): left-unfinished []",
        ),
        (
            |cluster| {
                let turn = Turn::at(NodeStage::Down, NOW);
                cluster.put(ours(Some(RollMark { turn, is_stopped: true, ..RollMark::default() })))
            },
            "Blocked by decant roll (stopped): left-unfinished []",
        ),
        (
            |cluster| {
                let turn = Turn { has_failed: true, ..Turn::at(NodeStage::Down, NOW) };
                cluster.put(ours(Some(RollMark { turn, is_stopped: true, ..RollMark::default() })))
            },
            "Blocked by decant roll (failed): left-unfinished []",
        ),
    ];
    let outlines = cases.map(|(change, _)| {
        let mut cluster = cluster(&["a", "b"]);
        cluster.deployment("web", &["a"]);
        cluster.budget("web", "min 1");
        change(&mut cluster);
        outline(&cluster)
    });
    assert_eq!(outlines, cases.map(|(_, expected)| expected));
}

#[test]
fn a_pod_that_nothing_else_holds_is_named_with_the_webhooks_on_evictions() {
    let mut cluster = cluster(&["b"]);
    cluster
        .put(Node { cordoned_by: Some(("kubectl".into(), Period::seconds(60).before(NOW))), ..cordoned() });
    cluster.deployment("web", &["a"]);
    let guard_with = |cluster: &mut ClusterState, name: &str| {
        let on_eviction = vec![Webhook { name: name.into(), ..Webhook::default() }];
        let meta = Meta { namespace: "".into(), ..meta("guard", "") };
        cluster.put(Webhooks {
            meta,
            kind: Kind::ValidatingWebhooks,
            on_pod_creation: Vec::new(),
            on_eviction,
        });
    };
    guard_with(&mut cluster, keys::GATE_WEBHOOK);
    assert_eq!(outline(&cluster), "Ready by kubectl: left-unfinished [decant plan]");

    guard_with(&mut cluster, "vms.example.com");
    assert_eq!(outline(&cluster), "Blocked by kubectl: eviction-refused [kubectl describe]");
    let finding = status(&ClusterView::new(&cluster, NOW)).nodes.remove(0).findings.remove(0);
    assert!(finding.object.name == "web-0" && finding.message.ends_with("vms.example.com"), "{finding:?}");
}

#[test]
fn a_pod_with_an_empty_dir_that_a_budget_holds_is_offered_the_drain_that_needs_no_outage() {
    let mut cluster = cluster(&["b"]);
    cluster.put(cordoned());
    cluster.deployment("web", &["a"]);
    cluster.edit_pod("web-0", |pod| Arc::make_mut(&mut pod.needs).empty_dirs = vec![EmptyDir::default()]);
    cluster.budget("web", "min 1");
    let remedy = status(&ClusterView::new(&cluster, NOW)).nodes[0].findings[0].remedy.to_string();
    assert!(remedy.starts_with("decant drain a --delete-emptydir-data  #"), "{remedy}");
}

#[test]
fn a_pod_under_a_zero_budget_is_offered_the_drain_that_needs_no_outage() {
    let mut cluster = cluster(&["b"]);
    cluster.put(cordoned());
    cluster.deployment("web", &["a"]);
    cluster.budget("web", "max 0");
    let remedy = status(&ClusterView::new(&cluster, NOW)).nodes[0].findings[0].remedy.to_string();
    assert!(remedy.starts_with("decant drain a --allow-zero-budgets  #"), "{remedy}");
}

#[test]
fn a_drain_is_taken_to_have_leave_to_run_hooks_and_one_that_fails_is_named() {
    let mut cluster = cluster(&["b"]);
    cluster.put(ours(None));
    cluster.deployment("web", &["a"]);
    let mut web = cluster.workload_of(cluster.pod("web-0")).unwrap().clone();
    web.meta.annotations = Labels::from_iter([(keys::BEFORE_EVICTION, r#"["sync"]"#)]);
    cluster.put(web);
    assert!(outline(&cluster).starts_with("Ready"), "{}", outline(&cluster));

    let run = HookRun { failure: "it exited with status 1".to_owned(), ..HookRun::default() };
    cluster.edit_pod("web-0", |pod| pod.meta.annotations = Labels::from_iter([(keys::HOOKS, encode(&run))]));
    cluster.put(cordoned());
    assert_eq!(outline(&cluster), "Waiting by kubectl: hook-failed [kubectl -n]");
}
