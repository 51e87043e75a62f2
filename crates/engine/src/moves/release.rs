//! Tells the gate that another tool may evict a pod. kubectl asks again by name, so after an eviction of ours its
//! next try would hit a StatefulSet's new pod.

use decant_model::keys;
use decant_model::marks::{self, Preparation, Requested};
use decant_model::objects::Pod;
use decant_model::time::Period;
use decant_rules::finding::Finding;

use super::decision::Decision;
use super::pass::WorkloadPass;
use super::progress::MoveState;
use crate::action::{Action, ActionKind, Patch};
use crate::fresh_check::{FreshCheck, Precondition};

pub(super) const AWAITING_DRAINER: &str = "the gate is open, and the drain has not evicted it yet";

/// How far the pod is prepared, if its eviction is another tool's to make.
pub(super) fn preparation(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Option<Preparation> {
    Requested::on(pod)?.preparation.filter(|_| pass.orders.drain_of(pod).is_none())
}

/// It takes the place of the eviction, and has the same fresh read.
pub(super) fn decide(
    pass: &WorkloadPass<'_, '_>,
    pod: &Pod,
    check: Option<FreshCheck>,
    warnings: Vec<Finding>,
) -> Decision {
    let is_withdrawn = check.iter().any(|check| check.preconditions.contains(&Precondition::Withdrawn));
    let next = if is_withdrawn { Preparation::Withdrawn } else { Preparation::Released(pass.now) };
    if preparation(pass, pod) == Some(next) {
        return Decision::pause(MoveState::Evicting, AWAITING_DRAINER);
    }
    let action = record(ActionKind::Released, pod, next).with_message("its drain may evict it");
    let action = Action { check, ..action.with_warnings(warnings) };
    Decision::write(MoveState::Evicting, vec![action], "opening the gate", Period::FOREVER)
}

pub(super) fn record(kind: ActionKind, pod: &Pod, preparation: Preparation) -> Action {
    let requested = Requested { preparation: Some(preparation), ..Requested::on(pod).unwrap_or_default() };
    Action::on_pod(kind, pod, Patch::default().annotate(keys::EVICTION_REQUESTED, marks::encode(&requested)))
}
