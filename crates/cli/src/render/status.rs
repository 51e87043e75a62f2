//! The leaving nodes and Decant's work in flight, and then what holds them.

use decant_model::objects::{DueNode, DueState};
use decant_model::text::{count, path, printable};
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::Code;
use decant_sim::plan::Verdict;
use decant_sim::status::{DownNode, LeavingNode, Move, NodeDrainProgress, PolicyProgress, Status};

use super::{BAD, CAUTION, GOOD, findings, paint, paragraph, rough_time, some_of, table, unchecked, word};

pub fn text(status: &Status, now: Timestamp, wide: bool) -> String {
    let mut text = headline(status);
    let mut add_table = |header: &[&str], rows: Vec<Vec<String>>| {
        if !rows.is_empty() {
            text += &format!("\n{}", table(header, rows, wide));
        }
    };
    add_table(
        &["NODE", "DRAINER", "FOR", "PODS", "HELD BY"],
        status.nodes.iter().map(|it| node_row(it, now, wide)).collect(),
    );
    add_table(&["MOVING", "NODE", "METHOD", "STATE"], status.moves.iter().map(move_row).collect());
    add_table(
        &["NODEDRAIN", "DRAINED", "STATE", "MESSAGE"],
        status.node_drains.iter().map(node_drain_row).collect(),
    );
    add_table(
        &["POLICY", "DUE", "NEXT", "STATE", "HELD BY"],
        status.policies.iter().map(policy_row).collect(),
    );
    add_table(
        &["DUE", "POLICY", "FOR", "STATE", "WHY"],
        status.policies.iter().flat_map(|policy| due_rows(policy, now, wide)).collect(),
    );
    let mut drainers: String =
        status.nodes.iter().filter_map(drained_by).map(|line| paragraph("", &line)).collect();
    for DownNode { name, owner, remedy, .. } in &status.down {
        let line = format!(
            "{name} is down in {owner}. If it does not finish, check that the machine is sound, and run:"
        );
        drainers += &paragraph("", &line);
        drainers += &format!("    {}\n", printable(&remedy.parts().0));
    }
    if !drainers.is_empty() {
        text += &format!("\n{drainers}");
    }
    if let Some(roll) = &status.roll {
        let limit = roll.limited_by.as_ref().map(|it| format!("; {}", printable(it))).unwrap_or_default();
        text += &format!("\nRoll: {} of {} done{limit}.\n", roll.rolled, count(roll.nodes, "node"));
    }
    let of_nodes = status.nodes.iter().flat_map(|node| &node.findings);
    text + &findings(of_nodes.chain(&status.findings)) + &unchecked(&status.unchecked)
}

fn headline(status: &Status) -> String {
    let leaving = match status.nodes.len() {
        0 => "no node is leaving".to_owned(),
        1 => "1 node is leaving".to_owned(),
        nodes => format!("{nodes} nodes are leaving"),
    };
    let not_ready = status.findings.iter().filter(|it| it.code == Code::NodeUnreachable).count();
    let unattended = status.policies.iter().flat_map(|policy| &policy.nodes);
    let unattended =
        unattended.filter(|it| matches!(it.state, DueState::PassedOver | DueState::Recurring)).count();
    let (style, word, rest) = match status.verdict {
        Verdict::Ready if not_ready > 0 => {
            (CAUTION, "Degraded:", format!("{leaving}, and {} cannot be used.", count(not_ready, "node")))
        }
        Verdict::Ready if unattended > 0 => (
            CAUTION,
            "Passed over:",
            format!("{leaving}, and a policy has passed over {}.", count(unattended, "node")),
        ),
        Verdict::Ready if status.nodes.is_empty() => (GOOD, "Clear:", format!("{leaving}.")),
        Verdict::Ready if status.nodes.iter().any(|node| !node.findings.is_empty()) => {
            (CAUTION, "Standing still:", format!("{leaving}, and not every drain is making progress."))
        }
        Verdict::Ready => (GOOD, "Clear:", format!("{leaving}, and nothing that can be seen holds a drain.")),
        Verdict::Waiting => {
            (CAUTION, "Waiting:", format!("{leaving}, and what holds a drain should clear by itself."))
        }
        Verdict::Unknown => (
            CAUTION,
            "Unknown:",
            format!("{leaving} as far as can be seen, but not everything could be read."),
        ),
        Verdict::Blocked => (BAD, "Blocked:", format!("{leaving}, and something needs a person.")),
    };
    paragraph(&format!("{} ", paint(style, word)), &rest)
}

fn drained_by(node: &LeavingNode) -> Option<String> {
    let verb = if node.pods_left > 0 { "is draining" } else { "has drained" };
    match (&node.user, &node.reason) {
        (None, None) => None,
        (Some(user), None) => Some(format!("{user} {verb} {}.", node.name)),
        (Some(user), Some(reason)) => Some(format!("{user} {verb} {}, for: {reason}", node.name)),
        (None, Some(reason)) => Some(format!("{} is cordoned for: {reason}", node.name)),
    }
}

fn node_row(node: &LeavingNode, now: Timestamp, wide: bool) -> Vec<String> {
    let age = node.since.map(|since| rough_time(Period::between(since, now).0.as_secs()).to_string());
    let held_by = some_of(node.findings.iter().map(|finding| &finding.object), wide);
    vec![
        node.name.to_string(),
        node.drainer.clone(),
        age.unwrap_or_default(),
        node.pods_left.to_string(),
        held_by,
    ]
}

fn move_row(it: &Move) -> Vec<String> {
    let subject = if it.pod.is_empty() { it.workload.to_string() } else { path(&it.namespace, &it.pod) };
    vec![subject, it.node.to_string(), it.method.to_owned(), word(it.state)]
}

fn node_drain_row(drain: &NodeDrainProgress) -> Vec<String> {
    let state = if drain.is_blocked { "Blocked" } else { &drain.state };
    vec![drain.name.to_string(), drain.progress.clone(), state.to_owned(), drain.message.clone()]
}

fn policy_row(policy: &PolicyProgress) -> Vec<String> {
    let PolicyProgress { name, due, next, state, held_by, .. } = policy;
    vec![name.to_string(), due.to_string(), next.clone(), state.clone(), held_by.clone()]
}

/// Of the nodes that only wait their turn, a few are enough.
fn due_rows(policy: &PolicyProgress, now: Timestamp, wide: bool) -> Vec<Vec<String>> {
    let (waiting, others): (Vec<_>, Vec<_>) =
        policy.nodes.iter().partition(|it| it.state == DueState::Waiting);
    let row = |node: &DueNode| {
        let age = node
            .since
            .parse()
            .ok()
            .map(|since| rough_time(Period::between(since, now).0.as_secs()).to_string());
        let state = format!("{:?}", node.state);
        vec![
            node.name.to_string(),
            policy.name.to_string(),
            age.unwrap_or_default(),
            state,
            node.message.clone(),
        ]
    };
    others.into_iter().chain(waiting.into_iter().take(if wide { usize::MAX } else { 5 })).map(row).collect()
}
