//! Where each node of a roll begins, by the marks that an earlier run has left.

use decant_model::Name;
use decant_model::marks::{Declaration, Declarer, DrainedBy, NodeStage, RollMark, Turn};
use decant_model::objects::Node;
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Finding, Severity};
use decant_rules::maintenance::going_down;
use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::options::RollOptions;

/// Where only finished nodes have marks, their roll was ended in some other way. After this long, the same
/// command is the next round of patching.
const STALE_AFTER: Period = Period::seconds(24 * 60 * 60);

/// What a run found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resumption {
    /// The nodes that are skipped.
    pub finished: Vec<Name>,
    /// Some of them had another command, which went on to fail.
    pub is_corrected: bool,
    pub under_way: Vec<Name>,
    /// The nodes that had their turn under another command, and so get another.
    pub redone: Vec<Name>,
    /// Why each node that is left out from the start is.
    pub left_out: Vec<Finding>,
}

/// The nodes that an earlier run has chosen by the same selector. Its command may have taken their label off.
pub fn marked_nodes(cluster: &ClusterState, selector: &str, exec: Option<&str>) -> Vec<Name> {
    let is_of_this_roll = |mark: RollMark| match &mark.selector {
        Some(stored) => *stored == digest(selector),
        // Version 0.1.0 stored no selector.
        None => mark.command == digest(exec.unwrap_or_default()) && mark.turn.is_under_way(),
    };
    let nodes = cluster.all::<Node>().filter(|node| RollMark::on(node).is_some_and(is_of_this_roll));
    nodes.map(|node| node.meta.name.clone()).collect()
}

/// The reason that this user gave an earlier run. Any other reason on a node tells of a drain that relies on its cordon.
pub(super) fn earlier_reason(cluster: &ClusterState, names: &[Name], own: &DrainedBy) -> Option<String> {
    names.iter().filter_map(|name| cluster.node(name)).find_map(|node| {
        let turn = RollMark::on(node)?.turn;
        let is_its_own =
            |drained_by: &DrainedBy| drained_by.user == own.user && drained_by.time <= turn.since;
        DrainedBy::on(node)
            .filter(|drained_by| turn.is_under_way() && !turn.keeps_cordon && is_its_own(drained_by))?
            .reason
    })
}

/// A roll that does nothing to the machines cannot fix one that another maintenance has left down.
pub(super) fn left_down(node: &Node, own: &RollMark, options: &RollOptions) -> Option<Finding> {
    let is_own_turn = RollMark::on(node).is_some_and(|it| it.command == own.command && !it.reboots);
    let does_nothing = options.exec.is_none() && !options.reboots;
    let declaration = Declaration::on(node).filter(|it| it.is_down() && it.is_open_to(&Declarer::Roll));
    declaration
        .filter(|_| does_nothing && !is_own_turn)
        .map(|it| going_down::left_down(node, &it.by, Severity::Warning))
}

/// Each node's mark as this run will store it.
pub(super) fn marks(
    cluster: &ClusterState,
    names: &[Name],
    options: &RollOptions,
    identity: &Name,
    now: Timestamp,
) -> (Vec<RollMark>, Resumption) {
    let fresh = RollMark {
        by: identity.clone(),
        nodes: digest(&names.iter().sorted().join(" ")),
        selector: Some(digest(options.selector.as_deref().unwrap_or_default())),
        command: digest(options.exec.as_deref().unwrap_or_default()),
        reboots: options.reboots,
        ..RollMark::default()
    };
    let mut stored: Vec<Option<RollMark>> =
        names.iter().map(|name| cluster.node(name).and_then(RollMark::on)).collect();
    let is_old =
        |mark: &RollMark| mark.turn.stage == NodeStage::Done && STALE_AFTER.after(mark.turn.since) < now;
    if stored.iter().flatten().all(is_old) {
        stored.fill(None);
    }
    let found = || stored.iter().flatten();
    // After a failure, a changed command is the corrected one. Otherwise it is another job, which no node has had.
    let is_corrected = found().any(|mark| mark.turn.has_failed && mark.reboots == fresh.reboots);
    let is_same_job = |mark: &RollMark| mark.command == fresh.command && mark.reboots == fresh.reboots;
    // A roll that was killed as it removed its marks.
    let is_of_this_roll = |mark: &&RollMark| mark.nodes == fresh.nodes && is_same_job(mark);
    let closing = found().filter(is_of_this_roll).find_map(|mark| mark.closing.clone());

    let at = |stage| Turn { stage, ..Turn::default() };
    let mut resumption = Resumption::default();
    let mut marks = Vec::new();
    for (name, stored) in names.iter().zip(stored) {
        let turn = match stored.map(|mark| (is_same_job(&mark), mark.turn)) {
            None if closing.as_ref().is_some_and(|it| !it.left_out.contains(name)) => at(NodeStage::Done),
            None => at(NodeStage::Queued),
            Some((true, turn)) => turn,
            Some((false, turn)) if is_corrected && turn.stage >= NodeStage::Recovering => {
                resumption.is_corrected = true;
                turn
            }
            Some((false, Turn { stage: NodeStage::Queued | NodeStage::LeftOut, .. })) => {
                at(NodeStage::Queued)
            }
            Some((false, Turn { stage: NodeStage::Done, .. })) => {
                resumption.redone.push(name.clone());
                at(NodeStage::Queued)
            }
            Some((false, turn)) => Turn { stage: NodeStage::Draining, ..turn },
        };
        if turn.stage == NodeStage::Done {
            resumption.finished.push(name.clone());
        } else if turn.is_under_way() {
            resumption.under_way.push(name.clone());
        }
        marks.push(RollMark { turn, closing: closing.clone(), ..fresh.clone() });
    }
    (marks, resumption)
}

