//! Ends a handover early, in whichever direction loses no ready pod.

use decant_model::marks::Handover;
use decant_model::objects::{Pod, Stored};
use decant_model::policy::Policy;
use decant_model::time::{Period, Timestamp};
use decant_rules::budget::allowance::{self, Extra};
use decant_rules::finding::Finding;
use decant_rules::finding::advice;
use decant_rules::leaving::ending::Ending;
use decant_rules::workload::{Quorum, WorkloadPods};

use super::{kept_pod, writes};
use crate::action::ActionKind;
use crate::moves::decision::{Decision, Next};
use crate::moves::eviction::{self, Eviction};
use crate::moves::notes::Note;
use crate::moves::pass::WorkloadPass;
use crate::moves::progress::MoveState;
use crate::moves::timers::TimerKind;

/// How long giving up waits for EndpointSlices or a budget's status to catch up with a Ready replacement.
const CATCH_UP: Period = Period::seconds(5);

enum GiveUpState {
    HandingBack,
    /// The replacement is ready, so the move is finished instead.
    Evicting,
    /// A younger move's ending, or a moment's lag, may yet decide this one.
    CatchingUp,
    Held,
}

fn state(ending: Option<Ending>, has_settled: bool, has_caught_up: bool) -> GiveUpState {
    match ending {
        Some(Ending::HandBack) => GiveUpState::HandingBack,
        Some(Ending::Evict) if has_settled || has_caught_up => GiveUpState::Evicting,
        Some(Ending::Hold) | None if has_caught_up => GiveUpState::Held,
        Some(Ending::Evict | Ending::Hold) | None => GiveUpState::CatchingUp,
    }
}

/// `settled_at` is when the replacement has served for `--settle`, if it serves.
pub(super) fn decide<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    mark: &Handover,
    settled_at: Option<Timestamp>,
    failure: Option<Finding>,
) -> Decision {
    let timer = pass.timer(TimerKind::GivingUp, &pod.meta);
    let caught_up_at = mark.policy.settle.min(CATCH_UP).after(timer.reaches(CATCH_UP));
    let has_caught_up = caught_up_at <= pass.now;
    let has_settled = settled_at.is_some_and(|time| time <= pass.now);

    let decision = match state(Ending::of(pass.replicas, pod), has_settled, has_caught_up) {
        GiveUpState::HandingBack => {
            let action = writes::hand_back(pass, pod, mark, failure.as_ref());
            let failed = failure.map(|failure| Note::Failed { node: pod.node_name(), failure });
            Decision::write(MoveState::GivingUp, vec![action], "finishing its move", Period::FOREVER)
                .noting(failed)
        }
        GiveUpState::Evicting if kept_pod::reason(pass, pod, mark).is_some() => {
            Decision::pause(MoveState::GivingUp, "it is staying, so its replacement is being removed")
        }
        GiveUpState::Evicting => evict(pass, pod, &mark.policy),
        GiveUpState::CatchingUp => Decision::pause(MoveState::GivingUp, "finishing its move"),
        GiveUpState::Held => {
            Decision::stuck(MoveState::Held, held(pod, &why_held(pass.replicas))).with_findings(failure)
        }
    };
    let decision = if has_caught_up { hold_if_refused(pass, pod, decision) } else { decision };
    decision.keeping([timer]).waking_at(settled_at.into_iter().chain([caught_up_at]))
}

fn evict<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod, policy: &Policy) -> Decision {
    let quorum = Quorum::Ready(pass.replicas.desired().unwrap_or(0));
    let eviction = Eviction {
        check: writes::ending_check(pass.replicas, Ending::Evict),
        patience: Period::FOREVER,
        is_replaced_first: true,
        ..Eviction::new(policy, quorum, "evicted: its replacement is ready")
    };
    let budget_blocker = allowance::blocker(pass.view, pod, policy, Extra::Serving);
    eviction::decide(pass, pod, eviction).with_findings(budget_blocker)
}

/// An ending that something refuses is reported as held, so that nothing waits for it. It is still tried.
fn hold_if_refused(pass: &WorkloadPass<'_, '_>, pod: &Pod, decision: Decision) -> Decision {
    let refusal = [ActionKind::Evicted, ActionKind::HandedBack, ActionKind::Declared]
        .into_iter()
        .find_map(|kind| pass.failure_on(pod, kind)?.finding(kind, &pod.reference()));
    let (actions, finding) = match (&decision.next, refusal) {
        (Next::Write { actions, findings, .. }, Some(refusal)) => {
            (actions.clone(), findings.first().cloned().unwrap_or(refusal))
        }
        (Next::WaitUntilStalled { findings, .. }, _)
            if !decision.keeps_intent
                && let Some(finding) = findings.first() =>
        {
            (Vec::new(), finding.clone())
        }
        _ => return decision,
    };
    Decision {
        state: MoveState::Held,
        next: Next::StuckButRetrying { actions, finding: held(pod, &finding.message) },
        ..decision
    }
}

fn why_held(replicas: &WorkloadPods<'_>) -> String {
    let mut own_pods = replicas.replica_sets.iter().flat_map(|set| replicas.pods_of(set));
    match own_pods.find(|pod| pod.is_ready() && replicas.is_on_deleted_node(pod)) {
        Some(pod) => format!("its ReplicaSet still counts {}, whose node has been deleted", pod.called()),
        None => {
            "its ReplicaSet no longer wants it, and the Deployment is not available without it".to_owned()
        }
    }
}

fn held(pod: &Pod, reason: &str) -> Finding {
    advice::held(&pod.reference(), &pod.node_name(), reason)
}
