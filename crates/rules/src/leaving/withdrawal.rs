//! Whether a pod gains from leaving its Services before it is evicted, and how long proxies then get.
//!
//! An eviction sends SIGTERM at the moment when the endpoint's removal begins, and proxies lag by seconds.

use decant_model::objects::{Kind, Meta, ObjectRef, Owner, Pod, Service, Stored};
use decant_model::policy::{LONGEST_WITHDRAWAL, Policy};
use decant_model::time::Period;
use decant_model::{keys, programs};

use crate::budget::allowance;
use crate::finding::{Code, Finding, Severity};
use crate::remedy::Remedy;
use crate::view::ClusterView;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Withdrawal<'a> {
    /// Take it out of its Services, and then wait this long.
    For(Period),
    /// No proxy sends it traffic, or its own `preStop` sleep outlasts them.
    Needless,
    /// Proxies of this Service will lag behind its exit.
    RuledOut(&'a Service, Obstacle),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    TurnedOff,
    /// An operator may take an unready pod for a failed one, and fail over.
    CustomOwner,
    /// This proxy drops an unready pod's open connections, and spares a terminating one's.
    OldProxy(&'static str),
    PublishesUnready,
    /// Withdrawing it would only start the outage sooner.
    LastEndpoint,
    /// kube-proxy falls back on a terminating endpoint, but not on an unready one.
    LastLocalEndpoint,
    /// A budget that needs no healthy pod, and has none left, refuses to let an unready one go.
    BudgetWouldClose,
}

/// `is_going` picks the other pods that must not be counted on to take its traffic.
pub fn choose<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    policy: &Policy,
    is_going: impl Fn(&Pod) -> bool,
) -> Withdrawal<'a> {
    let mut services = view.cluster.services_of(pod);
    services.retain(|service| service.meta.deleted.is_none());
    let Some(&first) = services.first().filter(|_| pod.is_ready()) else { return Withdrawal::Needless };

    let annotated = annotation(view, pod).and_then(|annotation| annotation.wait());
    let wait = longest_wait(view, pod, policy);
    if wait == Period::ZERO {
        return Withdrawal::RuledOut(first, Obstacle::TurnedOff);
    }
    if pre_stop_sleep(pod, policy) >= wait {
        return Withdrawal::Needless;
    }
    if annotated.is_none() && has_custom_owner(view, pod) {
        return Withdrawal::RuledOut(first, Obstacle::CustomOwner);
    }
    if let Some(proxy) = old_proxy(view, pod).filter(|_| annotated.is_none()) {
        return Withdrawal::RuledOut(first, Obstacle::OldProxy(proxy));
    }
    services.retain(|service| !service.publishes_unready);
    if services.is_empty() {
        return Withdrawal::RuledOut(first, Obstacle::PublishesUnready);
    }
    for service in services {
        if let Some(obstacle) = as_last_endpoint(view, pod, service, &is_going) {
            return Withdrawal::RuledOut(service, obstacle);
        }
    }
    if would_close_budget(view, pod, policy) {
        return Withdrawal::RuledOut(first, Obstacle::BudgetWouldClose);
    }
    Withdrawal::For(wait)
}

/// How long one withdrawal of the pod could take, whatever its siblings are doing by then.
pub fn longest_wait<'a>(view: &ClusterView<'a>, pod: &'a Pod, policy: &Policy) -> Period {
    if view.cluster.services_of(pod).is_empty() {
        return Period::ZERO;
    }
    let annotated = annotation(view, pod).and_then(|annotation| annotation.wait());
    annotated.unwrap_or(policy.withdraw).min(LONGEST_WITHDRAWAL)
}

/// `--grace-period` cuts the sleep short.
fn pre_stop_sleep(pod: &Pod, policy: &Policy) -> Period {
    let sleep = u64::from(pod.pre_stop_sleep_seconds);
    let grace = policy.grace_period.and_then(|seconds| u64::try_from(seconds).ok());
    Period::seconds(grace.map_or(sleep, |grace| grace.min(sleep)))
}

/// Operators run most databases through a StatefulSet, so its owner counts too.
fn has_custom_owner(view: &ClusterView<'_>, pod: &Pod) -> bool {
    let stateful_set = view.cluster.workload_of(pod).filter(|workload| workload.kind() == Kind::StatefulSet);
    let above_stateful_set = stateful_set.and_then(|set| set.meta.controller.as_deref());
    view.cluster.top_owner(pod).into_iter().chain(above_stateful_set).any(Owner::is_run_by_an_operator)
}

/// The agent on the pod's own node stands for the cluster's.
fn old_proxy(view: &ClusterView<'_>, pod: &Pod) -> Option<&'static str> {
    let linkerd = pod.meta.annotations.get(keys::LINKERD_VERSION);
    if linkerd.is_some_and(|version| programs::linkerd_drops_unready(version)) {
        return Some("Linkerd");
    }
    view.cluster.pods_on(pod.node.as_ref()?).any(|other| other.is_old_cilium).then_some("Cilium")
}

fn as_last_endpoint<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    service: &Service,
    is_going: impl Fn(&Pod) -> bool,
) -> Option<Obstacle> {
    let slices = view.cluster.slices_of(service);
    let takes_traffic = |other: &&Pod| {
        other.meta.uid != pod.meta.uid
            && other.has_ready_condition()
            && !is_going(other)
            && slices.iter().any(|slice| slice.serves(&other.meta.uid))
    };
    let selector = service.selector.as_ref()?;
    // Its siblings come first, since a Service can select a whole namespace.
    let replicas = view.workload_pods(pod);
    let siblings = replicas.pods.iter().copied().filter(|other| selector.matches(&other.meta.labels));
    let selected =
        std::iter::once(()).flat_map(|()| view.cluster.pods_matching(&pod.meta.namespace, selector));
    let mut others = siblings.chain(selected).filter(takes_traffic).peekable();
    if others.peek().is_none() {
        Some(Obstacle::LastEndpoint)
    } else if service.has_local_traffic && !others.any(|other| other.node == pod.node) {
        Some(Obstacle::LastLocalEndpoint)
    } else {
        None
    }
}

