//! Which node is next. The first two rules filter, and the rest only prefer:
//!
//! 1. control-plane nodes first, and then one group of `by` after another;
//! 2. only a node that could go down once it is empty, and whose pods have room beside the nodes that are out;
//! 3. a leader's node after its followers' nodes;
//! 4. a node that has been emptied ahead, or for which `--before` has run;
//! 5. a node that shares no budget and no `maxSurge` with one that is draining;
//! 6. the order of the run, in which the fewest pods move twice.

use decant_model::Name;
use decant_model::marks::{Declaration, NodeStage, Turn};
use decant_model::objects::{Held, Kind, ObjectRef, Pod, Stored};
use decant_model::state::Scope;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::leaving::filters;
use decant_rules::maintenance::going_down::{self, DownNodes, Moment, Objection, Rule};
use decant_rules::maintenance::{ahead, held, pacing};
use decant_rules::workload::WorkloadPods;
use foldhash::HashSet;
use itertools::Itertools;

use super::cordon;
use super::node::{NodeTurn, Place, Step};
use super::settings::{Maintenance, Order};
use super::slot::{self, Standing};
use super::surroundings::Surroundings;
use crate::drain::{DrainOptions, DrainPhase, refusals};
use crate::outbox::Outbox;

/// How far down the queue a node is looked for that shares nothing with those that are draining.
const MOST_COMPARED: usize = 32;
/// A search for room is dear, and where a few nodes' pods have none, so have the others'.
const MOST_SEARCHED: usize = 3;

pub(super) enum Choice {
    Start(usize),
    LeaveOut(usize, Finding),
    Held(Name, Objection),
    Nobody,
}

pub(super) fn for_a_slot(around: &Surroundings<'_, '_>, nodes: &[NodeTurn], outbox: &mut Outbox) -> Choice {
    let cluster = around.view.cluster;
    let settings = around.settings;
    let group = |node: &NodeTurn| {
        let is_control_plane =
            settings.maintenance.is_some() && pacing::is_control_plane(cluster, &node.name);
        (is_control_plane, pacing::group_of(cluster, &node.name, settings.by.as_deref()))
    };
    let Some(first) = nodes.iter().find(|node| node.wants_a_slot()) else { return Choice::Nobody };
    let current = group(nodes.iter().find(|node| node.place() == Some(Place::Slot)).unwrap_or(first));
    let mut candidates =
        nodes.iter().enumerate().filter(|(_, node)| node.wants_a_slot() && group(node) == current);
    let Some(maintenance) = &settings.maintenance else {
        return candidates.next().map_or(Choice::Nobody, |(place, _)| Choice::Start(place));
    };
    if let Some(held) = trouble_behind(around, maintenance, nodes, first) {
        return held;
    }

    let down = with_own_starts(around, maintenance, nodes);
    outbox.wake_if_due_later(down.next_expiry(around.view.now).unwrap_or_default());
    let (mut choice, mut searched) = (Choice::Nobody, 0);
    for candidate in ranked(around, maintenance, nodes, candidates.collect()) {
        let mut verdict = judge(around, maintenance, &down, candidate, Place::Slot, outbox);
        if matches!(verdict, Choice::Start(_)) && !has_an_autoscaler(around, candidate.1) {
            verdict = lack_of_room(around, nodes, candidate.1).unwrap_or(verdict);
        }
        // With no node out, one that can go has to be found.
        let lacks_room = matches!(&verdict, Choice::Held(_, objection) if objection.rule == Rule::Room);
        searched += usize::from(lacks_room && nodes.iter().any(NodeTurn::is_active));
        match (verdict, &choice) {
            (held @ Choice::Held(..), Choice::Nobody) => choice = held,
            (Choice::Held(..) | Choice::Nobody, _) => {}
            (chosen, _) => return chosen,
        }
        if searched == MOST_SEARCHED {
            break;
        }
    }
    choice
}

/// The node to empty ahead, if one may be. `due` says how many more nodes the next round will take.
pub(super) fn to_empty_ahead(
    around: &Surroundings<'_, '_>,
    maintenance: &Maintenance,
    nodes: &[NodeTurn],
    due: usize,
    outbox: &mut Outbox,
) -> Option<usize> {
    let view = around.view;
    let group = |node: &NodeTurn| pacing::group_of(view.cluster, &node.name, around.settings.by.as_deref());
    let first = nodes.iter().find(|node| node.is_queued())?;
    if trouble_behind(around, maintenance, nodes, first).is_some()
        || pacing::is_control_plane(view.cluster, &first.name)
    {
        return None;
    }
    let queued = nodes.iter().enumerate().filter(|(_, node)| node.is_queued() && group(node) == group(first));
    let down = with_own_starts(around, maintenance, nodes);
    let closing = closed_or_closing(nodes, None);
    let may_begin = |candidate: &(usize, &NodeTurn)| {
        let turn = candidate.1;
        !turn.is_never_ahead
            && !turn.is_passed_over
            && view.cluster.node(&turn.name).is_some_and(|node| ahead::may_begin(view, node, &down, &closing))
            && matches!(judge(around, maintenance, &down, *candidate, Place::Ahead, outbox), Choice::Start(_))
            && lack_of_room(around, nodes, turn).is_none()
            && refusals(view, &turn.name, &around.settings.drain).is_empty()
    };
    let DrainOptions { policy, filters, .. } = &around.settings.drain;
    let has_a_free_move = |(_, turn): &(usize, &NodeTurn)| {
        let pods = pacing::to_move(view, &turn.name, filters);
        pods.into_iter().any(|pod| {
            view.need_for(pod).is_none() && ahead::is_free(view, pod, policy, maintenance.free_moves)
        })
    };
    let next_round = ranked(around, maintenance, nodes, queued.collect()).take(due);
    let tried = if maintenance.order == Order::Free { MOST_SEARCHED } else { 1 };
    next_round.filter(has_a_free_move).take(tried).find(may_begin).map(|(place, _)| place)
}

