//! Gets a node leave to go down, as an eviction gets it: declare on the node, read afresh, and go on only if the
//! list holds with every other declaration counted as a node that is down.
//!
//! Each process writes before it reads, so of two at least one sees the other. The later gives way.

use decant_model::marks::{self, Declaration, Turn};
use decant_model::objects::{Held, Kind, Node, Stored};
use decant_model::state::Scope;
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use decant_rules::maintenance::going_down::{self, Candidate, Moment, Objection};
use decant_rules::maintenance::held;
use decant_rules::view::ClusterView;

use super::settings::Maintenance;
use super::surroundings::Surroundings;
use crate::action::{Action, ActionKind, Patch};
use crate::batch::Lane;
use crate::drain::node_writes;
use crate::fresh_check::{FreshCheck, Precondition, Query};
use crate::outbox::Outbox;

/// A declaration is renewed once it has this much left.
const RENEW_AT: Period = Period::seconds(40);
/// It is not acted on this close to its end, which leaves time for a write to arrive and for clocks to differ.
const MARGIN: Period = Period::seconds(10);
/// How long after it was asked for a fresh read may be acted on. A process that has slept reads again.
const FRESHNESS: Period = Period::seconds(30);
const COMMAND_LEASE: Period = Period::seconds(20);
const RENEW_LEASE_AT: Period = Period::seconds(10);
/// Their pods show what other processes are about to evict.
const MOST_NODES_READ: usize = 8;

#[derive(Default)]
pub(super) struct Slot {
    /// The last fresh read, and when it was sent.
    asked: Option<(ActionKind, Timestamp)>,
    is_answered: bool,
    /// The time of the declaration under which the drain was cleared.
    granted: Option<Timestamp>,
    /// This process has asked for the node to be declared down, so that such a declaration need not be an earlier run's.
    pub has_asked_to_go_down: bool,
}

/// What a declaration says of its node.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    WithoutSlot,
    Declared,
    Down,
    Back,
}

/// Why a node has no leave yet.
pub(super) enum Delay {
    /// With what it is doing about that.
    Busy(String),
    Objected {
        objection: Objection,
        has_given_way: bool,
    },
}

/// The node's declaration, unless it is another run's.
pub(super) fn own(node: &Node, maintenance: &Maintenance) -> Option<Declaration> {
    Declaration::on(node).filter(|it| it.is_open_to(&maintenance.declarer))
}

fn is_usable(declaration: &Declaration, now: Timestamp) -> bool {
    declaration.is_live(MARGIN.after(now))
}

/// The declaration that the node should have now. One that has run out loses its place.
pub(super) fn wanted(
    node: &Node,
    turn: &Turn,
    standing: Standing,
    maintenance: &Maintenance,
    now: Timestamp,
) -> Declaration {
    let has_no_slot = standing == Standing::WithoutSlot;
    let current = own(node, maintenance).filter(|it| is_usable(it, now) && it.has_no_slot == has_no_slot);
    let renewed = if maintenance.is_alone { Timestamp::MAX } else { Declaration::LIFETIME.after(now) };
    let expires = current.as_ref().and_then(|it| it.expires).filter(|time| *time > RENEW_AT.after(now));
    Declaration {
        by: maintenance.declarer.clone(),
        since: current.as_ref().map_or(now, |it| it.since),
        expires: (standing != Standing::Down).then(|| expires.unwrap_or(renewed)),
        has_no_slot,
        is_back: standing == Standing::Back,
        command_until: current.and_then(|it| it.command_until),
        workloads: turn.held.iter().filter(|held| held.is_replicated()).cloned().collect(),
    }
}

