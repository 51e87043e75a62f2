//! How far a recovery has come.

use decant_model::Name;
use decant_model::objects::{Claim, Pod, Workload};
use decant_model::state::ClusterState;

use super::claims::{Stranded, stranded_claims};
use super::records::Recovery;

pub fn member<'a>(cluster: &'a ClusterState, set: &Workload, recovery: &Recovery) -> Option<&'a Pod> {
    cluster.get::<Pod>(&set.meta.namespace, &recovery.member).filter(|pod| pod.is_active())
}

/// Whether nothing is left to wait for.
pub fn is_over(cluster: &ClusterState, set: &Workload, recovery: &Recovery) -> bool {
    let position = set.position_of(&recovery.member);
    let is_wanted = position.is_some_and(|it| (0..set.desired()).contains(&it));
    let claim = cluster.get::<Claim>(&set.meta.namespace, &recovery.claim);
    let is_replaced = claim.is_some_and(|it| it.meta.uid != recovery.claim_uid);
    // The StatefulSet's controller will get to this member only after that one, and then needs no help.
    let is_lower = |it: &Stranded<'_>| {
        it.stateful_set(cluster).is_some_and(|it| it.meta.uid == set.meta.uid)
            && set.position_of(&it.pod.meta.name) < position
    };
    let must_yield = || {
        set.is_ordered
            && claim.is_none()
            && member(cluster, set, recovery).is_none()
            && stranded_claims(cluster).iter().any(is_lower)
    };
    let is_ready = member(cluster, set, recovery).is_some_and(Pod::is_ready);
    !is_wanted || is_ready || must_yield() || is_replaced && next_claim(cluster, set, recovery).is_some()
}

/// Another stranded claim of the same member, which it cannot start with either.
pub fn next_claim(cluster: &ClusterState, set: &Workload, recovery: &Recovery) -> Option<Name> {
    let is_next = |it: &Stranded<'_>| {
        (&it.pod.meta.namespace, &it.pod.meta.name) == (&set.meta.namespace, &recovery.member)
            && it.claim.meta.uid != recovery.claim_uid
    };
    stranded_claims(cluster).into_iter().find(is_next).map(|it| it.claim.meta.name.clone())
}
