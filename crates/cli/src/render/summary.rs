//! The line with which a drain or a restore ends.

use std::collections::HashMap;

use anstyle::Style;
use decant_engine::action::ActionKind;
use decant_engine::drain::{Conclusion, DrainPhase, Ended, NodeState, SeenOutage};
use decant_model::text::{count, join};
use decant_model::time::Period;
use decant_rules::finding::Code;
use decant_rules::maintenance::not_back::NotBack;
use itertools::Itertools;

use super::{BAD, CAUTION, GOOD, word};

/// "Done" is kept for when the workloads are back.
pub(super) fn verdict(conclusion: &Conclusion) -> (Style, &'static str) {
    match conclusion.result {
        Ended::Done if conclusion.not_back.is_empty() => {
            (if conclusion.outages.is_empty() { GOOD } else { CAUTION }, "Done:")
        }
        Ended::Done if conclusion.not_back.iter().all(NotBack::is_on_its_way) => (CAUTION, "Not back yet:"),
        Ended::Done => (BAD, "Not back:"),
        Ended::Blocked => (BAD, "Blocked:"),
        Ended::Interrupted => (CAUTION, "Interrupted:"),
    }
}

pub(super) fn message(
    conclusion: &Conclusion,
    state_of_nodes: Option<&str>,
    action_counts: &HashMap<ActionKind, usize>,
    evictions: usize,
    elapsed: Period,
) -> String {
    let work = work(action_counts, evictions);
    let account = match state_of_nodes {
        Some(state) => format!("{state} after {elapsed}; {work}."),
        None => format!("no node has Decant's cordon or annotations; {work}."),
    };
    let not_back = join(conclusion.not_back.iter().map(NotBack::summary), ", ");
    let outages = outages(&conclusion.outages);
    match conclusion.result {
        _ if not_back.is_empty() => format!("{outages}{account}"),
        Ended::Done => format!("{not_back}. {outages}{account}"),
        Ended::Blocked | Ended::Interrupted => format!("{outages}{account} Not back: {not_back}."),
    }
}

/// "statefulset shop/db was down for 12s; deployment shop/cache has been down for 3s. "
fn outages(all: &[SeenOutage]) -> String {
    let of_workload = |first: &SeenOutage| {
        let own: Vec<_> = all.iter().filter(|it| it.workload == first.workload).collect();
        let verb = if own.iter().all(|it| it.is_over) { "was" } else { "has been" };
        let length = Period::seconds(own.iter().map(|it| it.seconds).sum());
        let times = if own.len() > 1 { format!(", in {} outages", own.len()) } else { String::new() };
        format!("{} {verb} down for {length}{times}", first.workload)
    };
    match join(all.iter().unique_by(|it| &it.workload).map(of_workload), "; ") {
        nobody if nobody.is_empty() => nobody,
        workloads => format!("{workloads}. "),
    }
}

pub(super) fn state_of_spreads(workloads: usize, conclusion: &Conclusion) -> String {
    let broken = conclusion.findings.iter().filter(|it| it.code == Code::SpreadBroken).count();
    match workloads {
        0 => "no spread was broken".to_owned(),
        _ => format!("{} of {} restored", workloads.saturating_sub(broken), count(workloads, "spread")),
    }
}

/// `None` for a restore that found no node to restore.
pub(super) fn state_of(nodes: &[NodeState]) -> Option<String> {
    let in_phase = |phase| nodes.iter().filter(|node| node.phase == phase).count();
    let state = match nodes {
        [] => return None,
        [node] if matches!(node.phase, DrainPhase::Drained | DrainPhase::Restored) => {
            format!("{} {}", node.name, word(node.phase))
        }
        _ if in_phase(DrainPhase::Restored) > 0 => format!("{} restored", count(nodes.len(), "node")),
        [node] => format!("{} is not drained", node.name),
        _ => format!("{} of {} drained", in_phase(DrainPhase::Drained), count(nodes.len(), "node")),
    };
    Some(state)
}

fn work(action_counts: &HashMap<ActionKind, usize>, evictions: usize) -> String {
    if action_counts.is_empty() {
        return "nothing was changed".to_owned();
    }
    let made = |kind| action_counts.get(&kind).copied().unwrap_or(0);
    let mut work =
        format!("{} evicted, {} handed over", count(evictions, "pod"), made(ActionKind::HandedOver));
    if made(ActionKind::HandedBack) > 0 {
        work += &format!(", {} handed back", made(ActionKind::HandedBack));
    }
    if made(ActionKind::Deleted) > 0 {
        work += &format!(", {} deleted", count(made(ActionKind::Deleted), "other object"));
    }
    work
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_account_of_an_uninstall_counts_what_it_deleted() {
        let made = HashMap::from([(ActionKind::HandedBack, 1), (ActionKind::Deleted, 3)]);
        assert_eq!(work(&made, 0), "0 pods evicted, 0 handed over, 1 handed back, 3 other objects deleted");
    }
}
