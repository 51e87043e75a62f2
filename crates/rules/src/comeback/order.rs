//! An `OrderedReady` StatefulSet recreates a member only while every lower one is Ready.

use decant_model::objects::{Pod, Stored, Workload};
use decant_model::time::Period;

use super::obstacle::{Obstacle, Outlook};
use crate::finding::advice;
use crate::finding::{Code, Finding, Severity};
use crate::remedy::Remedy;
use crate::room::arrivals::InFlight;
use crate::view::ClusterView;
use crate::workload::colocated;
use crate::workload::not_ready_reason;

/// How long a member that shows no trouble is taken to be starting.
const START_PATIENCE: Period = Period::seconds(600);

pub(super) fn obstacle<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    in_flight: &InFlight<'a>,
) -> Option<Obstacle> {
    let set = view.cluster.controller_of(&pod.meta).filter(|owner| owner.is_ordered)?;
    let own_position = set.position_of(&pod.meta.name)?.min(set.desired());
    // Members that share a claim start only once all of them have left the node.
    let is_tied =
        colocated::ties_its_siblings(view.cluster, pod) || !colocated::of(view.cluster, pod).is_empty();
    let (member, state, outlook) = (0..own_position).find_map(|position| {
        let name = format!("{}-{}", set.meta.name, set.first_ordinal.saturating_add(position));
        let member = view.cluster.get::<Pod>(&set.meta.namespace, &name);
        let (state, outlook) = down(view, set, member, in_flight)?;
        (!is_tied || outlook == Outlook::Lasting).then_some((name, state, outlook))
    })?;
    let message = format!(
        "pod {member} {state}, and with spec.podManagementPolicy OrderedReady, {} is not recreated until that one is Ready",
        pod.called()
    );
    let at_fault =
        view.cluster.get::<Pod>(&set.meta.namespace, &member).map_or(set.reference(), Pod::reference);
    let remedy = Remedy::describe(&at_fault);
    let finding = Finding::new(Code::LowerMemberDown, Severity::Warning, set.reference(), message, remedy);
    Some(Obstacle { finding, outlook })
}

/// What a member is doing, unless it is Ready and staying.
fn down(
    view: &ClusterView<'_>,
    set: &Workload,
    member: Option<&Pod>,
    in_flight: &InFlight<'_>,
) -> Option<(String, Outlook)> {
    let Some(member) = member else {
        let outlook = if set.create_failure.is_some() { Outlook::Lasting } else { Outlook::Clearing };
        return Some(("does not exist".to_owned(), outlook));
    };
    if advice::stuck_terminating(view, member).is_some() {
        return Some(("is stuck terminating".to_owned(), Outlook::Lasting));
    }
    if !member.is_active() || in_flight.evicts(member) {
        return Some(("is being replaced".to_owned(), Outlook::Clearing));
    }
    if member.is_ready() {
        return None;
    }
    let outlook = if member.is_unschedulable() {
        Outlook::MayClear
    } else if member.trouble.is_none() && START_PATIENCE.after(member.meta.created) > view.now {
        Outlook::Clearing
    } else {
        Outlook::Lasting
    };
    Some((not_ready_reason(member), outlook))
}
