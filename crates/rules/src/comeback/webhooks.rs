//! Admission webhooks that fail closed. While one is down, no pod that it covers can be created.

use decant_model::labels::Labels;
use decant_model::objects::{Kind, Namespace, ObjectRef, Pod, Service, Stored, Webhook, Webhooks};
use decant_model::state::{ClusterState, Scope};

use super::obstacle::{Obstacle, Outlook};
use crate::finding::{Code, Finding, Severity};
use crate::remedy::Remedy;
use crate::view::ClusterView;

/// The webhooks that are certain to be asked about this pod, each with its configuration.
pub fn covering<'a>(view: &ClusterView<'a>, pod: &Pod) -> Vec<(&'a Webhooks, &'a Webhook)> {
    let mut webhooks = in_namespace_of(view, pod, |configuration| &configuration.on_pod_creation);
    webhooks
        .retain(|(_, webhook)| !webhook.is_conditional && webhook.object_selector.matches(&pod.meta.labels));
    webhooks
}

/// Those that may be asked about the pod's eviction. An Eviction has no labels for an object selector to match.
pub fn on_eviction<'a>(view: &ClusterView<'a>, pod: &Pod) -> Vec<(&'a Webhooks, &'a Webhook)> {
    let mut webhooks = in_namespace_of(view, pod, |configuration| &configuration.on_eviction);
    webhooks.retain(|(_, webhook)| webhook.object_selector.matches(&Labels::default()));
    webhooks
}

fn in_namespace_of<'a>(
    view: &ClusterView<'a>,
    pod: &Pod,
    list: fn(&Webhooks) -> &Vec<Webhook>,
) -> Vec<(&'a Webhooks, &'a Webhook)> {
    let cluster = view.cluster;
    let selects_namespace = |webhook: &&Webhook| {
        if webhook.namespace_selector.is_empty() {
            return true;
        }
        view.need(Kind::Namespace, Scope::All);
        let namespace = cluster.get::<Namespace>("", &pod.meta.namespace);
        namespace.is_some_and(|namespace| webhook.namespace_selector.matches(&namespace.meta.labels))
    };
    let mut found = Vec::new();
    for kind in Kind::WEBHOOKS {
        view.need(kind, Scope::All);
        for configuration in cluster.objects(kind).filter_map(|object| object.as_webhooks()) {
            found.extend(
                list(configuration).iter().filter(selects_namespace).map(|webhook| (configuration, webhook)),
            );
        }
    }
    found
}

pub fn service_of<'a>(cluster: &'a ClusterState, webhook: &Webhook) -> Option<&'a Service> {
    let service = webhook.service.as_ref()?;
    cluster.get(&service.namespace, &service.name)
}

/// `is_going` picks the pods that will have stopped serving by the time this one is created.
pub(super) fn obstacle(
    view: &ClusterView<'_>,
    pod: &Pod,
    is_going: impl Fn(&Pod) -> bool,
    earlier_failures: &[String],
) -> Option<Obstacle> {
    covering(view, pod).into_iter().find_map(|(configuration, webhook)| {
        let (cause, outlook) = match backing(view, webhook, &is_going) {
            Backing::Absent(cause, outlook) => (cause, outlook),
            backing => (last_failure(view, webhook, &backing, earlier_failures)?, Outlook::MayClear),
        };
        let object = ObjectRef::new(configuration.kind.name(), &configuration.meta);
        let message = format!("no pod can be created without its webhook {}, and {cause}", webhook.name);
        let remedy = Remedy::describe(webhook.service.as_ref().unwrap_or(&object))
            .note("bring the webhook back, with a replica on another node, before any pod is evicted");
        let finding = Finding::new(Code::ReplacementRefused, Severity::Warning, object, message, remedy);
        Some(Obstacle { finding, outlook })
    })
}

/// What there is behind a webhook's Service.
enum Backing {
    Serving,
    /// It is called at a URL, its endpoints are kept by hand, or they could not be read.
    Unknown,
    Absent(String, Outlook),
}

fn backing(view: &ClusterView<'_>, webhook: &Webhook, is_going: impl Fn(&Pod) -> bool) -> Backing {
    let cluster = view.cluster;
    let Some(reference) = &webhook.service else { return Backing::Unknown };
    let is_read = |kind| view.need(kind, Scope::namespace(&reference.namespace));
    if ![Kind::Service, Kind::EndpointSlice, Kind::Pod].map(is_read).iter().all(|is_read| *is_read) {
        return Backing::Unknown;
    }
    let Some(service) = service_of(cluster, webhook) else {
        return Backing::Absent(format!("{reference} does not exist"), Outlook::Lasting);
    };
    let Some(selector) = service.selector.as_ref().filter(|_| !service.publishes_unready) else {
        return Backing::Unknown;
    };
    let slices = cluster.slices_of(service);
    let pods = cluster.pods_matching(&reference.namespace, selector);
    let serves = |pod: &Pod| pod.is_active() && slices.iter().any(|slice| slice.serves(&pod.meta.uid));
    if pods.iter().any(|pod| serves(pod) && !is_going(pod)) {
        return Backing::Serving;
    }
    // A webhook that covers its own pods cannot come back by itself.
    let covers = |pod: &Pod| covering(view, pod).iter().any(|(_, other)| *other == webhook);
    let is_on_its_way = |pod: &&Pod| {
        if pod.is_active() && !is_going(pod) { pod.trouble.is_none() } else { !covers(pod) }
    };
    let outlook = if pods.iter().any(is_on_its_way) { Outlook::Clearing } else { Outlook::Lasting };
    let cause = match pods.iter().find(|pod| pod.is_ready() && is_going(pod)) {
        Some(last) => format!("{} is the last that serves {reference}", last.reference()),
        None => format!("no pod serves {reference}"),
    };
    Backing::Absent(cause, outlook)
}

/// The words of an owner that has failed to reach the webhook.
fn last_failure(
    view: &ClusterView<'_>,
    webhook: &Webhook,
    backing: &Backing,
    earlier: &[String],
) -> Option<String> {
    let opening = format!("failed calling webhook \"{}\"", webhook.name);
    let reported = view.cluster.create_failures().map(|failure| failure.as_str());
    let failures = reported.chain(earlier.iter().map(String::as_str));
    let mut causes = failures.filter_map(|failure| Some(failure.split_once(&opening)?.1));
    // A ReplicaSet backs off, so its words can outlast the outage.
    let is_over =
        |cause: &str| matches!(backing, Backing::Serving) && cause.contains("no endpoints available");
    causes.find(|cause| !is_over(cause)).map(|cause| format!("the last call to it failed{cause}"))
}
