//! The leaving nodes and Decant's work in flight, and then what holds them.

use decant_model::text::{count, path, printable};
use decant_model::time::{Period, Timestamp};
use decant_sim::plan::Verdict;
use decant_sim::status::{DownNode, LeavingNode, Move, NodeDrainProgress, Status};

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
    let mut drainers: String =
        status.nodes.iter().filter_map(drained_by).map(|line| paragraph("", &line)).collect();
    for DownNode { name, owner, remedy, .. } in &status.down {
        let line = format!(
            "{name} is down in {owner}. Should that never end, see that the machine is sound, and run:"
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
    let (style, word, rest) = match status.verdict {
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
    match (&node.user, &node.reason) {
        (None, None) => None,
        (Some(user), None) => Some(format!("{} is drained by {user}.", node.name)),
        (Some(user), Some(reason)) => Some(format!("{} is drained by {user}, for: {reason}", node.name)),
        (None, Some(reason)) => Some(format!("{} is drained for: {reason}", node.name)),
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
