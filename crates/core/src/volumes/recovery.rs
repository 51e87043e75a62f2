//! A recovery from first write to last. Each step follows from the cluster alone, so any process can take it.

use super::marks::{Recovery, recent};
use super::{Authority, Stranded, guards, stranded};
use crate::action::{Action, Deed, Patch, Recheck, Write};
use crate::cluster::Cluster;
use crate::finding::{Code, Finding, Severity};
use crate::model::{Claim, Kind, Pod, Stored, Volume, Workload};
use crate::notice::Notice;
use crate::policy::Policy;
use crate::text::join;
use crate::time::{Period, Timestamp};
use crate::{Name, keys, marks};

/// How long the StatefulSet's controller gets to recreate the claim for the pod that it has.
const RECREATION: Period = Period::seconds(5);
/// How long a recovery that our guards hold back is left to whoever began it with other authority.
const COURTESY: Period = Period::seconds(30);

pub(super) enum Step {
    Write(Box<Action>),
    /// What is awaited, and when to look again.
    Wait(Finding, Option<Timestamp>),
}

/// Each step is told on the StatefulSet, which outlasts the claim and the pod.
fn told(action: Action, set: &Workload, reason: &str, message: String) -> Action {
    Action { message: message.clone(), ..action }.telling([Notice::normal(set.key(), reason, message)])
}

fn annotate(set: &Workload, patch: Patch, reason: &str, message: String) -> Action {
    told(
        Action::on(Deed::Marked, Kind::StatefulSet, &set.meta, patch.guarded(&set.meta)),
        set,
        reason,
        message,
    )
}

fn record(recovery: &Recovery) -> Patch {
    Patch::default().annotate(keys::RECOVERY, marks::encode(recovery))
}

/// The guarded write lets only one recovery at a time begin in a StatefulSet.
pub(super) fn begin(stranded: &Stranded<'_>, set: &Workload, now: Timestamp) -> Action {
    let (claim, member) = (&stranded.claim.meta, &stranded.pod.meta.name);
    let recovery = Recovery {
        member: member.clone(),
        claim: claim.name.clone(),
        claim_uid: claim.uid.clone(),
        volume: stranded.claim.volume.clone(),
        started: now,
        ..Recovery::default()
    };
    let mut members = recent(&set.meta, now);
    members.insert(member.clone(), now);
    let message =
        format!("replacing claim {} of member {member}, which abandons {}", claim.name, stranded.loss());
    annotate(
        set,
        record(&recovery).annotate(keys::RECOVERED, marks::encode(&members)),
        "RecoveryStarted",
        message,
    )
}

fn member<'a>(cluster: &'a Cluster, set: &Workload, recovery: &Recovery) -> Option<&'a Pod> {
    cluster.get::<Pod>(&set.meta.namespace, &recovery.member).filter(|pod| pod.is_active())
}

/// Whether nothing is left to wait for.
pub(super) fn is_over(cluster: &Cluster, set: &Workload, recovery: &Recovery) -> bool {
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
            && stranded(cluster).iter().any(is_lower)
    };
    let is_ready = member(cluster, set, recovery).is_some_and(Pod::is_ready);
    !is_wanted || is_ready || must_yield() || is_replaced && next_claim(cluster, set, recovery).is_some()
}

/// Another stranded claim of the same member, which it cannot start with either.
fn next_claim(cluster: &Cluster, set: &Workload, recovery: &Recovery) -> Option<Name> {
    let is_next = |it: &Stranded<'_>| {
        (&it.pod.meta.namespace, &it.pod.meta.name) == (&set.meta.namespace, &recovery.member)
            && it.claim.meta.uid != recovery.claim_uid
    };
    stranded(cluster).into_iter().find(is_next).map(|it| it.claim.meta.name.clone())
}

