//! A pod that is a Service's only endpoint by its role, as a primary is. No replacement takes that over.

use decant_model::objects::Pod;
use decant_model::policy::Policy;
use decant_model::time::Timestamp;
use decant_rules::budget::allowance;
use decant_rules::finding::{Finding, Severity};
use decant_rules::harm::outage::{Cause, Outage};
use decant_rules::leaving::hooks;
use decant_rules::remedy::Remedy;
use decant_rules::workload::roles;

use super::decision::Decision;
use super::notes::{Note, Switchover};
use super::pass::WorkloadPass;
use super::progress::MoveState;

/// Keeps the pod in a drain of ours until its Service has followed the switchover.
pub(super) fn hold<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<Decision> {
    let policy = &pass.orders.drain_of(pod)?.policy;
    let Some(outage) = at_stake(pass, pod) else { return await_proxies(pass, pod, policy) };
    let consent = pass.consent(pod, policy);
    let has_an_operator = roles::has_an_operator(pass.view, pod);
    // The budget holds it just as well, and its operator may be listening for the eviction.
    if consent.permits.last_resort || (has_an_operator && allowance::would_refuse(pass.view, pod, policy)) {
        return None;
    }
    let finding = match has_an_operator {
        true => awaited(&outage, pod, consent.accept_a_brief_outage()),
        false => outage.without_consent(pod, &consent).at(Severity::Waiting),
    };
    let wait = Decision::wait(MoveState::Queued, finding, policy.ready_timeout).noting(note(pass, pod));
    if !consent.permits.brief_outage {
        return Some(wait);
    }
    // With consent, the Service is still given its chance to follow.
    let until = policy.room_timeout.min(policy.ready_timeout).after(awaited_since(pass, pod, policy)?);
    (until > pass.now).then(|| wait.waking_at([until]))
}

/// What to remember of a switchover that is awaited, whichever rule holds the pod meanwhile.
pub(super) fn note<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<Note> {
    let policy = &pass.orders.drain_of(pod)?.policy;
    let outage = at_stake(pass, pod)?;
    let since = awaited_since(pass, pod, policy)?;
    Some(Note::AwaitingSwitchover(Switchover { pod: pod.meta.uid.clone(), outage, since, followed_at: None }))
}

/// `None` unless the pod's Service may yet get another endpoint: from its operator or its hook, or in a sibling that has just
/// been moved.
fn awaited_since<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod, policy: &Policy) -> Option<Timestamp> {
    let may_follow = roles::has_an_operator(pass.view, pod)
        || hooks::may_switch_over(pass.view, pod)
        || pass.notes.serving_target > 0
        || !pass.consent(pod, policy).permits.brief_outage;
    pass.notes.awaited_switchover(pod).map(|earlier| earlier.since).or(may_follow.then_some(pass.now))
}

/// The old primary is out of the Service, as after a withdrawal, and proxies get the same time to notice.
fn await_proxies(pass: &WorkloadPass<'_, '_>, pod: &Pod, policy: &Policy) -> Option<Decision> {
    let awaited = pass.notes.awaited_switchover(pod).filter(|_| pod.is_ready())?;
    let followed_at = awaited.followed_at.unwrap_or(pass.now);
    let until = policy.withdraw.after(followed_at);
    let note = Note::AwaitingSwitchover(Switchover { followed_at: Some(followed_at), ..awaited.clone() });
    let wait = Decision::pause(MoveState::Queued, "its role has moved; giving proxies time to notice");
    (until > pass.now).then(|| wait.noting([note]).waking_at([until]))
}

/// The old primary loses its label before the new one serves, so a wait that has begun goes by the Service.
fn at_stake<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> Option<Outage> {
    let has_not_followed = |outage: &&Outage| {
        !outage.is_over(pass.view, |other| other.meta.uid != pod.meta.uid && pass.replicas.serves(other))
    };
    if let Some(outage) = pass.notes.awaited_switchover(pod).map(|it| &it.outage).filter(has_not_followed) {
        return pod.is_ready().then(|| outage.clone());
    }
    let service = roles::service_of(pass.view, pod)?;
    Some(Outage {
        workload: pass.replicas.object.clone(),
        cause: Cause::NoEndpoint(service.meta.name.clone()),
    })
}

fn awaited(outage: &Outage, pod: &Pod, accept: Remedy) -> Finding {
    let message = format!("{}, and its operator has not switched over", outage.why_it_needs(pod));
    let remedy = accept.note("or switch over yourself");
    Finding::new(outage.code(), Severity::Waiting, outage.workload.clone(), message, remedy)
}
