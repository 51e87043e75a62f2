//! A plan: the verdict, then what blocks, with the pods that are fine folded into one line.

use std::collections::{BTreeSet, HashMap};

use decant_model::text::{count, join, path, printable};
use decant_rules::finding::{Finding, Severity, ranked};
use decant_rules::maintenance::not_back::NotBack;
use decant_rules::remedy::Reader;
use decant_sim::plan::{NodePlan, Plan, PodAction, PodPlan, Verdict};
use itertools::Itertools;

use super::{BAD, CAUTION, GOOD, finding, first_of, paint, paragraph, some_of, table, unchecked, word};

pub fn text(plan: &Plan, each_alone: bool, wide: bool, reader: &Reader) -> String {
    let body = if each_alone { overview(plan, wide, reader) } else { detail(plan, wide) };
    headline(plan, each_alone) + &body + &unchecked(&plan.unchecked)
}

fn pods(plan: &Plan) -> impl Iterator<Item = &PodPlan> {
    plan.nodes.iter().flat_map(|node| &node.pods)
}

fn findings(node: &NodePlan) -> impl Iterator<Item = &Finding> {
    node.pods.iter().flat_map(|pod| &pod.findings).chain(&node.findings)
}

fn headline(plan: &Plan, each_alone: bool) -> String {
    let subject = match &plan.nodes[..] {
        [node] => node.name.to_string(),
        nodes if each_alone => format!("each of {} alone", count(nodes.len(), "node")),
        nodes => format!("{} together", count(nodes.len(), "node")),
    };
    let blocked_nodes = plan.nodes.iter().filter(|node| node.verdict == Verdict::Blocked).count();
    let blocked_pods = pods(plan).filter(|pod| pod.action == PodAction::Blocked).count();
    let costs = costs(plan);
    let (style, word, rest) = match plan.verdict {
        Verdict::Ready if let Some(costs) = &costs => {
            (CAUTION, "Ready:", format!("{subject} can be drained, with {costs}."))
        }
        Verdict::Waiting if let Some(costs) = &costs => {
            (CAUTION, "Waiting:", format!("{subject} can be drained after some waits, with {costs}."))
        }
        Verdict::Ready => (GOOD, "Ready:", format!("{subject} can be drained.")),
        Verdict::Waiting => (
            CAUTION,
            "Waiting:",
            format!("{subject} can be drained, after waits that should clear by themselves."),
        ),
        Verdict::Unknown => {
            (CAUTION, "Unknown:", format!("nothing seen blocks {subject}, but not everything could be read."))
        }
        Verdict::Blocked if each_alone => (
            BAD,
            "Blocked:",
            format!("{blocked_nodes} of {} cannot be drained.", count(plan.nodes.len(), "node")),
        ),
        // What blocks is about a node itself, such as a volume that stays attached.
        Verdict::Blocked if blocked_pods == 0 => (BAD, "Blocked:", format!("{subject} cannot be drained.")),
        Verdict::Blocked => {
            (BAD, "Blocked:", format!("{} cannot leave {subject}.", count(blocked_pods, "pod")))
        }
    };
    let rest = match costs.filter(|_| plan.verdict > Verdict::Waiting) {
        Some(costs) => format!("{rest} Moving the other pods would mean {costs}."),
        None => rest,
    };
    paragraph(&format!("{} ", paint(style, word)), &rest)
}

/// "2 outages and 1 pod with nowhere to go".
fn costs(plan: &Plan) -> Option<String> {
    let outages: BTreeSet<_> = plan.nodes.iter().flat_map(|node| &node.outages).collect();
    let stranded: i32 = plan.nodes.iter().map(|node| node.pods_with_nowhere_to_go).sum();
    let outage_words = count(outages.len(), "outage");
    let stranded_words = format!("{} with nowhere to go", count(stranded, "pod"));
    match (outages.len(), stranded) {
        (0, 0) => None,
        (_, 0) => Some(outage_words),
        (0, _) => Some(stranded_words),
        _ => Some(format!("{outage_words} and {stranded_words}")),
    }
}

