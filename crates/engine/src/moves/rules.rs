//! What becomes of one pod in one step. The first rule that does not abstain decides.

use decant_model::marks::Requested;
use decant_model::objects::Pod;

use super::decision::Decision;
use super::orders::MoveRequest;
use super::pass::WorkloadPass;
use super::progress::MoveState;
use super::{
    exit, handover, hooks, last_resort, out_of_time, preparation, queued, scale, start, switchover, tidy,
};

enum Rule {
    /// Its decision stands.
    Final(for<'a> fn(&WorkloadPass<'_, 'a>, &'a Pod) -> Option<Decision>),
    /// If its decision would leave the pod on its node, `--downtime any` evicts the pod instead.
    Step(for<'a> fn(&WorkloadPass<'_, 'a>, &'a Pod) -> Option<Decision>),
    /// The same, for a reason why a pod that is asked for may not take its usual route. No replacement starts either.
    Wait(for<'a> fn(&WorkloadPass<'_, 'a>, &MoveRequest<'a>) -> Option<Decision>),
}

const RULES: &[Rule] = &[
    // The pod is going, or about to.
    Rule::Final(exit::while_terminating),
    Rule::Final(exit::once_evicted),
    Rule::Final(tidy::foreign_intent),
    Rule::Final(preparation::once_released),
    // It can wait no longer.
    Rule::Final(out_of_time),
    Rule::Final(hooks::see_through),
    Rule::Final(last_resort::once_taken),
    // Its move is under way, or over.
    Rule::Final(scale::evict_next),
    Rule::Step(handover::decide),
    Rule::Final(handover::evict_misplaced),
    Rule::Final(tidy::old_marks),
    // It is asked for, and has yet to move.
    Rule::Step(goes_last),
    Rule::Step(hooks::before_the_budget),
    Rule::Final(preparation::decide),
    Rule::Step(switchover::hold),
    Rule::Wait(queued::came_back),
    Rule::Wait(queued::is_a_replacement),
    Rule::Wait(queued::surge_is_unreadable),
    Rule::Wait(queued::sibling_failed),
    Rule::Wait(queued::retry_is_pending),
    Rule::Wait(queued::surge_is_under_way),
    Rule::Wait(queued::method_was_refused),
    Rule::Step(start::by_route),
];

pub(super) fn decide<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Decision {
    let request = pass.orders.request_for(pod);
    let or_last_resort = |decision| last_resort::unless_left_behind(pass, pod, decision);
    let decision = RULES.iter().find_map(|rule| match rule {
        Rule::Final(rule) => rule(pass, pod),
        Rule::Step(rule) => rule(pass, pod).map(or_last_resort),
        Rule::Wait(rule) => Some(or_last_resort(rule(pass, request?)?.noting(switchover::note(pass, pod)))),
    });
    decision
        .unwrap_or_else(Decision::nothing)
        .waking_at(Requested::on(pod).map(|requested| requested.forgotten_at()))
        .waking_at(out_of_time::leave_at(pass, pod))
}

fn out_of_time<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<Decision> {
    out_of_time::evict(pass, pod, |request| only_its_replacement(pass, request))
}

fn goes_last<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<Decision> {
    let request = pass.orders.request_for(pod).filter(|request| request.goes_last)?;
    let wait = || Decision::pause(MoveState::Queued, "it goes once the node's other pods have ended");
    // A deadline may leave it no time for a replacement once its turn has come.
    let start = request.deadline.and_then(|_| only_its_replacement(pass, request));
    Some(start.unwrap_or_else(wait).noting(switchover::note(pass, pod)))
}

/// The write that starts the pod's replacement, unless there is a reason to wait.
fn only_its_replacement<'a>(pass: &WorkloadPass<'_, 'a>, request: &MoveRequest<'a>) -> Option<Decision> {
    let waits = |rule: &Rule| matches!(rule, Rule::Wait(rule) if rule(pass, request).is_some());
    if RULES.iter().any(waits) { None } else { start::replacement(pass, request) }
}
