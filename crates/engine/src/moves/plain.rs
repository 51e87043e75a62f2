//! Evicting a pod before its replacement runs, at a pace that its workload can bear.

use decant_model::keys;
use decant_model::objects::{Kind, Pod, Stored, Workload};
use decant_model::policy::{Downtime, Policy};
use decant_model::state::Scope;

use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::fit::{Old, Placement};
use decant_rules::route::EvictReason;
use decant_rules::workload_pods::{Quorum, WorkloadPods};
use decant_rules::{advice, allowance, downtime, room, settled};

use super::decision::{Decision, Next};
use super::eviction::{self, Eviction};
use super::notes::Note;
use super::pass::WorkloadPass;
use super::progress::{MoveMethod, MoveState};
use super::siblings::Siblings;
use super::timers::TimerKind;
use crate::fresh_check::{FreshCheck, Precondition, Query};

enum PlainState {
    /// It is not ready, or is no replica of anything.
    NothingToKeep,
    /// As many of its siblings are down as may be at once.
    AwaitingSiblings(Finding),
    /// It is the last that serves, and `--downtime` keeps it. `nowhere` says why it could not come back.
    Kept { finding: Finding, nowhere: Option<Finding> },
    /// It may go. If it is the last that serves, there is a warning.
    Evicting { last_ready: Option<Finding> },
}

fn state<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
    reason: &EvictReason,
    siblings: &Siblings,
) -> PlainState {
    if *reason == EvictReason::NothingToKeep {
        return PlainState::NothingToKeep;
    }
    if siblings.coming_back >= siblings.may_be_down {
        return PlainState::AwaitingSiblings(awaited_sibling(pass.replicas));
    }
    if siblings.serving > 0 {
        return PlainState::Evicting { last_ready: None };
    }
    let room_matters = policy.downtime == Downtime::Brief && !matches!(reason, EvictReason::Unsettled(_));
    let nowhere = if room_matters { nowhere_to_go(pass, pod, reason) } else { None };
    let finding = downtime::last_ready(pass.replicas, pod, policy.downtime, reason, nowhere.is_none());
    if finding.blocks() {
        PlainState::Kept { finding, nowhere }
    } else {
        PlainState::Evicting { last_ready: Some(finding) }
    }
}

pub(super) fn decide<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
    reason: &EvictReason,
) -> Decision {
    let siblings = Siblings::of(pass, pod, policy, reason);
    let budget_blocker = allowance::blocker(pass.view, pod, policy, reason.extra());
    let about_pod = || room::pinned(pass.view, pod).into_iter().chain(advice::do_not_disrupt(pod));
    let serving_now = || pass.replicas.count(|other| pass.replicas.serves(other));
    let decision = match state(pass, pod, policy, reason, &siblings) {
        PlainState::NothingToKeep => {
            let eviction = Eviction {
                warnings: about_pod().collect(),
                ..Eviction::new(policy, Quorum::NONE, "evicted")
            };
            eviction::decide(pass, pod, eviction).with_findings(budget_blocker)
        }
        PlainState::AwaitingSiblings(awaited) => {
            // Having begun to wait, the last pod does not go just because its sibling has grown old.
            let owed = (siblings.serving == 0).then_some(Note::Owed(2));
            let findings = budget_blocker.into_iter().chain([awaited]).collect();
            Decision::new(MoveState::Queued, Next::Wait { findings, patience: policy.ready_timeout })
                .waking_at(settled::patience_ends(pass.replicas, siblings.patience, pass.now))
                .noting(owed)
        }
        PlainState::Kept { finding, nowhere } => keep(pass, pod, policy, reason, finding, nowhere)
            .with_findings(budget_blocker)
            .with_findings(reason.finding().cloned()),
        PlainState::Evicting { last_ready } => {
            let cause = reason.finding().map(|finding| finding.clone().at(Severity::Warning));
            let message = cause.as_ref().map(|finding| finding.message.as_str()).unwrap_or_default();
            let eviction = Eviction {
                warnings: about_pod().chain(cause.clone()).chain(last_ready).collect(),

                check: surge_check(pass.replicas, policy),
                ..Eviction::new(
                    policy,
                    siblings.quorum(policy),
                    format!("evicted before its replacement: {message}"),
                )
            };
            let held_up_by = match (budget_blocker, cause) {
                // The budget's finding may be the cause itself, at a higher severity.
                (Some(blocker), Some(cause)) if blocker.message != cause.message => vec![blocker, cause],
                (blocker, _) => Vec::from_iter(blocker),
            };
            eviction::decide(pass, pod, eviction)
                .with_findings(held_up_by)
                .noting([Note::Owed(serving_now())])
        }
    };
    decision.by(MoveMethod::Evict)
}

