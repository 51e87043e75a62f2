//! What the gate waits for in a pod that no replacement can precede: its hooks, and a member's withdrawal.

use decant_model::marks::{HookRun, HookStage, Preparation, Requested};
use decant_model::objects::{Kind, Pod};
use decant_rules::budget::allowance::{self, Extra};
use decant_rules::leaving::hooks::Hooks;
use decant_rules::leaving::method;
use decant_rules::leaving::withdrawal::{self, Obstacle, Withdrawal};
use decant_rules::view::ClusterView;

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
    let reason = if HookRun::on(pod).is_some() {
        own_hooks.or_else(closed_budget)
    } else {
        closed_budget().or(own_hooks)
    };
    Some(reason.unwrap_or_else(|| "it is being taken out of its Services".to_owned()))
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
