//! Keeps replacements off a drain's nodes: a cordon for those that have started, and a taint for those that wait.

use decant_model::marks::Trail;
use decant_model::objects::Node;
use decant_model::text::shell_word;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Finding, Severity};
use decant_rules::parking;
use decant_rules::remedy::Remedy;
use decant_rules::view::ClusterView;

use super::node_run::{Attendance, NodeRun};
use super::node_writes;
use super::task::DrainPhase;
use crate::failure::Failure;
use crate::outbox::Outbox;

/// How long the first moves wait for the queued nodes' taints.
const QUEUE_PATIENCE: Period = Period::seconds(30);

/// Returns whether that is all done.
pub(super) fn prepare(
    view: &ClusterView<'_>,
    nodes: &mut [NodeRun],
    trail: Option<&Trail>,
    started: Timestamp,
    outbox: &mut Outbox,
) -> bool {
    let mut is_prepared = true;
    for run in nodes {
        let Some(node) = view.cluster.node(&run.name) else { continue };
        if run.phase == DrainPhase::Queued {
            is_prepared &= queue(node, started, view.now, outbox);
        } else if run.is_active() && !run.is_being_emptied() {
            is_prepared &= cordon(view, node, run, trail, outbox);
        } else if run.is_active() && !run.has_left_trail {
            let write = trail.and_then(|trail| node_writes::leave_trail(node, trail));
            // It is only a courtesy, so a refusal ends it.
            run.has_left_trail = write.is_none_or(|write| outbox.write_unless_forbidden(write).is_err());
            is_prepared &= run.has_left_trail;
        }
    }
    is_prepared
}

/// Returns whether there is nothing more to wait for.
fn cordon(
    view: &ClusterView<'_>,
    node: &Node,
    run: &mut NodeRun,
    trail: Option<&Trail>,
    outbox: &mut Outbox,
) -> bool {
    let action = match run.refused_mark {
        None => node_writes::cordon(node, trail, view.now),
        Some(_) => node_writes::plain_cordon(node).map(|action| action.with_message("cordoned")),
    };
    let Some(action) = action else { return true };
    let action = action
        .with_warnings(parking::unused_local_volumes(view, node).into_iter().chain(run.refused_mark.clone()));
    let Err(failure) = outbox.write_unless_forbidden(action.clone()) else { return false };

    // A policy may allow kubectl's cordon and forbid annotations. Only a person can lift such a cordon again.
    let is_forbidden = outbox.writes.failure_of(&action).is_some_and(Failure::is_forbidden);
    if is_forbidden && run.refused_mark.is_none() && run.attendance == Attendance::Attended {
        let remedy = Remedy::decant(format!("uncordon {}", shell_word(&run.name)))
            .note("to undo the drain, since restore lifts only a cordon that has Decant's mark");
        let message = format!("its cordon has no mark, since {}", failure.message);
        run.refused_mark = Some(Finding { severity: Severity::Warning, message, remedy, ..failure });
        outbox.writes.forget_failure_of(&action);
        outbox.wake_by(view.now);
        return false;
    }
    run.block(vec![failure], view.now, outbox);
    true
}

/// Returns whether moves may begin. The taint is only a preference, so a node that cannot be given it holds
/// nothing up.
pub(crate) fn queue(node: &Node, started: Timestamp, now: Timestamp, outbox: &mut Outbox) -> bool {
    let is_being_written =
        node_writes::queue(node).is_some_and(|it| outbox.write_unless_forbidden(it).is_ok());
    let deadline = QUEUE_PATIENCE.after(started);
    outbox.wake_if_due_later(deadline);
    !is_being_written || deadline <= now
}
