//! Which node has its turn next.

use decant_model::Name;
use decant_model::marks::{Declaration, NodeStage, Turn};
use decant_model::objects::{Held, Kind, ObjectRef, Pod, Stored};
use decant_model::state::Scope;
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::going_down::{self, DownNodes, Moment, Objection, Rule};
use decant_rules::{filters, held, pacing};

use super::cordon;
use super::node::{NodeTurn, Step};
use super::settings::Maintenance;
use super::slot::{self, Standing};
use super::surroundings::Surroundings;
use crate::drain::DrainPhase;
use crate::outbox::Outbox;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Limits {
    /// How many nodes may be between the start of their turn and their maintenance.
    pub draining: usize,
    /// How many may be between that and the end of their turn. No node is drained before one of these is free for it.
    pub down: usize,
}

impl Limits {
    /// No further node starts.
    pub const CLOSED: Self = Self { draining: 0, down: 0 };

    pub fn of(nodes: usize) -> Self {
        Self { draining: nodes, down: nodes }
    }
}

pub(super) struct Queue {
    pub limits: Limits,
    /// A node has been through its maintenance. Until then they go alone, so that a bad one costs only one.
    pub has_proved_maintenance: bool,
    /// `--check` has to pass before the first node, unless a node is out, with which it would not.
    pub needs_first_check: bool,
    pub hold: Option<Hold>,
}

/// Why no node starts, though there is a slot for one.
pub(crate) struct Hold {
    pub node: Name,
    pub objection: Objection,
    /// Since when the run has had nothing else to do.
    pub since: Timestamp,
}

enum Choice {
    Start(usize),
    LeaveOut(usize, Finding),
    Held(Name, Objection),
    Nobody,
}

impl Queue {
    /// Begins the turns of as many nodes as may start now, and returns their places.
    pub fn start_nodes(
        &mut self,
        around: &Surroundings<'_, '_>,
        nodes: &mut [NodeTurn],
        outbox: &mut Outbox,
    ) -> Vec<usize> {
        let view = around.view;
        let earlier_hold = self.hold.take();
        let mut started = Vec::new();
        while self.has_free_slot(around, nodes) {
            match view.when_read(|| self.choose(around, nodes, outbox)).unwrap_or(Choice::Nobody) {
                Choice::Nobody => break,
                Choice::Held(node, objection) => {
                    let is_idle = !nodes.iter().any(NodeTurn::is_active);
                    let since = earlier_hold.filter(|_| is_idle).map_or(view.now, |hold| hold.since);
                    self.hold = Some(Hold { node, objection, since });
                    break;
                }
                Choice::LeaveOut(place, finding) => nodes[place].leave_out(finding, view.now),
                Choice::Start(place) => {
                    let node = &mut nodes[place];
                    let Some(found) = view.when_read(|| found_on(around, &node.name, true)) else { break };
                    node.begin(around, found, self.needs_first_check);
                    started.push(place);
                }
            }
        }
        started
    }

    fn has_free_slot(&self, around: &Surroundings<'_, '_>, nodes: &[NodeTurn]) -> bool {
        let out = nodes.iter().filter(|node| node.is_active());
        let draining = out.clone().filter(|node| node.is_before_maintenance()).count();
        let goes_alone = around.settings.maintenance.is_some() && !self.has_proved_maintenance;
        let down_limit = if goes_alone { self.limits.down.min(1) } else { self.limits.down };
        draining < self.limits.draining && out.count() < down_limit
    }

    fn choose(&self, around: &Surroundings<'_, '_>, nodes: &[NodeTurn], outbox: &mut Outbox) -> Choice {
        let cluster = around.view.cluster;
        let settings = around.settings;
        // The control plane is a group of its own, and comes first.
        let group = |node: &NodeTurn| {
            let is_control_plane =
                settings.maintenance.is_some() && pacing::is_control_plane(cluster, &node.name);
            (is_control_plane, pacing::group_of(cluster, &node.name, settings.by.as_deref()))
        };
        let first_queued = nodes.iter().find(|node| node.is_queued());
        let Some(leader) = nodes.iter().find(|node| node.is_active()).or(first_queued) else {
            return Choice::Nobody;
        };
        let current = group(leader);
        let mut queued =
            nodes.iter().enumerate().filter(|(_, node)| node.is_queued() && group(node) == current);
        let Some(maintenance) = &settings.maintenance else {
            return queued.next().map_or(Choice::Nobody, |(place, _)| Choice::Start(place));
        };
        if let Some(held) = first_queued.and_then(|next| trouble_behind(around, maintenance, nodes, next)) {
            return held;
        }

        let down = with_own_starts(around, maintenance, nodes);
        outbox.wake_if_due_later(down.next_expiry(around.view.now).unwrap_or_default());
        let mut choice = Choice::Nobody;
        // Nodes that go one at a time keep their order, which whatever maintains them may rely on.
        for (place, node) in queued.take(if settings.drain.parallel == 1 { 1 } else { usize::MAX }) {
            match (judge(around, maintenance, &down, place, node, outbox), &choice) {
                (held @ Choice::Held(..), Choice::Nobody) => choice = held,
                (Choice::Held(..) | Choice::Nobody, _) => {}
                (chosen, _) => return chosen,
            }
        }
        choice
    }
}

/// What an earlier node's turn has left that keeps any other from starting.
fn trouble_behind(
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
                "it is not Ready: it has had its turn, and the next node could fare the same",
            ))
        } else if !done.is_tidy {
            // Until then, the next run would count it as out.
            Some(held(done, Code::WriteFailed, "the end of its turn has not been recorded"))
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
    place: usize,
    queued: &NodeTurn,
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
    if let Some(finding) =
        cordon::reason_to_leave_out(view, node, true).filter(|_| !maintenance.are_nodes_named)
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
    match going_down::objection(view, down, &candidate) {
        Some(objection) => Choice::Held(queued.name.clone(), objection),
        None => Choice::Start(place),
    }
}

/// What must be back before the node's turn is over: all that it holds or, if it is only drained, what is moved off it.
/// Foreseeing which pods are parked takes a search for room, so it is done only for the node that starts.
fn found_on<'a>(around: &Surroundings<'_, 'a>, name: &Name, foresees_parking: bool) -> Vec<Held> {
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
