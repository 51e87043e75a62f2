//! What the gate waits for in a pod that no replacement can precede: its hooks, and a member's withdrawal.

use decant_model::marks::{HookRun, HookStage, Preparation, Requested};
use decant_model::objects::{Kind, Pod};
use decant_rules::budget::allowance::{self, Extra};
use decant_rules::leaving::hooks::Hooks;
use decant_rules::leaving::method;
use decant_rules::leaving::withdrawal::{self, Obstacle, Withdrawal};
use decant_rules::view::ClusterView;
use decant_rules::workload::leaders;

use super::consent::SurgeOptions;

/// `None` lets the eviction through.
pub(super) fn awaited<'a>(view: &ClusterView<'a>, options: &SurgeOptions, pod: &'a Pod) -> Option<String> {
    let is_held = match Requested::on(pod).map(|requested| requested.preparation) {
        None => awaited_hooks(view, options, pod).is_some() || gains_from_withdrawal(view, options, pod),
        // It was asked for as a handover, which has not come about.
        Some(None) => false,
        Some(Some(Preparation::UnderWay)) => true,
        Some(Some(Preparation::Withdrawn)) => !pod.is_withdrawn,
        Some(Some(Preparation::Released(_))) => false,
    };
    if !is_held || awaits_a_surge(view, options, pod) {
        return None;
    }
    let closed_budget = || {
        let finding = allowance::blocker(view, pod, &options.policy, Extra::None)?;
        Some(format!("{}: {}", finding.object, finding.message))
    };
    let own_hooks = awaited_hooks(view, options, pod);
    let run = HookRun::on(pod);
    let reason = if run.is_some() { own_hooks.or_else(closed_budget) } else { closed_budget().or(own_hooks) };
    let has_led = run.is_some_and(|run| run.role.is_some());
    let last_step = if has_led && leaders::is_leader(view, pod) {
        "its hook has succeeded, and it is still the leader"
    } else {
        "it is being taken out of its Services"
    };
    Some(reason.unwrap_or_else(|| last_step.to_owned()))
}

/// The request with which the pod's preparation begins again, if the last one no longer holds.
pub(super) fn renewed<'a>(view: &ClusterView<'a>, options: &SurgeOptions, pod: &'a Pod) -> Option<Requested> {
    let earlier = Requested::on(pod)?;
    let open_since = match earlier.preparation? {
        Preparation::Released(since) => since.min(earlier.deadline),
        Preparation::UnderWay | Preparation::Withdrawn => earlier.deadline,
    };
    let again = Requested { preparation: Some(Preparation::UnderWay), ..earlier.clone() };
    let awaits_hooks = awaited_hooks(view, options, pod).is_some();

    // That drain was interrupted, and this is the next. It could also be one that asks seldom, which must get through.
    let was_abandoned = Preparation::DRAINER_PATIENCE.after(open_since) <= view.now && !earlier.is_second;
    if was_abandoned
        && view.is_on_leaving_node(pod)
        && (awaits_hooks || gains_from_withdrawal(view, options, pod))
    {
        let deadline = options.policy.ready_timeout.after(view.now);
        return Some(Requested { deadline, is_for_a_drain: true, is_second: true, ..again });
    }

    // As when the pod has come to lead since.
    let has_lost_its_success =
        awaits_hooks && HookRun::on(pod).is_some_and(|run| run.stage == HookStage::Succeeded);
    (has_lost_its_success && earlier != again && earlier.deadline > view.now).then_some(again)
}

/// `None` if the pod has none, they have succeeded, or the operator may not run them.
pub(super) fn awaited_hooks<'a>(
    view: &ClusterView<'a>,
    options: &SurgeOptions,
    pod: &'a Pod,
) -> Option<String> {
    let hooks = Hooks::due(view.cluster, pod).ok()?.filter(|_| options.filters.hooks)?;
    match HookRun::on(pod) {
        _ if hooks.success(view, pod).is_some() => None,
        Some(run) if run.stage == HookStage::Forbidden => None,
        Some(run) if !run.failure.is_empty() => Some(run.failure),
        _ => Some("its hooks have yet to succeed".to_owned()),
    }
}

fn gains_from_withdrawal<'a>(view: &ClusterView<'a>, options: &SurgeOptions, pod: &'a Pod) -> bool {
    if !view.cluster.workload_of(pod).is_some_and(|set| set.kind() == Kind::StatefulSet && set.desired() > 1)
    {
        return false;
    }
    match withdrawal::choose(view, pod, &options.policy, |_| false) {
        Withdrawal::For(_) => true,
        // By the time that its budget opens, a sibling is back.
        Withdrawal::RuledOut(_, Obstacle::LastEndpoint) => {
            allowance::would_refuse(view, pod, &options.policy)
        }
        Withdrawal::RuledOut(..) | Withdrawal::Needless => false,
    }
}

/// Its budget holds it, and a scale surge is to open that first.
pub(super) fn awaits_a_surge<'a>(view: &ClusterView<'a>, options: &SurgeOptions, pod: &'a Pod) -> bool {
    method::is_scale(view, pod) && allowance::would_refuse(view, pod, &options.policy)
}
