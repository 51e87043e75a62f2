//! A budget's status, exactly as Kubernetes' disruption controller computes it.

use std::collections::BTreeMap;
use std::fmt;

use decant_model::Name;
use decant_model::objects::{
    Budget, BudgetStatus, Kind, Limit, ObjectRef, Owner, Pod, Stored, Workload, head_count,
};
use decant_model::quantity::Amount;
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use foldhash::HashMap;
use itertools::Itertools;

/// How long a granted eviction counts against a budget while the pod shows no sign of going.
pub const DISRUPTION_TIMEOUT: Period = Period::seconds(120);

#[derive(Clone, Debug, PartialEq)]
pub struct Computed {
    pub status: BudgetStatus,
    /// The entries of `disruptedPods` that still count.
    pub disrupted: BTreeMap<Name, Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SyncFailure {
    /// Kubernetes fails here too.
    NoScale { pod: ObjectRef, owner: ObjectRef },
    /// Only we do: this kind has not been read.
    Unread(Kind),
}

impl fmt::Display for SyncFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoScale { pod, owner } => {
                write!(f, "{pod} belongs to {owner}, which has no scale or is gone")
            }
            Self::Unread(kind) => write!(f, "{kind} could not be read"),
        }
    }
}

/// `pods` are those that the budget selects, in any phase.
pub fn compute(
    cluster: &ClusterState,
    budget: &Budget,
    pods: &[&Pod],
    now: Timestamp,
) -> Result<Computed, SyncFailure> {
    if !cluster.knows(Kind::Pod, &budget.meta.namespace) {
        return Err(SyncFailure::Unread(Kind::Pod));
    }
    let expected_pods = match budget.limit {
        Limit::Neither => 0,
        Limit::MinAvailable(Amount::Count(_)) => head_count(pods.iter().copied()),
        Limit::MinAvailable(Amount::Percent(_)) | Limit::MaxUnavailable(_) => owners_scale(cluster, pods)?,
    };
    let disrupted: BTreeMap<_, _> = (pods.iter().filter(|pod| !pod.is_terminating()))
        .filter_map(|pod| budget.disrupted.get_key_value(&pod.meta.name))
        .filter(|(_, granted)| DISRUPTION_TIMEOUT.after(**granted) > now)
        .map(|(name, granted)| (name.clone(), *granted))
        .collect();
    let is_healthy = |pod: &&Pod| {
        let is_ready = pod.ready_since.is_some() && !pod.is_withdrawn;
        is_ready && !pod.is_terminating() && !disrupted.contains_key(&pod.meta.name)
    };
    let current_healthy = head_count(pods.iter().copied().filter(is_healthy));
    let desired_healthy = budget.limit.desired_healthy(expected_pods);
    let disruptions_allowed =
        if expected_pods > 0 { current_healthy.saturating_sub(desired_healthy).max(0) } else { 0 };
    let reason = if disruptions_allowed > 0 { BudgetStatus::SUFFICIENT } else { BudgetStatus::INSUFFICIENT };
    let status = BudgetStatus {
        expected_pods,
        current_healthy,
        desired_healthy,
        disruptions_allowed,
        reason: reason.into(),
    };
    Ok(Computed { status, disrupted })
}

fn owners_scale(cluster: &ClusterState, pods: &[&Pod]) -> Result<i32, SyncFailure> {
    let mut scales = HashMap::default();
    let mut unread = None;
    // Siblings are mostly next to each other, and one of them tells as much as all.
    for pod in pods.iter().dedup_by(|one, next| one.meta.controller == next.meta.controller) {
        let Some(owner) = &pod.meta.controller else { continue };
        match scaled_owner(cluster, &pod.meta.namespace, owner) {
            Ok(Some(workload)) => drop(scales.insert(&workload.meta.uid, workload.desired())),
            Ok(None) => {
                let owner = owner.reference(&pod.meta.namespace);
                return Err(SyncFailure::NoScale { pod: pod.reference(), owner });
            }
            // A certain failure further on says more than this doubt.
            Err(kind) => unread = Some(SyncFailure::Unread(kind)),
        }
    }
    unread.map_or_else(|| Ok(scales.into_values().fold(0, i32::saturating_add)), Err)
}

/// The workload whose replicas a pod of this owner stands for, or the kind that must be read to tell.
fn scaled_owner<'a>(
    cluster: &'a ClusterState,
    namespace: &Name,
    owner: &Owner,
) -> Result<Option<&'a Workload>, Kind> {
    let look_up = |owner: &Owner| match (cluster.owner(namespace, owner), owner.workload_kind()) {
        // Custom owners are read one by one, so an absent one says nothing.
        (None, Some(kind)) if kind == Kind::CustomOwner || !cluster.knows(kind, namespace) => Err(kind),
        (workload, _) => Ok(workload.filter(|workload| workload.replicas.is_some())),
    };
    let Some(direct) = look_up(owner)? else { return Ok(None) };
    match &direct.meta.controller {
        Some(above) if direct.kind() == Kind::ReplicaSet && above.is("apps", "Deployment") => {
            Ok(look_up(above)?.or(Some(direct)))
        }
        _ => Ok(Some(direct)),
    }
}