fn ranked<'n>(
    around: &Surroundings<'_, '_>,
    maintenance: &Maintenance,
    nodes: &[NodeTurn],
    mut candidates: Vec<(usize, &'n NodeTurn)>,
) -> impl Iterator<Item = (usize, &'n NodeTurn)> {
    let cluster = around.view.cluster;
    match maintenance.order {
        Order::Fixed => candidates.truncate(1),
        Order::Given => {}
        Order::Free => {
            let is_untouched = |node: &NodeTurn| node.is_queued() && !node.has_run_before;
            candidates.sort_by_key(|(_, node)| is_untouched(node));
            let draining = nodes.iter().filter(|node| node.place().is_some() && node.is_before_maintenance());
            let in_use: HashSet<&Name> =
                draining.flat_map(|node| pacing::drawn_on(cluster, &node.name)).collect();
            let shared = |node: &NodeTurn| {
                pacing::drawn_on(cluster, &node.name).filter(|it| in_use.contains(it)).unique().count()
            };
            let compared = if in_use.is_empty() { 0 } else { candidates.len().min(MOST_COMPARED) };
            candidates[..compared].sort_by_cached_key(|(_, node)| is_untouched(node).then(|| shared(node)));
        }
    }
    let is_to_come = |name: &Name| {
        nodes.iter().any(|it| it.name == *name && (it.is_queued() || it.is_before_maintenance()))
    };
    let is_too_early = move |(_, node): &(usize, &NodeTurn)| {
        maintenance.order == Order::Free && pacing::leads_too_early(around.view, &node.name, is_to_come)
    };
    // Looking for leaders is dear, and the first node mostly has none.
    let in_good_time = candidates.clone().into_iter().filter(move |it| !is_too_early(it));
    in_good_time.chain(candidates.into_iter().filter(is_too_early))
}

pub(super) fn would_move_twice(around: &Surroundings<'_, '_>, nodes: &[NodeTurn], turn: &NodeTurn) -> bool {
    let others = closed_or_closing(nodes, Some(&turn.name));
    pacing::would_move_twice(around.view, &turn.name, &others, &around.settings.drain.filters)
}

/// Karpenter keeps no spare room, and adds some for a Pending pod. Only `auto` holds back for lack of it there.
fn has_an_autoscaler(around: &Surroundings<'_, '_>, turn: &NodeTurn) -> bool {
    !around.settings.pacing.is_auto
        && around.view.cluster.node(&turn.name).is_some_and(|node| node.is_karpenters())
}

pub(super) fn closed_or_closing(nodes: &[NodeTurn], except: Option<&Name>) -> Vec<Name> {
    let is_open_again =
        |node: &NodeTurn| matches!(node.step, Step::Recovering { .. } | Step::Soaking | Step::Checking(_));
    let closed =
        nodes.iter().filter(|node| node.is_active() && !is_open_again(node) && Some(&node.name) != except);
    closed.map(|node| node.name.clone()).collect()
}

/// A run must not block itself by taking the room that its next node needs.
fn lack_of_room(around: &Surroundings<'_, '_>, nodes: &[NodeTurn], turn: &NodeTurn) -> Option<Choice> {
    let Surroundings { view, settings, .. } = *around;
    let others = closed_or_closing(nodes, Some(&turn.name));
    let filters = &settings.drain.filters;
    let workload = |pod| WorkloadPods::object_of(view.cluster, pod);
    let message = if let Some(pod) = pacing::replacement_on(view, &turn.name, &others) {
        format!("a pod of {} is being handed over to a replacement on it", workload(pod))
    } else if let Some(pod) = pacing::tolerates_cordons(view, &turn.name, &others, filters) {
        format!("{} tolerates cordons, and could land on another node that is out", workload(pod))
    } else {
        let pod = pacing::crowded_out(view, &turn.name, &others, filters)?;
        format!("there is no room for a pod of {} until another node is back", workload(pod))
    };
    let finding = Finding::about(Code::NodeHeld, Severity::Waiting, ObjectRef::node(&turn.name), message);
    Some(Choice::Held(turn.name.clone(), Objection { rule: Rule::Room, finding, needs_the_node_back: false }))
}

