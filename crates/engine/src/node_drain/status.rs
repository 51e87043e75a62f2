//! What a NodeDrain says about itself.

use decant_model::Name;
use decant_model::condition::{self, Condition};
use decant_model::objects::{
    DrainStatus, Kind, NodeDrain, NodePhase, NodeStatus, Stored, StoredFinding, StoredNotBack,
};
use decant_model::policy::Downtime;
use decant_model::text::join;
use decant_model::time::{Period, Timestamp, to_the_second};
use decant_rules::finding::Code;
use foldhash::HashMap;

use super::admission::{Hold, OBSERVING};
use super::downtime;
use super::stored::blocker;
use crate::action::{Action, ActionKind, Patch};
use crate::event::{Event, Reason};
use crate::work_queue::Reconciled;

/// A condition's message has a limit on its length.
const MOST_NAMED: usize = 50;
/// A change of phase is written at once, and mere progress no more often than this.
const PACE: Period = Period::seconds(1);
const OUTDATED_PACE: Period = Period::seconds(5);

/// Where a NodeDrain stands after one step.
pub(super) struct Report {
    pub is_chosen: bool,
    pub downtime: Downtime,
    pub nodes: Vec<NodeStatus>,
    pub left_out: Vec<StoredFinding>,
    pub not_back: Vec<StoredNotBack>,
    pub hold: Option<Hold>,
    /// What keeps `auto` from taking more nodes.
    pub limited_by: Option<String>,
}

impl Report {
    pub fn as_stored(status: &DrainStatus, downtime: Downtime) -> Self {
        Self {
            downtime,
            is_chosen: status.started_at.is_some(),
            nodes: status.nodes.clone(),
            left_out: status.left_out.clone(),
            not_back: Vec::new(),
            hold: None,
            limited_by: None,
        }
    }
}

pub(super) fn next(
    drain: &NodeDrain,
    report: Report,
    reported: &mut Timestamp,
    now: Timestamp,
) -> Reconciled {
    let Report { is_chosen, downtime, nodes, left_out, not_back, hold, limited_by } = report;
    let stored = &drain.status;
    let drained = nodes.iter().filter(|node| node.phase == NodePhase::Drained).count();
    let conditions = conditions(&nodes, &not_back, hold, limited_by);
    let status = DrainStatus {
        observed_generation: drain.generation,
        started_at: stored.started_at.clone().or_else(|| is_chosen.then(|| to_the_second(now))),
        downtime: Some(downtime),
        progress: format!("{drained}/{}", nodes.len()),
        blocked_by: blocked_by(&nodes, &conditions),
        conditions: conditions.map(|it| it.following(&stored.conditions, drain.generation, now)).into(),
        nodes,
        left_out,
        not_back,
    };
    if status == *stored {
        return Reconciled::default();
    }
    // What an outdated CRD drops is written only now and then, to see whether it has been upgraded.
    let is_dropped = stored.downtime.is_none()
        && stored.conditions.iter().any(|it| it.reason == downtime::OUTDATED)
        && (&status.conditions, &status.progress) == (&stored.conditions, &stored.progress)
        && status.nodes.iter().map(|it| it.phase).eq(stored.nodes.iter().map(|it| it.phase));
    if is_dropped && OUTDATED_PACE.after(*reported) > now {
        return Reconciled::at(OUTDATED_PACE.after(*reported));
    }
    let before: HashMap<&Name, &NodeStatus> = stored.nodes.iter().map(|node| (&node.name, node)).collect();
    let changes = || status.nodes.iter().filter_map(|node| Some((node, *before.get(&node.name)?)));
    let newly_left_out = status.left_out.iter().skip(stored.left_out.len());
    let newly_left_out =
        newly_left_out.filter_map(|it| event_of_left_out(drain, it, before.get(&it.object.name).copied()));
    let events: Vec<_> =
        changes().filter_map(|(new, old)| event(drain, new, old)).chain(newly_left_out).collect();
    let is_a_step = changes().any(|(new, old)| {
        (new.phase, new.reopened, &new.maintenance) != (old.phase, old.reopened, &old.maintenance)
    });
    // A restarted operator knows only the status, so a workload that goes down is written at once.
    let is_new = |it: &StoredNotBack| stored.not_back.iter().all(|known| known.workload != it.workload);
    let is_urgent = is_a_step
        || status.left_out.len() != stored.left_out.len()
        || status.not_back.iter().any(is_new)
        || !events.is_empty()
        || (status.downtime != stored.downtime && !is_dropped)
        || (&status.started_at, status.observed_generation)
            != (&stored.started_at, stored.observed_generation);
    if !is_urgent && PACE.after(*reported) > now {
        return Reconciled::at(PACE.after(*reported));
    }
    *reported = now;
    // In a merge patch, a field that is left out stays as it was.
    let not_back = Some(status.not_back.clone()).filter(|all| !all.is_empty());
    let patch = Patch::default().set(&["status"], status).set(&["status", "notBack"], not_back);
    let write = patch.guarded_status(&drain.meta);
    Some(Action::on(ActionKind::Recorded, Kind::NodeDrain, &drain.meta, write).with_events(events)).into()
}

/// Short enough for a column.
fn blocked_by(nodes: &[NodeStatus], conditions: &[Condition]) -> String {
    let blocked = condition::holding(conditions, "Blocked");
    match (blocked, nodes.iter().find_map(NodeStatus::blocker)) {
        (None, _) => String::new(),
        (Some(_), Some(finding)) => format!("{}: {}", finding.code, finding.object),
        (Some(condition), None) => condition.message.clone(),
    }
}

