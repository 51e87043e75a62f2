//! How a roll is going: each node's phase, a bar, and the time left.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use decant_engine::drain::{Conclusion, DrainPhase, Ended, NodeState};
use decant_engine::moves::MoveProgress;
use decant_engine::roll::Resumption;
use decant_model::Name;
use decant_model::state::ClusterState;
use decant_model::text::{count, join, printable};
use decant_model::time::Period;
use decant_rules::remedy::Reader;

use super::{live, word};

const BAR_WIDTH: usize = 24;

/// Times each node's turn. Its times count from the roll's start.
pub(super) struct Board {
    parallel: usize,
    /// Why no further node starts now.
    pub limit: Option<String>,
    pub told_limits: HashSet<String>,
    out_since: HashMap<Name, Period>,
    turns: Vec<Duration>,
}

impl Board {
    pub fn new(parallel: usize) -> Self {
        Self {
            parallel,
            limit: None,
            told_limits: HashSet::new(),
            out_since: HashMap::new(),
            turns: Vec::new(),
        }
    }

    pub fn follow(&mut self, nodes: &[NodeState], elapsed: Period) {
        for NodeState { name, phase } in nodes {
            match phase {
                // A node that an earlier run left halfway says nothing about how long a turn takes.
                DrainPhase::Draining => _ = self.out_since.entry(name.clone()).or_insert(elapsed),
                DrainPhase::Rolled => {
                    let turn = self.out_since.remove(name).map(|since| elapsed.0.saturating_sub(since.0));
                    self.turns.extend(turn);
                }
                _ => {}
            }
        }
    }

    /// Each node still to come is taken to need as long as the mean so far.
    fn time_left(&self, nodes: &[NodeState], elapsed: Period) -> Option<Period> {
        let mean = self.turns.iter().sum::<Duration>().checked_div(self.turns.len().try_into().ok()?)?;
        let unfinished =
            nodes.iter().filter(|node| !matches!(node.phase, DrainPhase::Rolled | DrainPhase::LeftOut));
        // When each slot is next free. The nodes that are out come first.
        let mut slots = vec![Duration::ZERO; self.parallel.min(nodes.len())];
        let (queued, out): (Vec<&NodeState>, Vec<_>) =
            unfinished.partition(|node| matches!(node.phase, DrainPhase::Queued | DrainPhase::Ahead));
        for node in out.into_iter().chain(queued) {
            let spent = self.out_since.get(&node.name).map(|since| elapsed.0.saturating_sub(since.0));
            *slots.iter_mut().min()? += mean.saturating_sub(spent.unwrap_or_default());
        }
        Some(Period::seconds(slots.into_iter().max()?.as_secs()))
    }

    pub fn block(&self, nodes: &[NodeState], moves: &[MoveProgress], elapsed: Period) -> String {
        let rolled = rolled(nodes);
        let filled = (BAR_WIDTH * rolled).checked_div(nodes.len()).unwrap_or(0);
        let bar = "█".repeat(filled) + &"░".repeat(BAR_WIDTH - filled);
        let left = match self.time_left(nodes, elapsed) {
            Some(left) => format!("about {left} left"),
            None => "the time left is known after the first node".to_owned(),
        };
        let limit = self.limit.as_ref().map(|limit| format!("; {}", printable(limit))).unwrap_or_default();
        let headline = format!("{bar} {rolled} of {} rolled in {elapsed}; {left}{limit}", nodes.len());

        let mut shown: Vec<&NodeState> = nodes.iter().collect();
        shown.sort_by_key(|node| (node.phase == DrainPhase::Rolled, node.phase == DrainPhase::Queued));
        let rows =
            shown.into_iter().map(|node| vec![node.name.to_string(), word(node.phase), awaited(node, moves)]);
        live::block(&headline, &["NODE", "PHASE", "NOW"], rows.collect())
    }
}

fn rolled(nodes: &[NodeState]) -> usize {
    nodes.iter().filter(|node| node.phase == DrainPhase::Rolled).count()
}

fn awaited(node: &NodeState, moves: &[MoveProgress]) -> String {
    let own: Vec<&MoveProgress> = moves.iter().filter(|progress| progress.node == node.name).collect();
    let Some(lead) = own.iter().min_by_key(|progress| progress.stage) else { return String::new() };
    let subject =
        if lead.object.kind == "Node" { String::new() } else { format!("{}: ", lead.workload.path()) };
    let others = if own.len() > 1 { format!(" (+{})", own.len() - 1) } else { String::new() };
    format!("{subject}{}{others}", lead.reason)
}