fn would_close_budget<'a>(view: &ClusterView<'a>, pod: &'a Pod, policy: &Policy) -> bool {
    let Some(budget) = allowance::governing(view, pod, policy) else { return false };
    if budget.always_allows_unhealthy || budget.stored.desired_healthy > 0 {
        return false;
    }
    view.budget(budget).ready_besides(pod) == 0
}

/// Whether setting its Ready condition to true again would be the truth. On a lost node, nobody knows.
pub fn may_rejoin(view: &ClusterView<'_>, pod: &Pod) -> bool {
    pod.is_withdrawn && pod.is_active() && view.cluster.node_of(pod).is_some_and(|node| node.ready)
}

/// A Service whose EndpointSlices still send the pod traffic.
pub fn still_listed_by<'a>(view: &ClusterView<'a>, pod: &Pod) -> Option<&'a Service> {
    let lists_it = |service: &&Service| {
        let slices = view.cluster.slices_of(service);
        let is_updated = service.meta.deleted.is_none() && !service.publishes_unready;
        is_updated && slices.iter().any(|slice| slice.serves(&pod.meta.uid))
    };
    view.cluster.services_of(pod).into_iter().find(lists_it)
}

/// The value of [`keys::WITHDRAW`], and the object that carries it.
struct Annotation<'a> {
    object: ObjectRef,
    text: &'a str,
}

impl Annotation<'_> {
    fn wait(&self) -> Option<Period> {
        self.text.parse().ok()
    }
}

fn annotation<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Annotation<'a>> {
    let text_on = |meta: &'a Meta| meta.annotations.get(keys::WITHDRAW).map(|text| text.as_str());
    if let Some(text) = text_on(&pod.meta) {
        return Some(Annotation { object: pod.reference(), text });
    }
    let workload = view.cluster.workload_of(pod)?;
    Some(Annotation { text: text_on(&workload.meta)?, object: workload.reference() })
}

/// An annotation that is not obeyed as it is written.
pub fn bad_annotation<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    let annotation = annotation(view, pod)?;
    let fault = match annotation.wait() {
        None => "is not a duration such as 5s, so --withdraw applies".to_owned(),
        Some(wait) if wait > LONGEST_WITHDRAWAL => {
            format!("is cut to {LONGEST_WITHDRAWAL}; a longer wait needs a preStop sleep")
        }
        Some(_) => return None,
    };
    let Annotation { object, text } = annotation;
    let message = format!("its annotation {} is {text:?}, which {fault}", keys::WITHDRAW);
    let remedy = Remedy::annotate(&object, keys::WITHDRAW, LONGEST_WITHDRAWAL);
    Some(Finding::new(Code::BadAnnotation, Severity::Warning, object, message, remedy))
}

pub fn no_pre_stop(
    workload: &ObjectRef,
    pod: &Pod,
    service: &Service,
    obstacle: Obstacle,
) -> Option<Finding> {
    if pod.has_pre_stop {
        return None;
    }
    let why = match obstacle {
        Obstacle::TurnedOff => "withdrawal is turned off".to_owned(),
        Obstacle::CustomOwner => format!("an operator's pods are withdrawn only with {}", keys::WITHDRAW),
        Obstacle::OldProxy(proxy) => {
            format!("this version of {proxy} would reset a withdrawn pod's connections")
        }
        Obstacle::PublishesUnready => "that has spec.publishNotReadyAddresses".to_owned(),
        Obstacle::LastEndpoint => "no other pod serves there".to_owned(),
        Obstacle::LastLocalEndpoint => "its traffic policy is Local".to_owned(),
        Obstacle::BudgetWouldClose => "its budget would keep a withdrawn pod".to_owned(),
    };
    let message = format!(
        "no container has lifecycle.preStop, so proxies of service {} can lag behind its exit: {why}",
        service.meta.name
    );
    Some(Finding::new(Code::NoPrestop, Severity::Info, workload.clone(), message, add_pre_stop(workload)))
}

/// No withdrawal reaches a cloud's load balancer.
pub fn behind_load_balancer(workload: &ObjectRef, pod: &Pod) -> Option<Finding> {
    let message = "no container has lifecycle.preStop, and its load balancer sends it requests until after it has \
                   begun to terminate, withdrawn or not";
    let remedy =
        Remedy::edit_template(workload, "add a preStop sleep that outlasts the load balancer's delay");
    (pod.is_load_balancer_target && pod.is_ready() && !pod.has_pre_stop)
        .then(|| Finding::new(Code::NoPrestop, Severity::Warning, workload.clone(), message, remedy))
}

pub fn add_pre_stop(workload: &ObjectRef) -> Remedy {
    Remedy::edit_template(workload, "add preStop: {sleep: {seconds: 5}}")
}

#[cfg(test)]
mod tests;
