//! A NodeDrain's spec as the lifecycle's settings. The operator's flags fill in what it leaves unsaid.

use decant_model::filters::Filters;
use decant_model::marks::Declarer;
use decant_model::objects::{DrainSpec, NodeDrain, ReturnWhen};
use decant_model::parallel::Parallel;
use decant_model::policy::Policy;
use decant_model::time::Period;
use decant_rules::maintenance::ahead::FreeMoves;
use decant_rules::maintenance::going_down::Rule;

use super::of_policy;
use crate::command::Purpose;
use crate::drain::DrainOptions;
use crate::lifecycle::{Maintenance, NODE_TIMEOUT, Order, Pacing, Settings, WhenBlocked, Work};

pub(super) fn parallel(spec: &DrainSpec) -> Parallel {
    spec.max_parallel.unwrap_or(Parallel::ONE)
}

pub(super) fn settings(
    drain: &NodeDrain,
    spec: &DrainSpec,
    defaults: &DrainOptions,
    waived: &[Rule],
) -> Settings {
    let slots = parallel(spec).of(drain.status.nodes.len() + drain.status.left_out.len());
    let is_a_policys = of_policy::reboots_nodes(drain);
    let checks = spec.checks.clone().filter(|checks| !checks.is_empty());
    let order = match spec.node_names {
        _ if is_a_policys => Order::Free,
        _ if slots == 1 => Order::Fixed,
        Some(_) => Order::Given,
        None => Order::Free,
    };
    let maintenance = |when| Maintenance {
        declarer: Declarer::NodeDrain(drain.meta.name.clone()),
        work: if is_a_policys { Work::Reboot } else { Work::OnCondition },
        reboots: is_a_policys || when == ReturnWhen::Rebooted,
        check: checks.clone().map(Purpose::Query),
        before: None,
        order,
        free_moves: if checks.is_some() { FreeMoves::Handovers } else { FreeMoves::HandoversAndMembers },
        node_timeout: spec.node_timeout.unwrap_or(NODE_TIMEOUT),
        // Its status lists the nodes from the start, and whatever maintains them goes by that list.
        are_nodes_named: !is_a_policys,
        is_alone: false,
        waived: waived.to_vec(),
    };
    Settings {
        drain: DrainOptions { parallel: slots, ..options(spec, defaults) },
        pacing: Pacing {
            is_auto: parallel(spec) == Parallel::Auto,
            ahead: spec.ahead,
            soak: spec.soak.unwrap_or_default(),
        },
        by: spec.by.clone().filter(|_| spec.deadline.is_none()),
        maintenance: spec.return_when.map(maintenance),
        when_blocked: WhenBlocked::KeepTrying,
    }
}

pub fn options(spec: &DrainSpec, defaults: &DrainOptions) -> DrainOptions {
    let DrainOptions { policy, filters, .. } = defaults;
    DrainOptions {
        policy: Policy {
            downtime: spec.downtime.unwrap_or(policy.downtime),
            until: spec.until.unwrap_or(policy.until),
            allow_zero_budgets: spec.allow_zero_budgets.unwrap_or(policy.allow_zero_budgets),
            settle: spec.settle.unwrap_or(policy.settle),
            withdraw: spec.withdraw.unwrap_or(policy.withdraw),
            ready_timeout: spec.ready_timeout.filter(|it| *it > Period::ZERO).unwrap_or(policy.ready_timeout),
            room_timeout: spec.room_timeout.unwrap_or(policy.room_timeout),
            grace_period: spec.grace_period_seconds.or(policy.grace_period),
            disable_eviction: spec.disable_eviction.unwrap_or(policy.disable_eviction),
            node_returns: spec.return_when.is_some(),
        },
        filters: Filters {
            pod_selector: spec.pod_selector.as_ref().unwrap_or(&filters.pod_selector).clone(),
            force: spec.force.unwrap_or(filters.force),
            delete_emptydir_data: spec.delete_empty_dir_data.unwrap_or(filters.delete_emptydir_data),
            hooks: spec.hooks.unwrap_or(filters.hooks),
            skip_wait_for_delete: spec
                .skip_wait_for_delete_timeout
                .or(filters.skip_wait_for_delete)
                .filter(|it| *it > Period::ZERO),
            wait_for: spec.wait_for.as_ref().unwrap_or(&filters.wait_for).clone(),
            last: spec.last.as_ref().unwrap_or(&filters.last).clone(),
            accepted: Default::default(),
        },
        max_extra_pods: spec.max_extra_pods.unwrap_or(i32::MAX).min(defaults.max_extra_pods),
        exclude_from_load_balancers: spec.exclude_from_load_balancers.unwrap_or(false),
        load_balancer_delay: spec.load_balancer_delay.unwrap_or_default(),
        deadline: spec.deadline,
        on_deadline: spec.on_deadline.unwrap_or_default(),
        wait_timeout: spec.wait_timeout.filter(|it| *it > Period::ZERO).or(defaults.wait_timeout),
        ..defaults.clone()
    }
}