/// What the log says of a node that has entered this phase.
pub(super) fn news(phase: DrainPhase) -> Option<&'static str> {
    match phase {
        DrainPhase::Draining => Some("its turn has begun"),
        DrainPhase::Ahead => Some("emptying it ahead of its turn"),
        DrainPhase::Awaiting => Some("waiting for its pods to finish; other nodes go on"),
        DrainPhase::Acting => Some("--exec has started"),
        DrainPhase::Returning => Some("waiting for it to come back"),
        DrainPhase::Recovering => Some("it is back; waiting for its workloads"),
        DrainPhase::Checking => Some("--check has started"),
        DrainPhase::Rolled => Some("rolled"),
        DrainPhase::LeftOut => Some("left out"),
        DrainPhase::Blocked | DrainPhase::Stopped => Some("not rolled"),
        _ => None,
    }
}

pub fn resumption(
    Resumption { finished, is_corrected, under_way, redone, left_out }: &Resumption,
) -> Vec<String> {
    let mut lines = Vec::new();
    if !finished.is_empty() {
        lines.push(format!("Resuming: an earlier run has rolled {}.", count(finished.len(), "node")));
    }
    if *is_corrected {
        lines.push(
            "That run failed, so this --exec counts as its correction, and does not run on those nodes."
                .to_owned(),
        );
    }
    if !under_way.is_empty() {
        lines.push(printable(&format!(
            "Resuming: an earlier run left {} in its turn.",
            join(under_way, ", ")
        )));
    }
    if !redone.is_empty() {
        lines.push(format!(
            "Rolling {} again: an earlier run had another --exec or --reboot.",
            count(redone.len(), "node")
        ));
    }
    lines.extend(left_out.iter().map(|it| printable(&format!("{}: {}.", it.object, it.message))));
    lines
}

pub(super) fn state_of(nodes: &[NodeState]) -> String {
    let left_out: Vec<&Name> =
        nodes.iter().filter(|it| it.phase == DrainPhase::LeftOut).map(|it| &it.name).collect();
    let state = format!("{} of {} rolled", rolled(nodes), count(nodes.len(), "node"));
    if left_out.is_empty() { state } else { format!("{state} ({} left out)", join(left_out, ", ")) }
}

pub(super) fn how_to_go_on(
    conclusion: &Conclusion,
    nodes: &[NodeState],
    reader: &Reader,
    cluster: &ClusterState,
) -> String {
    if conclusion.result == Ended::Done || nodes.iter().all(|node| node.phase == DrainPhase::Queued) {
        return String::new();
    }
    let restore = printable(&reader.decant("restore --all"));
    let unfinished =
        nodes.iter().filter(|node| matches!(node.phase, DrainPhase::Blocked | DrainPhase::Stopped));
    let cordoned: Vec<&Name> = unfinished
        .map(|node| &node.name)
        .filter(|name| cluster.node(name).is_some_and(|it| it.cordoned))
        .collect();
    let still_cordoned = match cordoned.is_empty() {
        true => String::new(),
        false => printable(&format!("Still cordoned: {}. ", join(cordoned, ", "))),
    };
    format!("{still_cordoned}The same command goes on from here. `{restore}` abandons the roll.\n")
}

#[cfg(test)]
mod tests {
    use decant_engine::drain::DrainPhase::{Acting, Draining, Queued, Rolled};

    use super::*;

    fn nodes(phases: [DrainPhase; 4]) -> Vec<NodeState> {
        let names = ["a", "b", "c", "d"];
        names.into_iter().zip(phases).map(|(name, phase)| NodeState { name: name.into(), phase }).collect()
    }

    #[test]
    fn the_time_left_goes_by_the_finished_turns_and_the_slots() {
        for (parallel, seconds_left) in [(1, 160), (2, 100), (3, 60), (50, 60)] {
            let mut board = Board::new(parallel);
            board.follow(&nodes([Draining, Queued, Queued, Queued]), Period::ZERO);
            assert_eq!(board.time_left(&nodes([Draining, Queued, Queued, Queued]), Period::seconds(9)), None);
            board.follow(&nodes([Rolled, Draining, Queued, Queued]), Period::seconds(60));
            let left = board.time_left(&nodes([Rolled, Acting, Queued, Queued]), Period::seconds(80));
            assert_eq!(left, Some(Period::seconds(seconds_left)), "--parallel {parallel}");
        }
    }
}
