//! What an outage is. Every drain and every report asks here.

use decant_model::objects::{Kind, ObjectRef, Pod, Service};
use decant_model::{Name, keys};

use crate::finding::{Code, Finding, Severity};
use crate::harm::consent::{self, Consent};
use crate::remedy::Remedy;
use crate::view::ClusterView;
use crate::workload::WorkloadPods;

/// A smaller set cannot lose a member and keep a majority, so it is not taken to need one.
const SMALLEST_QUORUM_SET: i32 = 3;

pub const NOT_REPLACED_FIRST: &str =
    "its last ready pod cannot be replaced first, so it is down until the replacement is ready";

#[derive(Clone, Debug, PartialEq)]
pub struct Outage {
    pub workload: ObjectRef,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    NoReadyPod,
    /// A StatefulSet with no budget has fewer ready members than this.
    NoMajority(i32),
    /// This Service has no endpoint, though the workload has other pods.
    NoEndpoint(Name),
}

/// The outage that the loss of this ready pod is. `stays_up` says which other pods can be counted on.
pub fn of<'a>(view: &ClusterView<'a>, pod: &'a Pod, stays_up: impl Fn(&Pod) -> bool) -> Option<Outage> {
    let replicas = view.workload_pods(pod);
    if !replicas.is_replicated {
        return None;
    }
    let is_left = |other: &Pod| other.meta.uid != pod.meta.uid && stays_up(other);
    let left = replicas.count_lasting(is_left);
    let cause = if left == 0 {
        Cause::NoReadyPod
    } else if let Some(majority) = majority(view, pod).filter(|majority| left < *majority) {
        Cause::NoMajority(majority)
    } else {
        Cause::NoEndpoint(emptied_service(view, pod, &stays_up)?.meta.name.clone())
    };
    Some(Outage { workload: replicas.object.clone(), cause })
}

/// How many members the pod's StatefulSet must keep. A budget is its owner's own word on that, and a set that
/// has only one ready member, as when its standbys are never Ready, is judged by its Services.
pub fn majority<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<i32> {
    let replicas = view.workload_pods(pod);
    let set = replicas.workload.filter(|it| it.kind() == Kind::StatefulSet)?;
    if set.desired() < SMALLEST_QUORUM_SET || !view.cluster.budgets_of(pod).is_empty() {
        return None;
    }
    let majority = set.desired() / 2 + 1;
    // Members that are only now stopping count, since several can go at once.
    let others = replicas.count(|other| other.meta.uid != pod.meta.uid && other.ready_since.is_some());
    (others > 0).then_some(majority)
}

/// A Service that selects the pod, and no other that stays up.
pub fn emptied_service<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    stays_up: impl Fn(&Pod) -> bool,
) -> Option<&'a Service> {
    let replicas = view.workload_pods(pod);
    let is_left = |other: &Pod| other.meta.uid != pod.meta.uid && stays_up(other);
    shared_services(view, pod).find(|service| {
        // Its siblings come first, since a Service can select a whole namespace.
        !replicas.pods.iter().any(|other| selects(service, other) && is_left(other))
            && !selected(view, service).into_iter().any(is_left)
    })
}

/// The Services that select the pod, other than by its name or its ordinal.
pub fn shared_services<'a>(view: &ClusterView<'a>, pod: &Pod) -> impl Iterator<Item = &'a Service> {
    let names_it =
        |(key, values): (&Name, &[Name])| key == keys::POD_INDEX || values.contains(&pod.meta.name);
    view.cluster.services_of(pod).into_iter().filter(move |service| {
        service.meta.deleted.is_none() && !service.selector.iter().flat_map(|it| it.anchors()).any(names_it)
    })
}

pub fn selects(service: &Service, pod: &Pod) -> bool {
    service.selector.as_ref().is_some_and(|selector| selector.matches(&pod.meta.labels))
}

