//! What is known of an upgrade without playing it: what is lost with each pod, and what a roll would refuse.

use decant_model::Name;
use decant_model::objects::{ObjectRef, Pod, Stored};
use decant_rules::comeback::parking;
use decant_rules::finding::advice;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::harm::losses;
use decant_rules::leaving::pod_rules::Awaited;
use decant_rules::leaving::{filters, hooks, pod_rules};
use decant_rules::remedy::Remedy;
use decant_rules::view::ClusterView;

use super::options::{Drainer, ForecastOptions, Strategy};
use super::record::Record;
use super::setting::Setting;

pub(super) fn add_to(record: &mut Record, setting: &Setting<'_>, nodes: &[Name], options: &ForecastOptions) {
    let view = ClusterView::new(setting.cluster, setting.now).tolerating_gaps();
    let is_a_roll = options.drainer == Drainer::Decant && options.strategy == Strategy::InPlace;
    for name in nodes {
        for pod in setting.cluster.pods_on(name).filter(|pod| pod.is_active() && !pod.belongs_to_node()) {
            for finding in of_pod(&view, pod, options) {
                record.note(finding, &pod.reference());
            }
        }
        let is_deleted = options.strategy == Strategy::Replace;
        let node = setting.cluster.node(name).filter(|_| is_deleted);
        let lost_data = node.map(|node| parking::unused_local_volumes(&view, node)).unwrap_or_default();
        for finding in lost_data {
            record.note(finding, &ObjectRef::node(name));
        }
    }

    if let Some(first) =
        nodes.first().filter(|_| is_a_roll && options.times.node >= options.roll.node_timeout)
    {
        let message = format!(
            "it is out for {}, and a roll waits only {}",
            options.times.node, options.roll.node_timeout
        );
        let remedy = Remedy::advice("raise --node-timeout");
        record.findings.push(Finding::new(
            Code::NodeNotBack,
            Severity::Blocking,
            ObjectRef::node(first),
            message,
            remedy,
        ));
    }
}

fn of_pod<'a>(view: &ClusterView<'a>, pod: &'a Pod, options: &ForecastOptions) -> Vec<Finding> {
    let drain = &options.roll.drain;
    let is_decant = options.drainer == Drainer::Decant;
    let is_left = filters::skip_reason(view, pod, &drain.filters).is_some()
        || pod_rules::is_left_to_finish(view, pod, &drain.filters, &drain.policy);
    if !drain.filters.pod_selector.matches(&pod.meta.labels) || (is_decant && is_left) {
        return Vec::new();
    }
    let mut findings = losses::of(view, pod, &drain.filters, &drain.policy);
    if is_decant {
        findings.extend(advice::notes(view, pod));
        findings.extend(hooks::refusal(view, pod, &drain.filters, &drain.policy));
        let wait = pod_rules::wait(view, pod, &drain.filters, &drain.policy);
        findings.extend(
            wait.filter(|it| it.awaited == Awaited::Consent).map(|it| it.finding.at(Severity::Blocking)),
        );
    } else {
        findings =
            findings.into_iter().map(|loss| loss.clone().at(loss.severity.min(Severity::Warning))).collect();
        findings.extend(pod_rules::interruption(view, pod, &drain.policy));
    }
    findings
}
