//! What a policy says about itself: what is due, what is next, and what holds it.

use decant_model::condition::{self, Condition};
use decant_model::objects::{DueNode, DueState, Kind, NodeDrain, NodePhase, PolicyStatus, Stored};
use decant_model::quantity::tally;
use decant_model::text::count;
use decant_model::time::{Timestamp, to_the_second};

use super::survey::{Survey, Surveyed};
use crate::action::{Action, ActionKind, Patch};
use crate::event::{Event, Reason};
use crate::work_queue::Reconciled;

const MOST_LISTED: usize = 100;

/// As its `Progressing` condition says it.
struct State {
    reason: String,
    message: String,
    kind: StateKind,
}

#[derive(Clone, Copy, PartialEq)]
enum StateKind {
    Idle,
    Working,
    Held,
    Blocked,
}

impl State {
    fn new(kind: StateKind, reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.to_owned(), message: message.into(), kind }
    }

    fn of(survey: &Survey<'_>, is_observing: bool) -> Self {
        let in_state = |state| survey.nodes.iter().filter(|node| node.state == state).count();
        let passed_over = in_state(DueState::PassedOver) + in_state(DueState::Recurring);
        let of_drains: Vec<Self> =
            survey.drains.iter().filter_map(|drain| Self::of_node_drain(drain)).collect();
        let gravest = of_drains
            .into_iter()
            .max_by_key(|it| (it.kind == StateKind::Blocked, it.kind == StateKind::Working));
        match (&survey.hold, gravest) {
            (Some(hold), _) if hold.needs_a_person => {
                Self::new(StateKind::Blocked, hold.reason, &hold.message)
            }
            (_, Some(state)) => state,
            (Some(hold), None) if hold.reason != "OutsideWindow" || in_state(DueState::Waiting) > 0 => {
                Self::new(StateKind::Held, hold.reason, &hold.message)
            }
            _ if in_state(DueState::Waiting) > 0 && is_observing => {
                Self::new(StateKind::Held, "Observing", "the operator only observes, so it starts no node")
            }
            _ if in_state(DueState::Waiting) > 0 => {
                Self::new(StateKind::Working, "Starting", "making a NodeDrain")
            }
            _ if passed_over > 0 => Self::new(
                StateKind::Held,
                "PassedOver",
                format!("it has passed over {}; status.nodes says why", count(passed_over, "node")),
            ),
            _ if in_state(DueState::InProgress) > 0 => {
                Self::new(StateKind::Working, "Draining", "another policy is draining its nodes")
            }
            _ if in_state(DueState::Drained) > 0 => Self::new(
                StateKind::Idle,
                "Drained",
                format!("it keeps {} drained", count(in_state(DueState::Drained), "node")),
            ),
            _ => Self::new(StateKind::Idle, "Idle", "no node is due"),
        }
    }

    /// `None` once it has nothing more to do.
    fn of_node_drain(drain: &NodeDrain) -> Option<Self> {
        let conditions = &drain.status.conditions;
        let progressing = condition::find(conditions, "Progressing")
            .filter(|it| !matches!(it.reason.as_str(), "Drained" | "NoNodes" | "NodeNotFound"))?;
        let message = |it: &Condition| format!("NodeDrain {}: {}", drain.meta.name, it.message);
        Some(match condition::holding(conditions, "Blocked") {
            Some(blocked) => Self::new(StateKind::Blocked, "NodeDrainBlocked", message(blocked)),
            None if progressing.status == "True" => {
                Self::new(StateKind::Working, &progressing.reason, &progressing.message)
            }
            None => Self::new(StateKind::Held, &progressing.reason, &progressing.message),
        })
    }
}

pub(super) fn next(survey: &Survey<'_>, is_observing: bool, now: Timestamp) -> Reconciled {
    let policy = survey.policy;
    let state = State::of(survey, is_observing);
    let is_blocked = state.kind == StateKind::Blocked;
    let conditions = [
        Condition::new("Progressing", state.kind == StateKind::Working, &state.reason, &state.message),
        if is_blocked {
            Condition::new("Blocked", true, &state.reason, &state.message)
        } else {
            Condition::new("Blocked", false, "NothingBlocks", "")
        },
    ];
    let listed = |node: &Surveyed| DueNode {
        name: node.name.clone(),
        state: node.state,
        since: to_the_second(node.since),
        message: node.message.clone(),
    };
    let is_held = matches!(state.kind, StateKind::Held | StateKind::Blocked);
    let status = PolicyStatus {
        observed_generation: policy.generation,
        due: tally(survey.nodes.iter().filter(|node| node.state != DueState::Drained)),
        next: next_node(survey),
        held_by: if is_held { state.message.clone() } else { String::new() },
        nodes: survey.nodes.iter().take(MOST_LISTED).map(listed).collect(),
        conditions: conditions
            .map(|it| it.following(&policy.status.conditions, policy.generation, now))
            .into(),
    };
    let events = news(survey, &status);
    let action = (status != policy.status).then(|| {
        let write = Patch::default().set(&["status"], status).guarded_status(&policy.meta);
        Action::on(ActionKind::Recorded, Kind::MaintenancePolicy, &policy.meta, write).with_events(events)
    });
    action.into()
}

/// A NodeDrain lists its nodes in the order in which it means to take them.
fn next_node(survey: &Survey<'_>) -> String {
    let statuses = survey.drains.iter().flat_map(|drain| &drain.status.nodes);
    let queued = statuses.filter(|node| node.phase == NodePhase::Queued).map(|node| &node.name);
    let waiting = survey.nodes.iter().filter(|node| node.state == DueState::Waiting).map(|node| &node.name);
    queued.chain(waiting).next().map(ToString::to_string).unwrap_or_default()
}

/// What needs a person, and that the stored status does not say yet.
fn news(survey: &Survey<'_>, status: &PolicyStatus) -> Vec<Event> {
    let (subject, stored) = (survey.policy.key(), &survey.policy.status);
    let mut events = Vec::new();
    // Nobody is called about a policy that is suspended. They are once it goes on.
    let is_suspended = |status: &PolicyStatus| status.conditions.iter().any(|it| it.reason == "Suspended");
    let untold = survey.nodes.iter().take(MOST_LISTED).filter(|node| !node.is_told && !is_suspended(status));
    for node in untold {
        let reason = match node.state {
            DueState::PassedOver => Reason::NodePassedOver,
            DueState::Recurring => Reason::NodeRecurring,
            _ => continue,
        };
        let is_told = |it: &DueNode| it.name == node.name && it.state == node.state;
        if is_suspended(stored) || !stored.nodes.iter().any(is_told) {
            events.push(Event::warning(
                subject.clone(),
                reason,
                format!("node {}: {}", node.name, node.message),
            ));
        }
    }
    let blocked = |status: &PolicyStatus| condition::holding(&status.conditions, "Blocked").cloned();
    // A NodeDrain tells of the node at which it is blocked.
    let is_told = |it: &Condition| {
        let has_a_blocked_node =
            survey.drains.iter().flat_map(|it| &it.status.nodes).any(|it| it.blocker().is_some());
        blocked(stored).is_some_and(|old| old.reason == it.reason)
            || (it.reason == "NodeDrainBlocked" && has_a_blocked_node)
    };
    if let Some(condition) = blocked(status).filter(|it| !is_told(it)) {
        events.push(Event::warning(
            subject,
            Reason::PolicyBlocked,
            format!("no further node starts: {}", condition.message),
        ));
    }
    events
}
