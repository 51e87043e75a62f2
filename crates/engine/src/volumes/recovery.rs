//! A recovery from first write to last. Each step follows from the cluster alone, so any process can take it.

use decant_model::objects::{Claim, Kind, Pod, Volume, Workload};
use decant_model::policy::Policy;
use decant_model::state::ClusterState;
use decant_model::text::join;
use decant_model::time::{Period, Timestamp};
use decant_model::{keys, marks};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::remedy::Remedy;
use decant_rules::stranded::{Authority, Recovery, Stranded, guards, progress, recent, stranded_claims};
use decant_rules::workload::not_ready_reason;

use crate::action::{Action, ActionKind, Patch, Write};
use crate::event::{Event, Reason};
use crate::fresh_check::{FreshCheck, Precondition, Query};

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
fn told(action: Action, set: &Workload, reason: Reason, message: String) -> Action {
    Action { message: message.clone(), ..action }.with_events([Event::normal(set.key(), reason, message)])
}

fn annotate(set: &Workload, patch: Patch, reason: Reason, message: String) -> Action {
    told(
        Action::on(ActionKind::Marked, Kind::StatefulSet, &set.meta, patch.guarded(&set.meta)),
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
        Reason::RecoveryStarted,
        message,
    )
}

pub(super) fn step(
    cluster: &ClusterState,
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
                Remedy::describe(&object),
            ),
            time,
        )
    };
    if !recovery.is_readable() {
        let message = format!(
            "its annotation {} cannot be read, so it is kept and no other recovery starts",
            keys::RECOVERY
        );
        let remedy = Remedy::unannotate(&set.reference(), keys::RECOVERY)
            .note("only once every member is Ready, since another claim may then be deleted");
        return Step::Wait(
            Finding::new(Code::BadAnnotation, Severity::Blocking, set.reference(), message, remedy),
            None,
        );
    }
    let pod = progress::member(cluster, set, recovery);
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
                Reason::ClaimRecreated,
                format!("member {name} has a new claim {claim_name}"),
            ))
        }
        _ if progress::is_over(cluster, set, recovery) => write(end(cluster, set, recovery)),
        Some(_) => awaiting(
            format!(
                "member {name} {}",
                pod.map(not_ready_reason).unwrap_or_else(|| "has no pod yet".to_owned())
            ),
            None,
        ),
        // The StatefulSet's controller does not watch claims, but this write wakes it.
        None if recovery.gone.is_none() => {
            let patch = record(&Recovery { gone: Some(now), ..recovery.clone() });
            write(annotate(set, patch, Reason::ClaimGone, format!("the old claim {claim_name} is gone")))
        }
        None => {
            let waiting = pod.filter(|pod| pod.node.is_none());
            let due = waiting.map(|pod| RECREATION.after(pod.meta.created.max(recovery.gone.unwrap_or(now))));
            match waiting.filter(|_| due <= Some(now)) {
                // A Pending pod is evicted whatever its budget says, and one that has started meanwhile is not.
                Some(pod) => {
                    let eviction =
                        Action { kind: ActionKind::Deleted, ..Action::evict(pod, &Policy::default(), None) };
                    write(told(
                        eviction,
                        set,
                        Reason::PendingPodDeleted,
                        format!("deleted the Pending pod {name}, so that its claim is recreated"),
                    ))
                }
                None => awaiting(format!("claim {claim_name} has not been recreated yet"), due),
            }
        }
    }
}

fn delete(
    cluster: &ClusterState,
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
        let action = annotate(
            set,
            patch,
            Reason::RecoveryAbandoned,
            format!("claim {} is kept: {reason}", recovery.claim),
        );
        Step::Write(Box::new(Action { kind: ActionKind::GaveUp, ..action }))
    };
    let all = stranded_claims(cluster);
    let Some(stranded) = all.iter().find(|it| it.claim.meta.uid == recovery.claim_uid) else {
        return abandon("it no longer appears to be stranded");
    };
    match guards(cluster, stranded, authority, now).into_iter().next() {
        Some(guard) if COURTESY.after(recovery.started) > now => {
            Step::Wait(guard, Some(COURTESY.after(recovery.started)))
        }
        Some(guard) => abandon(&guard.message),
        None => {
            let action = Action::on(ActionKind::Deleted, Kind::Claim, &stranded.claim.meta, Write::Delete);
            let sources = authority.sources(&set.meta.namespace).into_iter().map(Query::all_of);
            let check = sources.fold(FreshCheck::default(), FreshCheck::reading);
            let action = action.checked_by(check.requiring(Precondition::Guards(authority)));
            Step::Write(Box::new(told(
                action,
                set,
                Reason::ClaimDeleted,
                format!("deleted claim {}", recovery.claim),
            )))
        }
    }
}

fn end(cluster: &ClusterState, set: &Workload, recovery: &Recovery) -> Action {
    let name = &recovery.member;
    let pod = progress::member(cluster, set, recovery);
    let mut message = match progress::next_claim(cluster, set, recovery) {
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
    let left_behind = old.filter(|volume| volume.claim_uid.as_ref() == Some(&recovery.claim_uid));
    if let Some(volume) = left_behind {
        message += &format!("; volume {} is left behind", volume.meta.name);
    }
    let action =
        annotate(set, Patch::default().unannotate(keys::RECOVERY), Reason::RecoveryFinished, message);
    Action { kind: ActionKind::Unmarked, ..action }
        .with_warnings(left_behind.map(decant_rules::stranded::left_behind))
}