/// Short, since it only has to differ. The command itself may hold secrets.
fn digest(text: &str) -> Name {
    Sha256::digest(text).iter().take(6).map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use decant_fixtures::{Fixture, NOW, cluster, node};
    use decant_model::keys;
    use decant_model::marks::NodeStage::{Done, Down, Draining, Queued, Recovering};
    use decant_model::marks::{Closing, encode};

    use super::*;
    use crate::drain::DrainOptions;

    fn stages(cluster: &ClusterState, names: &[&str], exec: &str) -> Vec<RollMark> {
        let names: Vec<Name> = names.iter().map(|&name| name.into()).collect();
        let (exec, reboots) = exec.strip_suffix(" --reboot").map_or((exec, false), |exec| (exec, true));
        let options =
            RollOptions { exec: Some(exec.to_owned()), reboots, ..RollOptions::new(DrainOptions::default()) };
        marks(cluster, &names, &options, &"us".into(), NOW).0
    }

    #[test]
    fn a_node_is_skipped_only_if_it_has_had_this_command_or_the_one_that_this_corrects() {
        for (left, has_failed, names, exec, expected) in [
            ([Some(Done), Some(Down)], false, &["a", "b"][..], "patch", &[Done, Down][..]),
            ([Some(Done), Some(Recovering)], false, &["a", "b"], "other", &[Queued, Draining]),
            ([Some(Done), Some(Draining)], true, &["a", "b"], "other", &[Done, Draining]),
            ([Some(Done), Some(Down)], true, &["a", "b"], "other", &[Done, Draining]),
            ([Some(Done), Some(Draining)], true, &["a", "b"], "patch --reboot", &[Queued, Draining]),
            ([Some(Done), Some(Queued)], false, &["a", "b", "c"], "patch", &[Done, Queued, Queued]),
            ([Some(Queued), None], false, &["a", "b"], "patch", &[Queued, Queued]),
            ([Some(Done), None], false, &["b", "a"], "patch", &[Queued, Done]),
            ([Some(Done), None], false, &["a", "b"], "other", &[Queued, Queued]),
            ([Some(Done), Some(Done)], false, &["a", "b", "c"], "patch", &[Done, Done, Queued]),
        ] {
            let mut cluster = cluster(&["a", "b", "c"]);
            let earlier = stages(&cluster, &["a", "b"], "patch").remove(0);
            for (name, stage) in ["a", "b"].into_iter().zip(left) {
                let mark = stage.map(|stage| {
                    encode(&RollMark { turn: Turn { has_failed, ..Turn::at(stage, NOW) }, ..earlier.clone() })
                        .into()
                });
                let mut node = node(name);
                node.meta.annotations = node.meta.annotations.with(keys::ROLL, mark);
                cluster.put(node);
            }
            let found: Vec<_> = stages(&cluster, names, exec).iter().map(|mark| mark.turn.stage).collect();
            assert_eq!(found, expected, "{left:?}, then {exec} on {names:?}");
        }
    }

    #[test]
    fn a_finished_nodes_mark_speaks_for_others_only_if_it_says_so_and_for_a_day() {
        for (left_out, hours, expected) in [
            (Some(vec![]), 1, [Done, Done]),
            (Some(vec!["b".into()]), 1, [Done, Queued]),
            (None, 1, [Done, Queued]),
            (Some(vec![]), 25, [Queued, Queued]),
            (None, 25, [Queued, Queued]),
        ] {
            let mut cluster = cluster(&["a", "b"]);
            let turn = Turn::at(Done, Period::seconds(hours * 3600).before(NOW));
            let closing = left_out.clone().map(|left_out| Closing { left_out });
            let mark = RollMark { turn, closing, ..stages(&cluster, &["a", "b"], "patch").remove(0) };
            let mut node = node("a");
            node.meta.annotations = node.meta.annotations.with(keys::ROLL, Some(encode(&mark).into()));
            cluster.put(node);
            let found: Vec<_> =
                stages(&cluster, &["a", "b"], "patch").iter().map(|it| it.turn.stage).collect();
            assert_eq!(found, expected, "{left_out:?}, after {hours} h");
        }
    }

    #[test]
    fn a_node_whose_mark_cannot_be_read_has_its_whole_turn() {
        let mut cluster = cluster(&[]);
        let mut node = node("a");
        node.meta.annotations = node.meta.annotations.with(keys::ROLL, Some(r#"{"stage":"later"}"#.into()));
        cluster.put(node);
        assert_eq!(stages(&cluster, &["a"], "patch")[0].turn.stage, Draining);
    }
}
