//! Under `--downtime any`, a pod that would otherwise be left behind is evicted as kubectl would evict it.

use decant_model::objects::Pod;
use decant_model::policy::{Downtime, Policy, Until};
use decant_model::time::Period;
use decant_rules::allowance;
use decant_rules::allowance::Extra;
use decant_rules::finding::{Code, Finding, Severity, ranked};
use decant_rules::fit::Old;
use decant_rules::remedy::Setting;
use decant_rules::workload_pods::Quorum;

use super::decision::{Decision, Next};
use super::eviction::{self, Eviction};
use super::notes::Note;
use super::orders::MoveRequest;
use super::pass::WorkloadPass;
use super::progress::{MoveMethod, MoveState};
use super::side_effects;

/// Whether this drain takes the last rung, and the pod's budget would let it.
pub(super) fn is_open(pass: &WorkloadPass<'_, '_>, pod: &Pod, policy: &Policy) -> bool {
    policy.permits().last_resort && kubectl_would_evict(pass, pod, policy)
}

fn kubectl_would_evict(pass: &WorkloadPass<'_, '_>, pod: &Pod, policy: &Policy) -> bool {
    pod.is_ready() && policy.until == Until::Empty && !allowance::would_refuse(pass.view, pod, policy)
}

/// What a decision means for a pod that kubectl would evict now.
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
    let is_late = request.last_rung_at.is_some_and(|time| time <= pass.now);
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

/// Where this decision would leave the pod on its node, takes the last rung or says how to.
pub(super) fn unless_left_behind(
    pass: &WorkloadPass<'_, '_>,
    request: &MoveRequest<'_>,
    mut decision: Decision,
) -> Decision {
    let MoveRequest { pod, policy, .. } = request;
    let is_taken_already = pass.notes.last_rung_off(&pod.node_name()).is_some();
    if is_taken_already || !kubectl_would_evict(pass, pod, policy) {
        return decision;
    }
    let timed_out =
        |message| Finding::about(Code::TimedOut, Severity::Warning, pass.replicas.object.clone(), message);
    match prospect(pass, request, &decision) {
        Prospect::MayStillLeave => decision.waking_at(request.last_rung_at),
        Prospect::OutOfPatience => take(pass, pod, timed_out("half of --timeout has passed")),
        Prospect::LeftBehind if policy.permits().last_resort => {
            let cause = ranked(&*decision.findings_mut()).into_iter().next();
            take(
                pass,
                pod,
                cause.unwrap_or_else(|| timed_out("its move made no progress for --ready-timeout")),
            )
        }
        // A held pod is reported again as the drain winds down, and must read the same then.
        Prospect::LeftBehind if decision.state == MoveState::Held => decision,
        Prospect::LeftBehind => {
            name_the_consent(decision.findings_mut());
            decision
        }
    }
}

fn take(pass: &WorkloadPass<'_, '_>, pod: &Pod, cause: Finding) -> Decision {
    Decision::pause(MoveState::Queued, "waiting no longer, since --downtime is any")
        .noting([Note::LastRung { node: pod.node_name(), cause: cause.at(Severity::Warning) }])
        .waking_at([Period::millis(1).after(pass.now)])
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
pub(super) fn evict<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
    cause: &Finding,
) -> Decision {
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
