//! Under `--downtime any`, a pod that would otherwise be left behind is evicted as kubectl would evict it.

use decant_model::objects::Pod;
use decant_model::policy::{Downtime, Policy, Until};
use decant_model::time::Period;
use decant_rules::budget::allowance;
use decant_rules::budget::allowance::Extra;
use decant_rules::finding::{Code, Finding, Severity, ranked};
use decant_rules::fit::Old;
use decant_rules::remedy::Setting;
use decant_rules::workload::Quorum;

use super::decision::{Decision, Next};
use super::eviction::{self, Eviction};
use super::notes::Note;
use super::orders::MoveRequest;
use super::pass::WorkloadPass;
use super::progress::{MoveMethod, MoveState};
use super::side_effects;

/// Whether this drain may evict as kubectl does, and the pod's budget would let it.
pub(super) fn is_open(pass: &WorkloadPass<'_, '_>, pod: &Pod, policy: &Policy) -> bool {
    policy.permits().last_resort && kubectl_would_evict(pass, pod, policy)
}

fn kubectl_would_evict(pass: &WorkloadPass<'_, '_>, pod: &Pod, policy: &Policy) -> bool {
    pod.is_ready() && policy.until == Until::Empty && !allowance::would_refuse(pass.view, pod, policy)
}

/// What a decision means for a pod that kubectl would evict now.
#[derive(PartialEq)]
enum Prospect {
    MayStillLeave,
    /// It would stay on its node for good.
    LeftBehind,
    /// It may yet leave, but the drain cannot wait to see.
    OutOfPatience,
}

fn prospect(pass: &WorkloadPass<'_, '_>, request: &MoveRequest<'_>, decision: &Decision) -> Prospect {
    let pod = request.pod;
    let has_stalled = |patience: &Period| {
        pass.stall_timer(&pod.meta, Some(pod)).is_some_and(|timer| timer.reaches(*patience) <= pass.now)
    };
    let is_late = request.last_resort_at.is_some_and(|time| time <= pass.now);
    match &decision.next {
        Next::Stuck(_) => Prospect::LeftBehind,
        Next::WaitUntilStalled { patience, .. } if has_stalled(patience) => Prospect::LeftBehind,
        Next::Write { patience, .. } if decision.state == MoveState::Starting && has_stalled(patience) => {
            Prospect::LeftBehind
        }
        Next::Nothing => Prospect::MayStillLeave,
        _ if is_late && !decision.keeps_intent => Prospect::OutOfPatience,
        _ => Prospect::MayStillLeave,
    }
}

/// Where this decision would leave the pod on its node, evicts the pod or says how to.
pub(super) fn unless_left_behind<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    mut decision: Decision,
) -> Decision {
    let Some(request) = pass.orders.drain_of(pod) else { return decision };
    let policy = &request.policy;
    let would_only_come_back = policy.permits().last_resort && pass.notes.has_come_back(pod);
    let prospect = prospect(pass, request, &decision);
    if prospect == Prospect::MayStillLeave || would_only_come_back || !kubectl_would_evict(pass, pod, policy)
    {
        return decision.waking_at(request.last_resort_at);
    }
    // Its siblings on the node then wait no longer either.
    let take = |cause: Finding| {
        let cause = cause.at(Severity::Warning);
        evict(pass, pod, policy, &cause)
            .noting([Note::LastResort { node: pod.node_name(), cause }])
            // The eviction may have to pause for a read, which must not start the wait again.
            .keeping(pass.stall_timer(&pod.meta, Some(pod)))
    };
    let timed_out =
        |message| Finding::about(Code::TimedOut, Severity::Warning, pass.replicas.object.clone(), message);
    if prospect == Prospect::OutOfPatience {
        return take(timed_out("half of --timeout has passed"));
    }
    if policy.permits().last_resort {
        let cause = ranked(&*decision.findings_mut()).into_iter().next();
        return take(cause.unwrap_or_else(|| timed_out("its move made no progress for --ready-timeout")));
    }
    // A held pod is reported again as the drain winds down, and must read the same then.
    if decision.state != MoveState::Held {
        name_the_consent(decision.findings_mut());
    }
    decision
}

/// The rule for a workload that has had to take the last resort on this node. A pod that has come back is left there.
pub(super) fn once_taken<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<Decision> {
    let cause = pass.notes.last_resort_off(&pod.node_name()).filter(|_| !pass.notes.has_come_back(pod))?;
    let request = pass.orders.drain_of(pod).filter(|request| request.policy.permits().last_resort)?;
    Some(evict(pass, pod, &request.policy, cause))
}

fn name_the_consent(findings: &mut [Finding]) {
    // A preemption names its own consent, which may be for data.
    if findings.iter().any(|finding| finding.code == Code::Preemption || finding.remedy.names_a_downtime()) {
        return;
    }
    if let Some(blocker) = findings.iter_mut().find(|finding| finding.severity >= Severity::Waiting) {
        let any = Setting::Downtime(Downtime::Any);
        blocker.remedy = blocker.remedy.clone().naming("or accept any outage with", any);
    }
}

/// The pod is still withdrawn first, and data is still lost only with consent.
fn evict<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod, policy: &Policy, cause: &Finding) -> Decision {
    let new_pods: &[Old] = if pod.is_handed_over() { &[] } else { &[Old::Gone] };
    let mut warnings = side_effects::of_preemption(pass, pod, new_pods, policy);
    if let Some(loss) = warnings.iter().find(|finding| finding.blocks()) {
        return Decision::stuck(MoveState::Queued, loss.clone());
    }
    warnings.push(cause.clone());
    let message = format!("evicted with no further wait, since --downtime is any: {}", cause.message);
    let eviction = Eviction { warnings, ..Eviction::new(policy, Quorum::NONE, message) };
    let budget_blocker = allowance::blocker(pass.view, pod, policy, Extra::None);
    eviction::decide(pass, pod, eviction).with_findings(budget_blocker).by(MoveMethod::Evict)
}
