//! A node's cordon during its turn, and whose it is.

use decant_model::Name;
use decant_model::marks::{Declaration, Declarer, DrainedBy};
use decant_model::objects::{Node, NodeDrain, NodePhase, Stored};
use decant_model::text::shell_word;
use decant_model::time::{Period, Timestamp};
use decant_rules::comeback::parking;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::remedy::Remedy;
use decant_rules::view::ClusterView;

use super::settings::{Settings, WhenBlocked};
use crate::drain::node_writes;
use crate::failure::Failure;
use crate::outbox::Outbox;

const MARK_AGAIN_AFTER: Period = Period::seconds(2);
pub(super) const SKIPPED: &str = "it has the annotation decant.dev/skip";

#[derive(Default)]
pub(super) struct Cordon {
    pub state: CordonState,
    /// The UID of the node on which it was seen.
    seen_on: Name,
    /// Why the cordon that carries our mark was refused, if a plain one is to be tried instead.
    refused_mark: Option<Finding>,
    /// Or has given that up. It is done once, so that two drains of one node do not take turns at it.
    is_signed: bool,
    /// Since when the node has lacked its marks against autoscalers.
    unkept_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum CordonState {
    #[default]
    NotYetSeen,
    Seen,
    /// It was seen, and someone has removed it since.
    Lifted,
}

impl Cordon {
    /// A node that is gone takes no pods either. One that has registered again has had no cordon to lift.
    pub fn observe(&mut self, node: Option<&Node>) {
        self.state = match node {
            None => CordonState::Seen,
            Some(node) if node.cordoned => {
                self.seen_on = node.meta.uid.clone();
                CordonState::Seen
            }
            Some(node) if node.meta.uid == self.seen_on => CordonState::Lifted,
            Some(_) => CordonState::NotYetSeen,
        };
    }

    pub fn is_complete(&self) -> bool {
        self.state == CordonState::Seen && self.is_signed
    }

    /// Cordons the node and leaves the drained-by mark on it, unless that is done.
    pub fn set(
        &mut self,
        view: &ClusterView<'_>,
        node: Option<&Node>,
        drained_by: Option<&DrainedBy>,
        settings: &Settings,
        outbox: &mut Outbox,
    ) -> Result<(), Finding> {
        let Some(node) = node.filter(|node| !node.cordoned) else {
            // The drained-by mark is what tells a roll to leave the cordon. Otherwise only a reason is worth a write.
            let is_in_anothers_turn =
                settings.maintenance.is_none() && node.and_then(Declaration::on).is_some();
            self.sign(view, node, drained_by.filter(|it| it.reason.is_some() || is_in_anothers_turn), outbox);
            return Ok(());
        };
        let action = match self.refused_mark {
            None => node_writes::cordon(node, drained_by, view.now),
            Some(_) => node_writes::plain_cordon(node).map(|action| action.with_message("cordoned")),
        };
        let Some(action) = action else { return Ok(()) };
        let warnings = parking::unused_local_volumes(view, node).into_iter().chain(self.refused_mark.clone());
        let action = action.with_warnings(warnings);
        let Err(failure) = outbox.write_unless_forbidden(action.clone()) else { return Ok(()) };

        // A policy may allow kubectl's cordon and forbid annotations. Only a person can lift such a cordon again.
        let is_forbidden = outbox.writes.failure_of(&action).is_some_and(Failure::is_forbidden);
        let may_go_unmarked = settings.when_blocked == WhenBlocked::GiveUp && settings.maintenance.is_none();
        if !is_forbidden || !may_go_unmarked || self.refused_mark.is_some() {
            return Err(failure);
        }
        let remedy = Remedy::decant(format!("uncordon {}", shell_word(&node.meta.name)))
            .note("to undo the drain, since restore lifts only a cordon that has Decant's annotation");
        let message = format!("it was cordoned without Decant's annotation, since {}", failure.message);
        self.refused_mark = Some(Finding { severity: Severity::Warning, message, remedy, ..failure });
        outbox.writes.forget_failure_of(&action);
        outbox.wake_by(view.now);
        Ok(())
    }