pub(super) fn step(
    cluster: &Cluster,
    set: &Workload,
    recovery: &Recovery,
    authority: Authority,
    now: Timestamp,
) -> Step {
    let Recovery { member: name, claim: claim_name, .. } = recovery;
    let write = |action| Step::Write(Box::new(action));
    let awaiting = |message: String, time| {
        let object = set.reference();
        Step::Wait(
            Finding::new(
                Code::RecoveryInProgress,
                Severity::Waiting,
                object.clone(),
                message,
                object.kubectl("describe"),
            ),
            time,
        )
    };
    let pod = member(cluster, set, recovery);
    match cluster.get::<Claim>(&set.meta.namespace, claim_name) {
        Some(old) if old.meta.uid == recovery.claim_uid && old.meta.deleted.is_none() => {
            delete(cluster, set, recovery, authority, now)
        }
        Some(old) if old.meta.uid == recovery.claim_uid => awaiting(
            format!("claim {claim_name} is held by its finalizers: {}", join(&old.finalizers, ", ")),
            None,
        ),
        Some(_) if !recovery.recreated => {
            let patch = record(&Recovery { recreated: true, ..recovery.clone() });
            write(annotate(
                set,
                patch,
                "ClaimRecreated",
                format!("member {name} has a new claim {claim_name}"),
            ))
        }
        _ if is_over(cluster, set, recovery) => write(end(cluster, set, recovery)),
        Some(_) => awaiting(
            format!("member {name} {}", pod.map_or("has no pod yet".to_owned(), crate::family::plight)),
            None,
        ),
        // The StatefulSet's controller does not watch claims, but this write wakes it.
        None if recovery.gone.is_none() => {
            let patch = record(&Recovery { gone: Some(now), ..recovery.clone() });
            write(annotate(set, patch, "ClaimGone", format!("the old claim {claim_name} is gone")))
        }
        None => {
            let waiting = pod.filter(|pod| pod.node.is_none());
            let due = waiting.map(|pod| RECREATION.after(pod.meta.created.max(recovery.gone.unwrap_or(now))));
            match waiting.filter(|_| due <= Some(now)) {
                // A Pending pod is evicted whatever its budget says, and one that has started meanwhile is not.
                Some(pod) => {
                    let eviction =
                        Action { deed: Deed::Deleted, ..Action::evict(pod, &Policy::default(), "") };
                    write(told(
                        eviction,
                        set,
                        "PendingPodDeleted",
                        format!("deleted the Pending pod {name}, so that its claim is recreated"),
                    ))
                }
                None => awaiting(format!("claim {claim_name} has not been recreated yet"), due),
            }
        }
    }
}

fn delete(
    cluster: &Cluster,
    set: &Workload,
    recovery: &Recovery,
    authority: Authority,
    now: Timestamp,
) -> Step {
    let abandon = |reason: &str| {
        let mut members = recent(&set.meta, now);
        members.remove(&recovery.member);
        let patch = Patch::default()
            .unannotate(keys::RECOVERY)
            .annotate(keys::RECOVERED, (!members.is_empty()).then(|| marks::encode(&members)));
        let action =
            annotate(set, patch, "RecoveryAbandoned", format!("claim {} is kept: {reason}", recovery.claim));
        Step::Write(Box::new(Action { deed: Deed::GaveUp, ..action }))
    };
    let all = stranded(cluster);
    let Some(stranded) = all.iter().find(|it| it.claim.meta.uid == recovery.claim_uid) else {
        return abandon("it is no longer seen to be stranded");
    };
    match guards(cluster, stranded, authority, now).into_iter().next() {
        Some(guard) if COURTESY.after(recovery.started) > now => {
            Step::Wait(guard, Some(COURTESY.after(recovery.started)))
        }
        Some(guard) => abandon(&guard.message),
        None => {
            let action = Action::on(Deed::Deleted, Kind::Claim, &stranded.claim.meta, Write::Delete);
            let action = Action { recheck: Some(Recheck::Guards(authority)), ..action };
            Step::Write(Box::new(told(
                action,
                set,
                "ClaimDeleted",
                format!("deleted claim {}", recovery.claim),
            )))
        }
    }
}

fn end(cluster: &Cluster, set: &Workload, recovery: &Recovery) -> Action {
    let name = &recovery.member;
    let pod = member(cluster, set, recovery);
    let mut message = match next_claim(cluster, set, recovery) {
        Some(next) => format!(
            "claim {} is replaced, but member {name} also waits for the stranded claim {next}",
            recovery.claim
        ),
        None if pod.is_some_and(Pod::is_ready) => format!("member {name} is Ready"),
        None => format!("member {name} is no longer wanted, or waits for a lower member"),
    };
    let kept: Vec<_> =
        pod.iter().flat_map(|pod| &pod.claims).filter(|claim| **claim != recovery.claim).collect();
    if !kept.is_empty() {
        message += &format!("; it keeps {}", join(kept, " and "));
    }
    let old = recovery.volume.as_ref().and_then(|name| cluster.get::<Volume>("", name));
    let left_behind =
        old.filter(|volume| volume.claim_uid.as_ref() == Some(&recovery.claim_uid)).map(|volume| {
            let cause = if volume.is_retained {
                "its reclaim policy is Retain"
            } else {
                "its deleter has not removed it"
            };
            let remedy =
                format!("{}  # once its disk is gone for good", volume.reference().kubectl("delete"));
            message += &format!("; volume {} is left behind", volume.meta.name);
            Finding::new(
                Code::VolumeLeftBehind,
                Severity::Info,
                volume.reference(),
                format!("it is left behind, since {cause}"),
                remedy,
            )
        });
    let action = annotate(set, Patch::default().unannotate(keys::RECOVERY), "RecoveryFinished", message);
    Action { deed: Deed::Unmarked, ..action }.warning_of(left_behind)
}
