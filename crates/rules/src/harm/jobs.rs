//! Whether a Job survives the loss of a pod. Unless its `podFailurePolicy` says otherwise, that counts as a failure.

use decant_model::keys;
use decant_model::objects::{Job, Kind, Phase, Pod, PodFailure};
use decant_model::policy::Policy;
use decant_model::quantity::tally;
use decant_model::state::Scope;
use decant_model::text::shell_word;

use crate::finding::{Code, Finding, Severity};
use crate::leaving::hooks::Hooks;
use crate::remedy::Remedy;
use crate::view::ClusterView;

/// The pod's Job, where that can be read and has not ended.
pub fn of<'a>(view: &ClusterView<'a>, pod: &Pod) -> Option<&'a Job> {
    pod.meta.controller.as_ref().filter(|owner| owner.is_job() && pod.is_active())?;
    view.need(Kind::Job, Scope::namespace(&pod.meta.namespace));
    view.cluster.job_of(pod).filter(|job| job.is_running && job.meta.deleted.is_none())
}

/// Why the Job of this running pod could not be read. It might then fail for good.
pub fn unread<'a>(view: &ClusterView<'a>, pod: &Pod) -> Option<&'a str> {
    pod.meta.controller.as_ref().filter(|owner| owner.is_job() && pod.is_active())?;
    view.cluster.coverage.failure(Kind::Job, &Scope::namespace(&pod.meta.namespace))
}

/// The field by which the pod's Job would fail for good if the pod were taken now.
pub fn fatal_field(view: &ClusterView<'_>, pod: &Pod, policy: &Policy) -> Option<&'static str> {
    let job = of(view, pod)?;
    match if policy.disable_eviction { job.on_deletion } else { job.on_eviction } {
        PodFailure::Ignored => return None,
        PodFailure::Fatal => return Some("spec.podFailurePolicy"),
        PodFailure::Counted => {}
    }
    let of_its_index = pod.meta.annotations.get(keys::INDEX_FAILURES).and_then(|it| it.parse().ok());
    if job.backoff_limit_per_index.is_some_and(|limit| of_its_index.unwrap_or(0) >= limit) {
        return Some("spec.backoffLimitPerIndex");
    }
    // Another drain may be about to take those on any leaving node.
    let goes_too = |other: &Pod| {
        let is_leaving = other.node == pod.node || view.is_on_leaving_node(other);
        other.phase != Phase::Finished && (other.is_terminating() || is_leaving)
    };
    let pods = view.cluster.pods_owned_by(&job.meta.namespace, &job.meta.uid);
    let going = tally(pods.into_iter().filter(|other| goes_too(other)));
    (job.failed.saturating_add(going) > job.backoff_limit?).then_some("spec.backoffLimit")
}

/// The warning with which a Job's running pod is evicted.
pub fn interruption(view: &ClusterView<'_>, pod: &Pod, policy: &Policy) -> Option<Finding> {
    let owner = pod.meta.controller.as_ref().filter(|owner| owner.is_job())?;
    if !pod.is_active() || pod.phase != Phase::Running {
        return None;
    }
    let is_known = view.cluster.job_of(pod).is_some_and(|job| job.backoff_limit.is_some());
    let checkpoints =
        || Hooks::of(view.cluster, pod).ok().flatten().is_some_and(|it| it.before_eviction.is_some());
    let message = match fatal_field(view, pod, policy) {
        Some(field) => format!("one of its running pods is evicted, and by its {field} it then fails for good"),
        None if is_known && checkpoints() => {
            "one of its running pods is evicted, and loses what its hook has not saved".to_owned()
        }
        None if is_known => "one of its running pods is evicted, and its work so far is lost".to_owned(),
        None => "one of its running pods is evicted; it could not be read, so whether it fails for good is unknown"
            .to_owned(),
    };
    let selector = format!("batch.kubernetes.io/job-name={}", owner.name);
    let remedy = Remedy::advice(format!(
        "to let it finish, use --wait-for {}, or annotate its pods {}=wait",
        shell_word(&selector),
        keys::DRAIN
    ));
    let job = owner.reference(&pod.meta.namespace);
    Some(Finding::new(Code::JobInterrupted, Severity::Warning, job, message, remedy))
}