    /// It is only a courtesy, so a refusal ends it.
    fn sign(
        &mut self,
        view: &ClusterView<'_>,
        node: Option<&Node>,
        drained_by: Option<&DrainedBy>,
        outbox: &mut Outbox,
    ) {
        if !self.is_signed {
            let write = node
                .filter(|_| self.refused_mark.is_none())
                .and_then(|node| node_writes::mark_cordoned(view, node, drained_by));
            self.is_signed = write.is_none_or(|write| outbox.write_unless_forbidden(write).is_err());
            return;
        }
        // Another drain of the node takes them off as it ends, and is given the time to exit.
        let marking = node
            .filter(|_| self.refused_mark.is_none())
            .and_then(|node| node_writes::mark_cordoned(view, node, None));
        self.unkept_since = marking.as_ref().map(|_| self.unkept_since.unwrap_or(view.now));
        match marking.zip(self.unkept_since.map(|since| MARK_AGAIN_AFTER.after(since))) {
            Some((_, due)) if due > view.now => outbox.wake_by(due),
            Some((write, _)) => drop(outbox.write_unless_forbidden(write)),
            None => {}
        }
    }
}

/// Why a node that was not given by name gets no maintenance. One that has its turn in another run comes back,
/// and is waited for if `waits_for_turns`.
pub(crate) fn reason_to_leave_out(
    view: &ClusterView<'_>,
    node: &Node,
    waits_for_turns: bool,
) -> Option<Finding> {
    let declaration = Declaration::on(node).filter(|it| it.is_live(view.now));
    let reason = match (&declaration, view.leaving_marker(node)) {
        _ if node.is_skipped() => SKIPPED.to_owned(),
        (Some(it), _) if it.by != Declarer::Nobody && waits_for_turns => return None,
        (Some(it), Some(_)) => format!("it is cordoned for {}", it.by),
        (_, Some(marker)) if !node.cordoned => format!("it has the taint {marker}"),
        (_, Some(_)) => match DrainedBy::on(node) {
            Some(drained_by) => format!("it is cordoned, {}", drained_by.describe()),
            None => "someone else has cordoned it".to_owned(),
        },
        (_, None) => return None,
    };
    Some(left_out(node, &reason))
}

pub(super) fn left_out(node: &Node, reason: &str) -> Finding {
    let remedy = Remedy::advice("to roll it anyway, name it on the command line; it then stays cordoned");
    let message = format!("it is left out, since {reason}");
    Finding::new(Code::NodeLeftOut, Severity::Warning, node.reference(), message, remedy)
}

/// Whether another drain has come to rely on the cordon: a NodeDrain, or a `decant drain` that has left its drained-by mark since.
pub(super) fn is_wanted_by_another(
    view: &ClusterView<'_>,
    node: &Node,
    declarer: &Declarer,
    own: Option<&DrainedBy>,
) -> bool {
    // A roll that is resumed leaves a later drained-by mark only if it has a reason.
    let is_foreign = |drained_by: DrainedBy| {
        drained_by.reason.is_none() || own.is_none_or(|own| own.reason != drained_by.reason)
    };
    let is_later =
        |drained_by: &DrainedBy| node.our_cordon_since().is_some_and(|since| since < drained_by.time);
    let has_started_it = |drain: &NodeDrain| {
        let mut nodes = drain.status.nodes.iter().filter(|it| it.name == node.meta.name);
        nodes.any(|it| it.phase != NodePhase::Queued && !it.reopened && it.maintenance.is_none())
    };
    let is_in_a_node_drain = match declarer {
        Declarer::NodeDrain(_) => {
            view.cluster.all::<NodeDrain>().filter(|it| it.meta.deleted.is_none()).any(has_started_it)
        }
        // A roll need not be allowed to read NodeDrains.
        Declarer::Roll | Declarer::Nobody => node.drain_state.is_some(),
    };
    is_in_a_node_drain || DrainedBy::on(node).filter(is_later).is_some_and(is_foreign)
}

/// The warning for a node that has had its turn, and keeps someone else's cordon.
pub(super) fn left_cordoned(node: &Node) -> Finding {
    let message = "someone else cordoned it, so it stays cordoned";
    let remedy =
        Remedy::decant(format!("uncordon {}", shell_word(&node.meta.name))).note("once you know why");
    Finding::new(Code::NodeStillCordoned, Severity::Warning, node.reference(), message, remedy)
}
