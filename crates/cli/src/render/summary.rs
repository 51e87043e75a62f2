//! The line with which a drain or a restore ends.

use std::collections::HashMap;

use anstyle::Style;
use decant_engine::action::ActionKind;
use decant_engine::drain::{Conclusion, DrainPhase, Ended, NodeState};
use decant_model::text::{count, join};
use decant_model::time::Period;
use decant_rules::not_back::NotBack;

use super::{BAD, CAUTION, GOOD, word};

/// "Done" is kept for when the workloads are back.
pub(super) fn verdict(conclusion: &Conclusion) -> (Style, &'static str) {
    match conclusion.result {
        Ended::Done if conclusion.not_back.is_empty() => (GOOD, "Done:"),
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
        None => format!("no node carries Decant's marks; {work}."),
    };
    let not_back = join(conclusion.not_back.iter().map(NotBack::summary), ", ");
    match conclusion.result {
        _ if not_back.is_empty() => account,
        Ended::Done => format!("{not_back}. {account}"),
        Ended::Blocked | Ended::Interrupted => format!("{account} Not back: {not_back}."),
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