/// What an earlier node's turn has left that keeps any other from starting.
pub(super) fn trouble_behind(
    around: &Surroundings<'_, '_>,
    maintenance: &Maintenance,
    nodes: &[NodeTurn],
    next: &NodeTurn,
) -> Option<Choice> {
    let view = around.view;
    if nodes.iter().any(|node| node.turn.has_failed) {
        return Some(Choice::Nobody);
    }
    let held = |node: &NodeTurn, code, message: &str| {
        let finding = Finding::about(code, Severity::Waiting, ObjectRef::node(&node.name), message);
        Choice::Held(next.name.clone(), Objection { rule: Rule::Limit, finding, needs_the_node_back: false })
    };
    let mut finished =
        nodes.iter().filter(|node| node.phase() == DrainPhase::Rolled && maintenance.obeys(Rule::Limit));
    finished.find_map(|done| {
        let node = view.cluster.node(&done.name)?;
        if !node.ready && !node.is_skipped() {
            Some(held(
                done,
                Code::NodeNotBack,
                "it is not Ready: it has had its turn, and the same could happen to the next node",
            ))
        } else if !done.is_tidy {
            // Until then, the next run would count it as out.
            Some(held(done, Code::WriteFailed, "Decant has not yet recorded the end of its turn"))
        } else {
            None
        }
    })
}

/// The nodes that are down, with those of this run whose declarations the view has yet to show.
fn with_own_starts<'a>(
    around: &Surroundings<'_, 'a>,
    maintenance: &Maintenance,
    nodes: &[NodeTurn],
) -> DownNodes<'a> {
    let mut down = around.down_nodes().clone();
    for starting in nodes.iter().filter(|node| matches!(node.step, Step::Starting { .. }) && !node.is_down) {
        if let Some(node) = around.view.cluster.node(&starting.name) {
            down.add(
                node,
                slot::wanted(node, &starting.turn, Standing::Declared, maintenance, around.view.now),
            );
        }
    }
    down
}

/// Whether this node could go down once it is empty, so that none is emptied in vain.
fn judge<'a>(
    around: &Surroundings<'_, 'a>,
    maintenance: &Maintenance,
    down: &DownNodes<'a>,
    (place, queued): (usize, &NodeTurn),
    wanted: Place,
    outbox: &mut Outbox,
) -> Choice {
    let view = around.view;
    if let Step::Queued { not_before } = queued.step
        && not_before > view.now
    {
        outbox.wake_by(not_before);
        return Choice::Nobody;
    }
    // Its first step reports a node that has been deleted.
    let Some(node) = view.cluster.node(&queued.name) else { return Choice::Start(place) };
    if let Some(finding) = cordon::reason_to_leave_out(view, node, true)
        .filter(|_| !maintenance.are_nodes_named && queued.is_queued())
    {
        return Choice::LeaveOut(place, finding);
    }
    let is_down = slot::own(node, maintenance).is_some_and(|it| it.is_down());
    if !node.ready && !is_down && maintenance.obeys(Rule::Limit) {
        let finding = Finding::about(
            Code::NodeNotBack,
            Severity::Waiting,
            node.reference(),
            "it is not Ready, so it cannot be drained",
        );
        return Choice::Held(
            queued.name.clone(),
            Objection { rule: Rule::Limit, finding, needs_the_node_back: false },
        );
    }
    // Its first step asks again with what an earlier try has held, and must get the same answer.
    let held = [queued.turn.held.clone(), found_on(around, &queued.name, false)].concat();
    let turn = Turn { held, ..Turn::at(NodeStage::Queued, view.now) };
    let mut candidate = around.candidate(maintenance, &queued.name, &turn, Moment::BeforeDrain);
    candidate.is_down = is_down;
    if wanted == Place::Ahead {
        candidate.waived.extend([Rule::Limit, Rule::Group, Rule::NoneParked]);
    }
    match going_down::objection(view, down, &candidate) {
        Some(objection) => Choice::Held(queued.name.clone(), objection),
        None => Choice::Start(place),
    }
}

/// What must be back before the node's turn is over: all that it holds or, if it is only drained, what is moved off it.
/// Foreseeing which pods are parked takes a search for room, so it is done only for the node that starts.
pub(super) fn found_on<'a>(around: &Surroundings<'_, 'a>, name: &Name, foresees_parking: bool) -> Vec<Held> {
    let Surroundings { view, settings, .. } = *around;
    view.need(Kind::Pod, Scope::Node(name.clone()));
    let is_moved = |pod: &&Pod| filters::skip_reason(view, pod, &settings.drain.filters).is_none();
    let moved: Vec<&Pod> = view.cluster.pods_on(name).filter(is_moved).collect();
    if settings.maintenance.is_none() {
        return held::besides(view, moved, &[]);
    }
    let declared = view.cluster.node(name).and_then(|node| Some((node, Declaration::on(node)?)));
    let mut found = declared.map(|(node, it)| held::still_parked(view, node, &it)).unwrap_or_default();
    found.extend(held::besides(view, view.cluster.pods_on(name), &found));
    if foresees_parking {
        held::foresee_parking(view, &moved, &mut found);
    }
    found
}
