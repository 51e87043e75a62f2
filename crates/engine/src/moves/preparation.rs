//! A pod that the gate holds though no replacement can start first. It goes the way of a plain eviction, through
//! its hooks and its withdrawal, and is then left to whoever asked.

use decant_model::marks::Preparation;
use decant_model::objects::Pod;
use decant_model::time::Period;
use decant_rules::workload::Quorum;

use super::decision::Decision;
use super::eviction::{self, Eviction};
use super::pass::WorkloadPass;
use super::progress::{MoveMethod, MoveState};
use super::{intent, release};
use crate::action::ActionKind;

/// The rule for a pod that the gate has been told to let through.
pub(super) fn once_released(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> Option<Decision> {
    pass.orders.request_for(pod)?;
    match release::preparation(pass, pod)? {
        // Its siblings do not wait for ever, since some tools ask only once.
        Preparation::Released(since) if Preparation::DRAINER_PATIENCE.after(since) > pass.now => {
            let wait = Decision::pause(MoveState::Evicting, release::AWAITING_DRAINER);
            let wait = intent::holding(pass, pod, Period::FOREVER, wait).keeping_withdrawal();
            Some(wait.waking_at([Preparation::DRAINER_PATIENCE.after(since)]))
        }
        Preparation::Released(_) => Some(Decision::nothing()),
        // The next withdrawal must not be taken for this one.
        Preparation::Withdrawn if !pod.is_withdrawn => {
            let action = release::record(ActionKind::Noted, pod, Preparation::UnderWay);
            Some(
                Decision::write(MoveState::Withdrawing, vec![action], "closing the gate", Period::FOREVER)
                    .keeping_intent(),
            )
        }
        Preparation::Withdrawn | Preparation::UnderWay => None,
    }
}

pub(super) fn decide<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<Decision> {
    let request = pass.orders.request_for(pod)?;
    release::preparation(pass, pod)?;
    // The last one that serves waits until its withdrawn siblings have gone, or the outage would begin sooner.
    let is_withdrawn_first = |other: &&Pod| other.is_ready() && pass.ledger.is_ahead(other, pod);
    let quorum = Quorum::Serving(pass.replicas.pods.iter().any(is_withdrawn_first).into());
    let quorum = if pass.replicas.is_replicated { quorum } else { Quorum::NONE };
    let eviction = Eviction { patience: Period::FOREVER, ..Eviction::new(&request.policy, quorum, "") };
    Some(eviction::decide(pass, pod, eviction).by(MoveMethod::Evict))
}
