//! Counts the pods that a plain eviction leaves behind: those that serve, and those worth waiting for.

use decant_model::objects::{Node, Pod, Trouble};
use decant_model::policy::Policy;
use decant_model::time::Period;
use decant_rules::budget::allowance;
use decant_rules::harm::outage::{self, Outage};
use decant_rules::leaving::route::EvictReason;
use decant_rules::leaving::withdrawal;
use decant_rules::room::{bystanders, scale_up};
use decant_rules::workload::{Quorum, Readiness};
use decant_rules::workload::{colocated, roles, settled};

use super::pass::WorkloadPass;

/// How long a pod that is not ready is taken for the replacement in some earlier drain, at the least.
const EARLIER_DRAIN: Period = Period::seconds(600);

/// A pod's siblings, as they will be once those ahead of it have gone.
pub(super) struct Siblings {
    pub serving: i32,
    /// What the pod's eviction would be, with only those.
    pub outage: Option<Outage>,
    /// Those that are down or about to be, and can be expected back.
    pub coming_back: i32,
    /// How many may be down at once, the pod included.
    pub may_be_down: i32,
    /// How long a sibling that is not ready counts as starting.
    pub patience: Period,
}

/// Which young siblings are waited for though their containers are failing.
#[derive(Clone, Copy)]
enum AwaitedFailures {
    None,
    /// If a drain's replacement fails, so will the next, whichever process evicts it.
    ReplacementsOfDrains,
    All,
}

impl Siblings {
    pub fn of<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod, policy: &Policy, reason: &EvictReason) -> Self {
        let replicas = pass.replicas;
        let is_ahead = |other: &Pod| pass.ledger.is_ahead(other, pod);
        let companions = colocated::of(pass.view.cluster, pod);
        let goes_too = |other: &Pod| {
            is_ahead(other) || companions.iter().any(|companion| companion.meta.uid == other.meta.uid)
        };
        let preempted = bystanders::about_to_be_preempted(pass.view, pod, &pass.ahead_of(pod));
        let is_preempted = |other: &Pod| preempted.iter().any(|victim| victim.meta.uid == other.meta.uid);
        let is_sibling =
            |other: &Pod| other.meta.uid != pod.meta.uid && !goes_too(other) && !is_preempted(other);
        let serving =
            replicas.count_lasting(|other| is_sibling(other) && replicas.serves_until_evicted(other));
        let outage =
            outage::of(pass.view, pod, |other| is_sibling(other) && replicas.serves_until_evicted(other));
        let permits = policy.permits();
        let guards_last_pod = outage.is_some() && !permits.lasting_outage;

        // In a rollout the last pod is kept anyway, and new pods are no drain's replacements.
        let is_unsettled = matches!(reason, EvictReason::Unsettled(_));
        let patience = if is_unsettled {
            settled::start_patience(policy)
        } else if roles::has_standbys(replicas) {
            roles::STANDBY_START.min(Period(policy.ready_timeout.0 / 2))
        } else {
            policy.ready_timeout.max(EARLIER_DRAIN)
        };
        let awaited_failures = if is_unsettled || permits.last_resort {
            AwaitedFailures::None
        } else if guards_last_pod || policy.node_returns {
            // A roll gives a blocked node back, so no cordon shows that a failing pod is its replacement.
            AwaitedFailures::All
        } else {
            AwaitedFailures::ReplacementsOfDrains
        };
        let starting = replicas
            .count(|other| !is_ahead(other) && is_starting(pass, other, pod, patience, awaited_failures));
        // Siblings that need its claim or its company can only start once it has gone.
        let holds_them_up = colocated::ties_its_siblings(pass.view.cluster, pod);
        let promised = if permits.last_resort { 0 } else { promised_a_node(pass) };
        let down = short_of_target(pass).max(starting + replicas.missing()).saturating_add(promised);
        let down = if holds_them_up { 0 } else { down };

        let budget = allowance::governing(pass.view, pod, policy);
        let tolerance = budget.map_or(1, |budget| pass.view.budget(budget).tolerance().max(1));
        Self {
            serving,
            outage,
            coming_back: down.saturating_add(replicas.count(is_ahead)),
            // However much a budget allows, the last pod waits for those on their way.
            may_be_down: if guards_last_pod { 1 } else { tolerance },
            patience,
        }
    }

    /// How many must still serve at the fresh read. With 4 serving, 1 coming back and 3 allowed down, the pod
    /// itself takes the second place, so one more may fail and the quorum is 3.
    pub fn quorum(&self, policy: &Policy) -> Quorum {
        let may_fail_meanwhile = self.may_be_down - self.coming_back - 1;
        let keeps_one = self.serving > 0 && !policy.permits().lasting_outage;
        Quorum::Serving((self.serving - may_fail_meanwhile).max(keeps_one.into()))
    }
}

/// Whether a sibling that does not serve is worth waiting for before `leaving` is evicted.
fn is_starting(
    pass: &WorkloadPass<'_, '_>,
    sibling: &Pod,
    leaving: &Pod,
    patience: Period,
    awaited_failures: AwaitedFailures,
) -> bool {
    let replicas = pass.replicas;
    let is_young = sibling.is_active() && patience.after(sibling.meta.created) > pass.now;
    if replicas.serves_until_evicted(sibling) {
        return false;
    }
    match replicas.readiness(sibling) {
        Readiness::Serving => false,
        Readiness::WithinMinReadySeconds => true,
        Readiness::Withdrawn => withdrawal::may_rejoin(pass.view, sibling),
        Readiness::NotInService(_) => {
            let may_be_rejoining = pass.view.is_on_leaving_node(sibling);
            // If the Service does not list the leaving pod either, it may never list any.
            let lists_pods = replicas.serves(leaving) || leaving.is_withdrawn;
            (is_young || may_be_rejoining) && lists_pods
        }
        Readiness::NotReady if !is_young => false,
        Readiness::NotReady => match (sibling.trouble.as_deref(), awaited_failures) {
            (None, _) => true,
            (Some(Trouble::Unschedulable(_)), _) => false,
            (Some(Trouble::Failing(_)), AwaitedFailures::None) => false,
            (Some(Trouble::Failing(_)), AwaitedFailures::ReplacementsOfDrains) => {
                is_from_a_drain(pass, sibling)
            }
            (Some(Trouble::Failing(_)), AwaitedFailures::All) => true,
        },
    }
}

/// Whether the pod was created after Decant cordoned a node that is still cordoned.
fn is_from_a_drain(pass: &WorkloadPass<'_, '_>, pod: &Pod) -> bool {
    let mut cordons = pass.view.cluster.all::<Node>().filter_map(Node::our_cordon_since);
    // A creation time has no fraction of a second.
    cordons.any(|since| since.as_second() <= pod.meta.created.as_second())
}

/// The Pending siblings for which an autoscaler is adding a node.
fn promised_a_node(pass: &WorkloadPass<'_, '_>) -> i32 {
    let is_waiting = |pod: &Pod| pod.is_active() && pod.is_unschedulable();
    pass.replicas.count(|pod| is_waiting(pod) && scale_up::is_under_way(pass.view, pod) == Some(true))
}

/// What our own evictions have cost is waited for however it fares, unless it has no node to start on.
fn short_of_target(pass: &WorkloadPass<'_, '_>) -> i32 {
    let replicas = pass.replicas;
    let target = pass.notes.serving_target.min(replicas.desired().unwrap_or(i32::MAX));
    let serving = replicas.count(|pod| replicas.serves_until_evicted(pod));
    let unplaced = replicas.count(|pod| pod.is_active() && pod.is_unschedulable());
    (target - serving - unplaced).max(0)
}
