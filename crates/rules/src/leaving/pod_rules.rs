//! What a pod's owner, or the person draining, says about when it may leave: after it has finished, last, or never.

use decant_model::filters::Filters;
use decant_model::keys;
use decant_model::labels::Selector;
use decant_model::marks::Handover;
use decant_model::objects::{ObjectRef, Pod, Stored};
use decant_model::policy::{Downtime, Policy};
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp, to_the_second};

use crate::finding::{Code, Finding, Severity};
use crate::harm::consent::Consent;
use crate::harm::jobs;
use crate::remedy::{Remedy, Setting};
use crate::view::ClusterView;
use crate::workload::WorkloadPods;

const MID_WORK: &str = "it may then be evicted in the middle of its work";

/// A pod that is left to run.
#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub finding: Finding,
    pub awaited: Awaited,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Awaited {
    /// Its end, for which the person draining has asked.
    EndByFlag,
    /// Its end, for which its owner has asked or which its Job needs.
    End,
    /// The time at which its mark runs out.
    Time(Timestamp),
    /// It is marked not to be disrupted, and is a replica that never finishes.
    Consent,
}

impl Wait {
    /// Whether nothing is lost with the pod, since it is not evicted while it runs.
    pub fn is_until_it_finishes(&self) -> bool {
        matches!(self.awaited, Awaited::EndByFlag | Awaited::End)
    }
}

/// The value of [`keys::DRAIN`], and the object that carries it. The pod's own wins.
fn annotation<'a>(cluster: &'a ClusterState, pod: &'a Pod) -> Option<(ObjectRef, &'a str)> {
    if let Some(value) = pod.meta.annotations.get(keys::DRAIN) {
        return Some((pod.reference(), value));
    }
    let workload = cluster.workload_of(pod)?;
    let value = workload.meta.annotations.get(keys::DRAIN)?;
    Some((workload.reference(), value))
}

pub fn is_skipped(cluster: &ClusterState, pod: &Pod) -> bool {
    match annotation(cluster, pod) {
        Some((_, value)) => value == "skip",
        None => pod.meta.labels.is(keys::CLUSTER_API_DRAIN, "skip"),
    }
}

pub fn goes_last(cluster: &ClusterState, pod: &Pod, filters: &Filters) -> bool {
    let is_annotated = annotation(cluster, pod).is_some_and(|(_, value)| value == "last");
    is_annotated || first_match(&filters.last, pod).is_some()
}

/// Why the drain lets the pod run, if it does.
pub fn wait(view: &ClusterView<'_>, pod: &Pod, filters: &Filters, policy: &Policy) -> Option<Wait> {
    if !pod.is_active() {
        return None;
    }
    if let Some(finding) = by_selector(pod, filters) {
        return Some(Wait { finding, awaited: Awaited::EndByFlag });
    }
    if let Some(finding) = by_annotation(view.cluster, pod) {
        return Some(Wait { finding, awaited: Awaited::End });
    }
    let waits = [for_its_job(view, pod, policy), by_other_tools(view.cluster, pod, view.now)];
    let wait = waits.into_iter().flatten().next()?;
    let consent = Consent::of(view.cluster, pod, policy, &filters.accepted);
    let is_accepted = if will_finish(view.cluster, pod) {
        consent.permits.lost_work
    } else {
        consent.permits.marked_replica
    };
    (!is_accepted).then_some(wait)
}

/// Whether the drain never evicts it while it runs, so that nothing is lost with it.
pub fn is_left_to_finish(view: &ClusterView<'_>, pod: &Pod, filters: &Filters, policy: &Policy) -> bool {
    wait(view, pod, filters, policy).is_some_and(|wait| wait.is_until_it_finishes())
}

/// Whether waiting for the pod can come to an end. A replica never finishes.
pub fn will_finish(cluster: &ClusterState, pod: &Pod) -> bool {
    pod.needs.runs_to_completion || cluster.top_owner(pod).is_none_or(|owner| owner.workload_kind().is_none())
}

/// The pod among these that owns this one, as a VM's pod owns the one that holds its disk.
pub fn owner_among<'p>(pods: &[&'p Pod], pod: &Pod) -> Option<&'p Pod> {
    let owner_of = |pod: &Pod| {
        let owner = pod.meta.controller.as_ref().filter(|owner| owner.is("", "Pod"))?;
        pods.iter().copied().find(|other| other.meta.uid == owner.uid)
    };
    let owner = owner_of(pod)?;
    // Pods that own each other cannot all go last.
    let is_circular = std::iter::successors(Some(owner), |it| owner_of(it)).nth(pods.len()).is_some();
    (!is_circular).then_some(owner)
}

fn for_its_job(view: &ClusterView<'_>, pod: &Pod, policy: &Policy) -> Option<Wait> {
    let job = || WorkloadPods::object_of(view.cluster, pod);
    let risk = match (jobs::fatal_field(view, pod, policy), jobs::unread(view, pod)) {
        (Some(field), _) => format!("by its {field} {} would fail for good without it", job()),
        (None, Some(failure)) => format!("{} might fail for good without it ({failure})", job()),
        (None, None) => return None,
    };
    let message = format!("it is still running, and {risk}");
    let remedy = Remedy::advice("give it longer with --wait-timeout")
        .naming("or accept this and every outage with", Setting::Downtime(Downtime::Any));
    let finding = Finding::new(Code::PodAwaited, Severity::Warning, pod.reference(), message, remedy);
    Some(Wait { finding, awaited: Awaited::End })
}