fn selected<'a>(view: &ClusterView<'a>, service: &Service) -> Vec<&'a Pod> {
    let selector = service.selector.as_ref();
    selector.map(|it| view.cluster.pods_matching(&service.meta.namespace, it)).unwrap_or_default()
}

/// Whether another replica would have data of its own, or none.
pub fn keeps_data(pod: &Pod) -> bool {
    !pod.claims.is_empty()
        || pod.needs.has_inline_storage
        || pod.meta.controller.as_ref().is_some_and(|owner| owner.is("apps", "StatefulSet"))
}

/// The advice for a workload that goes down with this pod.
pub fn how_to_stay_up(pod: &Pod) -> &'static str {
    if keeps_data(pod) {
        "accept the gap, or turn on the program's own replication; raising spec.replicas alone would split its data"
    } else {
        "run two replicas that can be on different nodes, or let a second copy start first"
    }
}

impl Outage {
    /// Whether it is over, or has yet to begin. One whose workload or Service has been deleted is over.
    pub fn is_over(&self, view: &ClusterView<'_>, is_up: impl Fn(&Pod) -> bool) -> bool {
        let Some(replicas) = WorkloadPods::named(view.cluster, &self.workload, view.now) else { return true };
        match &self.cause {
            Cause::NoReadyPod => replicas.count(is_up) > 0,
            Cause::NoMajority(majority) => replicas.count(is_up) >= *majority,
            Cause::NoEndpoint(name) => {
                let service = view.cluster.get::<Service>(&self.workload.namespace, name);
                service.is_none_or(|service| selected(view, service).into_iter().any(is_up))
            }
        }
    }

    pub fn code(&self) -> Code {
        match self.cause {
            Cause::NoReadyPod => Code::LastReadyPod,
            Cause::NoMajority(_) => Code::NoMajority,
            Cause::NoEndpoint(_) => Code::LastEndpoint,
        }
    }

    /// "pod db-0 is its last ready one".
    pub fn why_it_needs(&self, pod: &Pod) -> String {
        let name = pod.called();
        match &self.cause {
            Cause::NoReadyPod => format!("pod {name} is its last ready one"),
            Cause::NoMajority(majority) => format!("it needs pod {name} for its majority of {majority}"),
            Cause::NoEndpoint(service) => format!("pod {name} is the only endpoint of service {service}"),
        }
    }

    /// The pod stays, since not even a brief outage is accepted.
    pub fn without_consent(&self, pod: &Pod, consent: &Consent) -> Finding {
        self.keeping(pod, &consent.objection(), consent.accept_a_brief_outage())
    }

    /// The pod stays, since the outage might not end. `objection` says why.
    pub fn without_end(&self, pod: &Pod, objection: &str) -> Finding {
        self.keeping(pod, objection, consent::accept_any_outage())
    }

    fn keeping(&self, pod: &Pod, objection: &str, remedy: Remedy) -> Finding {
        let message = format!("{}, and {objection}", self.why_it_needs(pod));
        Finding::new(self.code(), Severity::Blocking, self.workload.clone(), message, remedy)
    }

    /// The warning with which it is caused. It names no pod, so that workloads can share it.
    pub fn warning(&self, pod: &Pod) -> Finding {
        let (message, advice) = match &self.cause {
            Cause::NoReadyPod => (NOT_REPLACED_FIRST.to_owned(), how_to_stay_up(pod)),
            Cause::NoMajority(_) => (
                "it has no majority until one of its members is ready again".to_owned(),
                "fix the members that are down first or, if it needs no majority, give it a budget",
            ),
            Cause::NoEndpoint(service) => (
                format!("service {service} has no endpoint until another pod takes the place of its last"),
                "have another pod take that place first, as by a switchover",
            ),
        };
        Finding::new(self.code(), Severity::Warning, self.workload.clone(), message, Remedy::advice(advice))
    }
}

#[cfg(test)]
mod tests;
