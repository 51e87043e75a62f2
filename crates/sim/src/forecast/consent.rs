//! A play presumes consent to brief outages. This tells which of them the real upgrade would refuse.

use decant_engine::drain::DrainOptions;
use decant_model::objects::Pod;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::harm::consent::Consent;
use decant_rules::harm::refusal;
use decant_rules::view::ClusterView;

use super::history::History;

/// `view` is the cluster before the upgrade, and `given` has only the consent that the user has given.
pub(super) fn refusal(view: &ClusterView<'_>, history: &History, given: &DrainOptions) -> Option<Finding> {
    let sample = view.cluster.get::<Pod>(&history.sample.meta.namespace, &history.sample.meta.name)?;
    let consent = Consent::of(view.cluster, sample, &given.policy, &given.filters.accepted);
    let is_accepted = consent.permits.brief_outage || given.deadline.is_some();
    // `--force` is the consent for a pod that nothing recreates.
    if !history.goes_down() || is_accepted || !view.workload_pods(sample).is_replicated {
        return None;
    }
    let replicas = view.workload_pods(sample);
    let mut known =
        replicas.pods.iter().flat_map(|pod| refusal::of(view, pod, &given.filters, &given.policy));
    if let Some(certain) = known.find(|finding| finding.code.is_an_outage()) {
        return Some(certain);
    }
    let is_the_cause =
        |it: &&Finding| it.code.is_an_outage() || matches!(it.code, Code::PodStays | Code::Preemption);
    let cause = history.findings.iter().find(is_the_cause)?;
    let (code, length) = match cause.code {
        Code::PodStays => (Code::LastReadyPod, "until its node is back".to_owned()),
        Code::Preemption => (Code::LastReadyPod, refusal::length(view, sample)),
        code => (code, refusal::length(view, sample)),
    };
    let message = format!("down {length}: {}", cause.message);
    Some(Finding::new(
        code,
        Severity::Blocking,
        history.object.clone(),
        message,
        consent.accept_a_brief_outage(),
    ))
}