fn event_of_left_out(drain: &NodeDrain, why: &StoredFinding, before: Option<&NodeStatus>) -> Option<Event> {
    let StoredFinding { object, message, remedy, .. } = why;
    if why.severity != "info" {
        let message = format!("{object}: {message}. Remedy: {remedy}");
        return Some(Event::warning(drain.key(), Reason::Finding(Code::NodeLeftOut), message));
    }
    let had_begun = before.is_some_and(|node| node.phase != NodePhase::Queued);
    let message = format!("{object} is given back, since {message}");
    had_begun.then(|| Event::normal(drain.key(), Reason::NodeReturned, message))
}

fn event(drain: &NodeDrain, node: &NodeStatus, before: &NodeStatus) -> Option<Event> {
    let name = &node.name;
    let warning =
        |reason| Event::warning(drain.key(), reason, blocker(node).unwrap_or_else(|| format!("node {name}")));
    Some(match node.phase {
        NodePhase::Drained if before.is_awaited() && node.reopened && !node.is_awaited() => Event::normal(
            drain.key(),
            Reason::NodeReturned,
            format!("node {name} and its workloads are back"),
        ),
        NodePhase::Drained if node.is_awaited() && blocker(node).is_some() && blocker(before).is_none() => {
            warning(Reason::NodeBlocked)
        }
        _ if node.phase == before.phase => return None,
        NodePhase::Draining => {
            Event::normal(drain.key(), Reason::NodeDraining, format!("draining node {name}"))
        }
        NodePhase::Drained => {
            Event::normal(drain.key(), Reason::NodeDrained, format!("node {name} is drained"))
        }
        NodePhase::Blocked => warning(Reason::NodeBlocked),
        NodePhase::Stopped => warning(Reason::NodeStopped),
        NodePhase::Queued | NodePhase::Detaching => return None,
    })
}

fn conditions(
    nodes: &[NodeStatus],
    not_back: &[StoredNotBack],
    hold: Option<Hold>,
    limited_by: Option<String>,
) -> [Condition; 4] {
    let is_stopped = nodes.iter().any(|node| node.phase == NodePhase::Stopped);
    let uncordoned =
        nodes.iter().find(|node| node.findings.iter().any(|it| it.code == Code::NodeUncordoned.entry().name));
    let is_drained = !nodes.is_empty() && nodes.iter().all(|node| node.phase == NodePhase::Drained);
    let active: Vec<_> =
        nodes.iter().filter(|node| node.phase.is_active()).map(|node| &node.name).take(10).collect();
    let awaited: Vec<_> =
        nodes.iter().filter(|node| node.is_awaited()).map(|node| &node.name).take(10).collect();
    let is_over = is_drained && awaited.is_empty();
    let is_about_a_turn = |hold: &Hold| !hold.needs_a_person && hold.reason != OBSERVING;
    let hold = match hold {
        _ if is_drained => None,
        _ if is_stopped => Some(Hold::fault(
            "Stopped",
            format!(
                "someone uncordoned {}; edit the spec to go on, or delete the NodeDrain",
                uncordoned.map_or("a node", |node| &node.name)
            ),
        )),
        _ if nodes.is_empty() && hold.as_ref().is_none_or(is_about_a_turn) => Some(Hold::fault(
            "NoNodes",
            "no node matched spec.nodeSelector at the start, or all are left out",
        )),
        hold => hold.filter(|hold| hold.needs_a_person || active.is_empty() || hold.reason == "Suspended"),
    };
    let (reason, message) = match &hold {
        Some(hold) => (hold.reason, hold.message.clone()),
        None if active.is_empty() && !awaited.is_empty() => {
            ("AwaitingReturn", format!("waiting for {} to come back", join(awaited, ", ")))
        }
        None if is_drained => ("Drained", "every node is drained".to_owned()),
        None if active.is_empty() => ("Starting", "the nodes are chosen".to_owned()),
        None if awaited.is_empty() => ("Draining", format!("draining {}", join(active, ", "))),
        None => (
            "Draining",
            format!("draining {}, and waiting for {} to come back", join(active, ", "), join(awaited, ", ")),
        ),
    };
    let message = match limited_by.filter(|_| hold.is_none()) {
        Some(limit) => format!("{message}; {limit}"),
        None => message,
    };
    let fault = hold.as_ref().filter(|hold| hold.needs_a_person).map(|hold| hold.message.clone());
    let blocker = fault.or_else(|| nodes.iter().find_map(blocker));
    [
        Condition::new("Drained", is_drained, reason, &message),
        Condition::new("Progressing", hold.is_none() && !is_over, reason, &message),
        Condition::new(
            "Blocked",
            blocker.is_some(),
            if blocker.is_some() { "NeedsAttention" } else { "NothingBlocks" },
            &blocker.unwrap_or_default(),
        ),
        match not_back {
            [] if is_over => {
                Condition::new("Replaced", true, "Replaced", "every workload is as ready as before")
            }
            [] => Condition::new("Replaced", false, reason, &message),
            _ => Condition::new("Replaced", false, "NotBack", &name_all(not_back)),
        },
    ]
}

fn name_all(not_back: &[StoredNotBack]) -> String {
    let describe = |it: &StoredNotBack| {
        let cause = it.findings.first().map(|finding| format!(" ({})", finding.code)).unwrap_or_default();
        format!("{} has {} of {} pods ready{cause}", it.workload, it.ready, it.wanted)
    };
    let named = join(not_back.iter().take(MOST_NAMED).map(describe), "; ");
    if not_back.len() > MOST_NAMED { format!("{named}; status.notBack lists the rest") } else { named }
}