/// A last pod stays. That is final, unless what keeps it may yet clear.
fn keep(
    pass: &WorkloadPass<'_, '_>,
    pod: &Pod,
    policy: &Policy,
    reason: &EvictReason,
    finding: Finding,
    nowhere: Option<Finding>,
) -> Decision {
    let wait = |finding| Decision::wait(MoveState::Queued, finding, policy.ready_timeout);
    let stuck = |finding| Decision::stuck(MoveState::Queued, finding);
    match nowhere {
        None if matches!(reason, EvictReason::Unsettled(_)) => wait(finding),
        Some(no_room) if no_room.code == Code::NoRoom => {
            let timer = pass.timer(TimerKind::NoRoom, &pod.meta);
            let deadline = timer.reaches(policy.room_timeout);
            let decision = if deadline > pass.now { wait(finding) } else { stuck(finding) };
            decision.with_findings([no_room]).keeping([timer]).waking_at([deadline])
        }
        _ => stuck(finding).with_findings(nowhere),
    }
}

/// The extra pods of another process's surge must not be counted on, since they are about to go again.
fn surge_check(replicas: &WorkloadPods<'_>, policy: &Policy) -> FreshCheck {
    let may_surge = |workload: &&Workload| workload.meta.annotations.is(keys::SURGE, "scale");
    match replicas.workload.filter(may_surge) {
        Some(workload) if policy.downtime != Downtime::Any => {
            FreshCheck::default().reading(Query::one(workload.key())).requiring(Precondition::NotSurging)
        }
        _ => FreshCheck::default(),
    }
}

/// Why the pod's replacement could not start, once every pod already on its way has taken its room.
fn nowhere_to_go<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod, reason: &EvictReason) -> Option<Finding> {
    let view = pass.view;
    // The scheduler's own word outranks our reckoning.
    if let Some(refused) = reason.finding().filter(|finding| finding.code == Code::NoRoom) {
        return Some(refused.clone());
    }
    if let Some(pinned) = room::pinned(view, pod) {
        return Some(pinned);
    }
    // Only this rare question needs the whole cluster's pods.
    view.need(Kind::Pod, Scope::All);
    let being_scheduled = view.cluster.unscheduled_pods().filter(|other| other.trouble.is_none());
    let to_be_recreated = view
        .cluster
        .terminating_pods()
        .filter(|other| view.is_on_leaving_node(other) && view.workload_pods(other).missing() > 0);
    // A handed-over pod's replacement exists already.
    let to_be_evicted = pass.ledger.ahead_of(pod).filter(|other| !other.is_handed_over());
    let mut placement = Placement::new(view, &pod.node);
    for other in being_scheduled.chain(to_be_recreated).chain(to_be_evicted) {
        placement.commit(other, &placement.find(other, Old::Gone));
    }
    room::nowhere(view, pod, &placement.find(pod, Old::Gone))
}

fn awaited_sibling(replicas: &WorkloadPods<'_>) -> Finding {
    let is_awaited = |pod: &&&Pod| pod.is_active() && !pod.is_unschedulable() && !replicas.serves(pod);
    let (object, detail) = match (replicas.pods.iter().find(is_awaited), replicas.create_failure()) {
        (Some(pod), _) => (pod.reference(), format!("it {}", replicas.describe(pod))),
        (None, Some(failure)) => {
            (replicas.object.clone(), format!("it cannot create a replacement ({failure})"))
        }
        (None, None) => (replicas.object.clone(), "a replacement is still to be created".to_owned()),
    };
    let message = format!("{detail}, and the next pod waits for that");
    Finding::about(Code::ReplacementNotReady, Severity::Waiting, object, message)
}