fn first_match<'s>(selectors: &'s [Selector], pod: &Pod) -> Option<&'s Selector> {
    selectors.iter().find(|selector| selector.matches(&pod.meta.labels))
}

fn by_selector(pod: &Pod, filters: &Filters) -> Option<Finding> {
    let selector = first_match(&filters.wait_for, pod)?;
    let message = format!("it is still running, and the drain waits for pods with the labels {selector}");
    let remedy = Remedy::advice("give it longer with --wait-timeout, or end it yourself");
    Some(Finding::new(Code::PodAwaited, Severity::Warning, pod.reference(), message, remedy))
}

/// A value that cannot be read is taken for `wait`, which harms neither the pod nor what it serves.
fn by_annotation(cluster: &ClusterState, pod: &Pod) -> Option<Finding> {
    let (object, value) = annotation(cluster, pod)?;
    match value {
        "last" | "skip" => None,
        "wait" => {
            let message =
                format!("it is still running, and the annotation {} says to wait for it", keys::DRAIN);
            let remedy = Remedy::unannotate(&object, keys::DRAIN)
                .note(MID_WORK)
                .note("or give it longer with --wait-timeout");
            Some(Finding::new(Code::PodAwaited, Severity::Warning, pod.reference(), message, remedy))
        }
        _ => {
            let message =
                format!("its annotation {} is {value:?}, but must be wait, last or skip", keys::DRAIN);
            let remedy = Remedy::edit(&object).note("correct it; until then Decant treats it as wait");
            Some(Finding::new(Code::BadAnnotation, Severity::Warning, object, message, remedy))
        }
    }
}

/// The mark with which the pod asks Karpenter, cluster-autoscaler or Cluster API to leave it alone.
fn by_other_tools(cluster: &ClusterState, pod: &Pod, now: Timestamp) -> Option<Wait> {
    let object = pod.reference();
    let annotations = &pod.meta.annotations;
    let wait = |mark: String, remedy: Remedy, until: Option<Timestamp>| {
        let limit = until.map(|time| format!(" until {}", to_the_second(time))).unwrap_or_default();
        let message = format!("its {mark} asks that it be left alone{limit}");
        let (awaited, remedy) = match until {
            Some(time) => (Awaited::Time(time), remedy.note(MID_WORK)),
            None if will_finish(cluster, pod) => (Awaited::End, remedy.note(MID_WORK)),
            None => (Awaited::Consent, consent_of_its_owner(cluster, pod)),
        };
        let finding =
            Finding::new(Code::PodDoNotDisrupt, Severity::Warning, pod.reference(), message, remedy);
        Some(Wait { finding, awaited })
    };
    let annotated = |key, until| wait(format!("annotation {key}"), Remedy::unannotate(&object, key), until);

    if annotations.is(keys::DO_NOT_DISRUPT, "true") {
        return annotated(keys::DO_NOT_DISRUPT, None);
    }
    if annotations.is(keys::SAFE_TO_EVICT, "false") || annotations.is(keys::SAFE_TO_EVICT, "on-completion") {
        return annotated(keys::SAFE_TO_EVICT, None);
    }
    if pod.meta.labels.is(keys::CLUSTER_API_DRAIN, "wait-completed") {
        let removal = Remedy::kubectl_with("label", &object, &format!("{}-", keys::CLUSTER_API_DRAIN));
        return wait(format!("label {}", keys::CLUSTER_API_DRAIN), removal, None);
    }
    let protection: Period = annotations.get(keys::DO_NOT_DISRUPT)?.parse().ok()?;
    if Handover::on(pod).is_some_and(|mark| mark.owns_do_not_disrupt(pod)) {
        return None;
    }
    let until = protection.after(pod.started.unwrap_or(pod.meta.created));
    if until > now { annotated(keys::DO_NOT_DISRUPT, Some(until)) } else { None }
}

fn consent_of_its_owner(cluster: &ClusterState, pod: &Pod) -> Remedy {
    Remedy::annotate(&WorkloadPods::object_of(cluster, pod), keys::DOWNTIME, Downtime::Brief)
        .note("only if its owner agrees: every drain may then move it, and take it down briefly")
        .naming("or accept this and every outage with", Setting::Downtime(Downtime::Any))
}

/// What node autoscalers go by.
pub fn do_not_disrupt(view: &ClusterView<'_>, pod: &Pod) -> Option<Finding> {
    by_other_tools(view.cluster, pod, view.now).filter(|_| pod.is_active()).map(|wait| wait.finding)
}

/// The work that is lost if the pod is evicted now.
pub fn interruption(view: &ClusterView<'_>, pod: &Pod, policy: &Policy) -> Option<Finding> {
    do_not_disrupt(view, pod).or_else(|| jobs::interruption(view, pod, policy))
}

#[cfg(test)]
mod tests;