/// Keeps the node's declaration as it should be, and renewed. `Err` says what it is doing about that.
pub(super) fn keep(
    node: &Node,
    wanted: &Declaration,
    now: Timestamp,
    outbox: &mut Outbox,
) -> Result<(), String> {
    if let Some(expires) = wanted.expires.filter(|time| *time < Timestamp::MAX) {
        outbox.wake_if_due_later(RENEW_AT.before(expires));
    }
    match Declaration::on(node) {
        Some(stored) if stored == *wanted && node.meta.annotations.has(keys::DOWN) => Ok(()),
        // Two runs must not take turns at writing it. Only a node that is down outranks another's turn.
        Some(stored)
            if !stored.is_open_to(&wanted.by)
                && stored.is_live(now)
                && (stored.is_down() || !wanted.is_down()) =>
        {
            Err(format!("it has its turn in {}", stored.by))
        }
        _ => Err(write(node_writes::declare(node, Some(wanted)), "declaring it to other processes", outbox)),
    }
}

/// Returns what to say of the write meanwhile.
pub(super) fn write(action: Action, doing: &str, outbox: &mut Outbox) -> String {
    match outbox.write_with_retry(action) {
        Ok(()) => doing.to_owned(),
        Err(failure) => format!("{doing} ({})", failure.message),
    }
}

/// Says on the node whether our command is running. Returns whether the node says so already.
pub(super) fn lease(node: &Node, is_running: bool, now: Timestamp, outbox: &mut Outbox) -> bool {
    let Some(declaration) = Declaration::on(node) else { return !is_running };
    let until = declaration.command_until.filter(|time| *time > now);
    let renewal = until.map(|time| RENEW_LEASE_AT.before(time)).filter(|time| *time > now);
    for time in until.into_iter().chain(renewal) {
        outbox.wake_by(time);
    }
    let is_due = if is_running { renewal.is_none() } else { until.is_some() };
    if is_due {
        let command_until = is_running.then(|| COMMAND_LEASE.after(now));
        // A lease that cannot be written runs out by itself.
        let _ = outbox.write_with_retry(node_writes::declare(
            node,
            Some(&Declaration { command_until, ..declaration }),
        ));
    }
    until.is_some() == is_running
}

impl Slot {
    /// Whether the drain was cleared, and its declaration has stood ever since.
    pub fn is_granted(&self, node: &Node, maintenance: &Maintenance, now: Timestamp) -> bool {
        own(node, maintenance)
            .is_some_and(|it| is_usable(&it, now) && !it.has_no_slot && Some(it.since) == self.granted)
    }

    /// Declares the node, unless something that the view shows keeps it from going down.
    pub fn contend(
        &mut self,
        around: &Surroundings<'_, '_>,
        node: &Node,
        candidate: &Candidate,
        wanted: &Declaration,
        outbox: &mut Outbox,
    ) -> Result<(), Delay> {
        let view = around.view;
        let down = around.down_nodes();
        let Some(objection) = view.when_read(|| going_down::objection(view, down, candidate)) else {
            return Err(Delay::Busy("reading its workloads".to_owned()));
        };
        let Some(objection) = objection else {
            return keep(node, wanted, view.now, outbox).map_err(Delay::Busy);
        };
        self.asked = None;
        outbox.wake_if_due_later(down.next_expiry(view.now).unwrap_or_default());

        let declared =
            Declaration::on(node).filter(|it| it.by == wanted.by && it.is_live(view.now) && !it.has_no_slot);
        let is_behind = |own: &Declaration| {
            going_down::objection(view, &down.ahead_of(own.since, &candidate.node), candidate).is_some()
        };
        let has_given_way = !candidate.is_down && declared.as_ref().is_none_or(is_behind);
        if !has_given_way {
            let _ = keep(node, wanted, view.now, outbox);
        } else if declared.is_some() {
            // It is ended and not removed, since it still tells of any pod that the drain has parked.
            let ended =
                Declaration { expires: Some(Declaration::LIFETIME.before(view.now)), ..wanted.clone() };
            let _ = outbox.write_with_retry(node_writes::declare(node, Some(&ended)));
        }
        Err(Delay::Objected { objection, has_given_way })
    }

