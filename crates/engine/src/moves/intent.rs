//! Writes and renews this process's intent to evict a pod.

use decant_model::keys;
use decant_model::marks::{self, Intent};
use decant_model::objects::Pod;
use decant_model::time::Period;

use super::decision::{Decision, Next};
use super::pass::WorkloadPass;
use crate::action::{Action, ActionKind, Patch};

pub(super) fn declare(pod: &Pod, intent: &Intent) -> Action {
    let patch = Patch::default().annotate(keys::EVICTING, marks::encode(intent));
    Action::on_pod(ActionKind::Declared, pod, patch).with_message("intent declared")
}

/// The decision, with our intent on the pod meanwhile. If that has to be written, any other write comes later.
pub(super) fn holding(
    pass: &WorkloadPass<'_, '_>,
    pod: &Pod,
    patience: Period,
    decision: Decision,
) -> Decision {
    let intent = match pass.own_intent(pod) {
        Some(intent) if intent.leaves_time_to_evict(pass.now) => {
            return decision.keeping_intent().waking_at([intent.usable_until()]);
        }
        Some(intent) => intent.renewed(pass.now),
        None => Intent::new(pass.identity, pass.now),
    };
    let actions = vec![declare(pod, &intent)];
    let next = match decision.next {
        Next::StuckButRetrying { finding, .. } => Next::StuckButRetrying { actions, finding },
        _ => Next::Write { actions, reason: "evicting", findings: Vec::new(), patience },
    };
    Decision { next, ..decision }.keeping_intent()
}