fn detail(plan: &Plan, wide: bool) -> String {
    let mut affected = HashMap::<&Finding, Vec<String>>::new();
    for pod in pods(plan) {
        let about_others =
            pod.findings.iter().filter(|it| it.object.kind != "Pod" || it.object.name != pod.name);
        about_others.for_each(|finding| affected.entry(finding).or_default().push(pod.name.to_string()));
    }
    let (shown, folded): (Vec<_>, Vec<_>) = ranked(plan.nodes.iter().flat_map(findings))
        .into_iter()
        .partition(|it| wide || it.severity > Severity::Info);
    let mut text: String = shown
        .iter()
        .map(|it| {
            format!(
                "\n{}",
                finding(it, affected.get(it).map(|pods| format!("affects pod {}", first_of(pods, 1))))
            )
        })
        .collect();

    text.push('\n');
    let not_back: Vec<_> = plan.nodes.iter().flat_map(|node| &node.not_back).map(NotBack::summary).collect();
    if !not_back.is_empty() {
        text += &(paragraph("Would not come back: ", &format!("{}.", not_back.join(", "))) + "\n");
    }
    text += &leaders_and_hooks(plan);
    if wide {
        let row = |node: &NodePlan, pod: &PodPlan| {
            let codes = join(pod.findings.iter().map(|finding| finding.code), ",");
            vec![node.name.to_string(), path(&pod.namespace, &pod.name), word(pod.action), codes]
        };
        let rows = plan.nodes.iter().flat_map(|node| node.pods.iter().map(move |pod| row(node, pod)));
        return text + &table(&["NODE", "POD", "ACTION", "FINDINGS"], rows, true);
    }
    let tallies = [
        (PodAction::Handover, "by handover"),
        (PodAction::Scale, "by scaling"),
        (PodAction::Evict, "by eviction"),
        (PodAction::Blocked, "blocked"),
        (PodAction::Skip, "skipped"),
    ]
    .map(|(action, words)| (pods(plan).filter(|pod| pod.action == action).count(), words));
    let tallies: Vec<_> = tallies
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, words)| format!("{number} {words}"))
        .collect();
    let notes =
        if folded.is_empty() { String::new() } else { format!(", and {}", count(folded.len(), "note")) };
    match pods(plan).count() {
        0 => text + "There are no pods to move.\n",
        all => {
            text + &paragraph(
                "",
                &format!("{}: {}. -o wide shows each{notes}.", count(all, "pod"), tallies.join(", ")),
            )
        }
    }
}

fn leaders_and_hooks(plan: &Plan) -> String {
    let mut text = String::new();
    let leaders = join(
        pods(plan)
            .filter(|pod| pod.is_leader && pod.action != PodAction::Skip)
            .map(|pod| path(&pod.namespace, &pod.name)),
        ", ",
    );
    if !leaders.is_empty() {
        let elections = count(plan.nodes.iter().map(|node| node.elections).sum::<usize>(), "election");
        text += &paragraph("Leaders: ", &format!("{leaders}, with {elections}."));
    }
    for pod in pods(plan).filter(|pod| pod.hooks.is_some()).unique_by(|pod| &pod.workload) {
        let hooks = join(&pod.hooks, "");
        text += &paragraph("Hooks: ", &format!("{} would run {hooks}.", pod.workload));
    }
    if text.is_empty() { text } else { text + "\n" }
}

fn overview(plan: &Plan, wide: bool, reader: &Reader) -> String {
    let row = |node: &NodePlan| {
        let findings = ranked(findings(node).filter(|it| it.severity > Severity::Info));
        let findings = findings.iter().map(|it| format!("{} {}", it.code, it.object.path()));
        let moving = node.pods.iter().filter(|pod| pod.action != PodAction::Skip).count();

        vec![
            node.name.to_string(),
            word(node.verdict),
            moving.to_string(),
            some_of(findings, wide),
            some_of(&node.pinned_by, wide),
        ]
    };
    let mut nodes: Vec<_> = plan.nodes.iter().collect();
    nodes.sort_by_key(|node| std::cmp::Reverse(node.verdict));
    let mut text = format!(
        "\n{}",
        table(
            &["NODE", "VERDICT", "PODS", "FINDINGS", "PINNED BY"],
            nodes.iter().map(|node| row(node)),
            wide
        )
    );
    text.push('\n');
    text += &leaders_and_hooks(plan);
    if nodes.iter().any(|node| !node.pinned_by.is_empty()) {
        text += &paragraph(
            "",
            "Karpenter and cluster-autoscaler never pick a pinned node, and kubectl drain may hang on it.",
        );
    }
    text + &format!("`{}` gives the reasons and remedies.\n", printable(&reader.decant("plan NODE")))
}