    /// Has a fresh read confirm what [`Self::contend`] has found in this step. Before the maintenance, the same
    /// write declares the node to be down.
    pub fn confirm(
        &mut self,
        around: &Surroundings<'_, '_>,
        node: &Node,
        candidate: &Candidate,
        declared: &Declaration,
        outbox: &mut Outbox,
    ) -> Result<(), Delay> {
        let now = around.view.now;
        let kind = if candidate.moment == Moment::BeforeDrain {
            ActionKind::ClearedToDrain
        } else {
            ActionKind::ClearedToGoDown
        };
        if self.is_cleared(kind, now) {
            self.granted = Some(declared.since);
            return Ok(());
        }
        let check = fresh_check(around, candidate);
        let action = if kind == ActionKind::ClearedToDrain || declared.is_down() {
            node_writes::confirm(kind, node, check)
        } else {
            let down = marks::encode(&Declaration { expires: None, ..declared.clone() });
            Action::on_node(kind, node, Patch::default().annotate(keys::DOWN, down)).checked_by(check)
        };
        let lane = Lane::Object(node.key());
        let was_free = !outbox.writes.is_busy(&lane);
        let doing = write(action, "reading afresh whether it may go down", outbox);
        if was_free && outbox.writes.is_busy(&lane) {
            self.asked = Some((kind, now));
            self.is_answered = false;
            self.has_asked_to_go_down |= kind == ActionKind::ClearedToGoDown;
        }
        Err(Delay::Busy(doing))
    }

    /// Takes the writes that have turned out to be made since the last step.
    pub fn observe(&mut self, around: &Surroundings<'_, '_>, name: &Name) {
        let is_the_answer =
            |action: &Action| action.node == *name && self.asked.is_some_and(|(kind, _)| kind == action.kind);
        self.is_answered |= around.context.made.iter().any(|action| is_the_answer(action));
    }

    pub fn is_cleared(&self, kind: ActionKind, now: Timestamp) -> bool {
        self.is_answered && self.asked.is_some_and(|(asked, at)| asked == kind && FRESHNESS.after(at) > now)
    }

    /// Whether the node shows a write of ours that declares it down, which is then left as it is.
    pub fn may_be_declared_down(&self, node: &Node, maintenance: &Maintenance) -> bool {
        self.asked.is_some() && own(node, maintenance).is_some_and(|it| it.is_down())
    }

    pub fn forget_clearance(&mut self) {
        self.asked = None;
    }
}

/// The nodes come last, since they hold the declarations and are best read freshest.
fn fresh_check(around: &Surroundings<'_, '_>, candidate: &Candidate) -> FreshCheck {
    let view = around.view;
    let pods_on = |node: &Name| Query::all_of((Kind::Pod, Scope::Node(node.clone())));
    let others = around.down_nodes().being_emptied().take(MOST_NODES_READ);
    let mut queries: Vec<Query> = others.map(|node| pods_on(&node.meta.name)).collect();
    queries.retain(|query| *query != pods_on(&candidate.node));
    queries.push(pods_on(&Name::default()));
    queries.extend(workloads_to_read(view, candidate));
    queries.extend([pods_on(&candidate.node), Query::all_of((Kind::Node, Scope::All))]);
    // What this process may not read is unknown here too.
    queries.retain(|query| view.cluster.coverage.has(query.kind, &query.scope));
    let check = queries.into_iter().fold(FreshCheck::default(), FreshCheck::reading);
    check.requiring(Precondition::MayGoDown(Box::new(candidate.clone())))
}

/// Those that could land on the node again, and those that keep a pod on it.
fn workloads_to_read(view: &ClusterView<'_>, candidate: &Candidate) -> Vec<Query> {
    let tolerating = candidate.held.iter().filter(|held: &&Held| held.tolerates_cordon);
    let tolerating = tolerating.filter_map(|held| held::replicas(view, held)).map(|it| Query::pods_of(&it));
    let staying = going_down::staying_replicas(view, &candidate.node, &candidate.filters);
    tolerating.chain(staying.into_iter().map(|pod| Query::pods_of(&view.workload_pods(pod)))).collect()
}
