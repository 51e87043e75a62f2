//! The operator's decisions: which pods to move in a drain that someone else runs, and what to record.

pub mod gate;
mod protect;
mod scaler;
mod status;

use std::collections::HashMap;

pub use self::protect::Protect;
pub(crate) use self::scaler::is_discovered;
pub use self::scaler::{Record, affected_budgets, reconcile};
pub use self::status::{Eviction, MoveStatus, ScalerStatus};
use crate::budget::{self, Answer};
use crate::cluster::Cluster;
use crate::family::Family;
use crate::finding::{Code, Finding, Severity};
use crate::labels::Labels;
use crate::marks::{Cause, Handover, Surge};
use crate::model::{Key, Kind, Namespace, Node, Object, ObjectRef, Pod, Scaler, Target};
use crate::moves::{self, Memory, Orders, Pass, Request, Stage, Standing};
use crate::policy::{Filters, Policy};
use crate::rules::{advice, filters, method};
use crate::survey::Survey;
use crate::time::Timestamp;
use crate::{Name, keys};

#[derive(Clone, Debug)]
pub struct Options {
    /// A namespace counts as enabled unless it says otherwise.
    pub all_namespaces: bool,
    pub policy: Policy,
    pub filters: Filters,
    pub max_extra_pods: i32,
    /// Whether the requests that the gate has held are acted on.
    pub has_gate: bool,
    /// Where the operator's own pods are.
    pub own_namespace: Name,
}

/// What a namespace's label says.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Consent {
    Enabled,
    /// Only budgets with an EvictionAutoScaler that a user wrote.
    Silent,
    Disabled,
}

fn consent(cluster: &Cluster, options: &Options, namespace: &str) -> Consent {
    match cluster.get::<Namespace>("", namespace).filter(|it| !it.is_disabled()) {
        None => Consent::Disabled,
        Some(namespace) if options.all_namespaces || namespace.meta.labels.has(keys::ENABLED) => {
            Consent::Enabled
        }
        Some(_) => Consent::Silent,
    }
}

fn is_own(options: &Options, pod: &Pod) -> bool {
    pod.meta.namespace == options.own_namespace && pod.meta.labels.is(keys::APP_NAME, "decant")
}

/// Whether the operator may move this pod: its node allows it, and so does its budget's EvictionAutoScaler.
fn is_permitted(cluster: &Cluster, options: &Options, pod: &Pod) -> bool {
    let namespace = &pod.meta.namespace;
    let permits = |scaler: &Scaler| {
        let is_target = |it: &Target| {
            cluster.top_owner(pod).is_some_and(|owner| (&owner.kind, &owner.name) == (&it.kind, &it.name))
        };
        scaler::objection(scaler, consent(cluster, options, namespace)).is_none()
            && scaler::chosen_target(scaler).is_none_or(is_target)
    };
    !cluster.node_of(pod).is_some_and(Node::is_skipped)
        && cluster
            .budgets_of(pod)
            .iter()
            .any(|budget| cluster.get(namespace, &budget.meta.name).is_some_and(permits))
}

/// Moves the pods whose budget blocks their leaving node, and looks after every move in flight.
pub fn pass(survey: &Survey<'_>, options: &Options, memory: &mut Memory) -> Pass {
    let cluster = survey.cluster;
    let (mut requests, mut withheld) = (gate::requests(survey, options), Vec::new());
    for node in cluster.all::<Node>().filter(|node| !node.has_our_cordon()) {
        let Some(marker) = survey.leaving_marker(node) else { continue };
        let is_blocked =
            |pod: &Pod| matches!(budget::predict(cluster, pod), Answer::Exhausted | Answer::Overlap);
        let is_taken = |pod: &Pod| {
            filters::skip_reason(pod, &options.filters, survey.now).is_none()
                && !gate::is_requested(survey, options, pod)
        };
        for pod in cluster
            .pods_on(&node.meta.name)
            .filter(|pod| is_taken(pod) && is_blocked(pod) && is_permitted(cluster, options, pod))
        {
            let mut objections = filters::losses(pod, &options.filters);
            objections.extend(advice::do_not_disrupt(pod).map(|finding| finding.at(Severity::Blocking)));
            match objections.iter().find(|finding| finding.blocks()).map(|finding| finding.message.clone()) {
                Some(reason) => withheld.push(Standing::of(survey, pod, Stage::Blocked, &reason, objections)),
                None => requests.push(Request {
                    pod,
                    cause: Cause::Marker(marker.into()),
                    policy: options.policy,
                }),
            }
        }
    }
    let mut families: Vec<_> =
        requests.iter().map(|request| Family::id_of(cluster, request.pod).clone()).collect();
    families.extend(cluster.marked().filter_map(|object| match object {
        Object::Pod(pod) => Some(Family::id_of(cluster, pod).clone()),
        other => Some(other.as_workload()?.meta.uid.clone()),
    }));
    memory.keep_only(&families.into_iter().collect());

    let is_withdrawn = |pod: &Pod, cause: &Cause| match cause {
        Cause::Drain => false,
        Cause::Marker(_) => !is_permitted(cluster, options, pod),
        Cause::Eviction => !gate::covers(cluster, options, pod),
    };
    let mut pass = moves::pass(
        survey,
        memory,
        Orders {
            requests,
            gives_up: &is_withdrawn,
            tends: &|_, node| !crate::pool::is_draining(cluster, node),
            max_extra_pods: options.max_extra_pods,
        },
    );
    pass.standings.extend(withheld);
    pass
}

/// A pod's move, while it lasts.
#[derive(Clone, Debug, PartialEq)]
pub struct Flight {
    pub uid: Name,
    pub method: &'static str,
    pub started: Timestamp,
    pub deadline: Timestamp,
    pub budgets: Vec<Name>,
}

/// The move that this pod is in, if any.
fn flight(cluster: &Cluster, pod: &Pod) -> Option<Flight> {
    let handover = Handover::on(pod)
        .filter(|mark| mark.returned.is_none())
        .map(|it| ("handover", it.started, it.deadline));
    let surge = || {
        let surge = Surge::on(&cluster.owner(&pod.meta.namespace, cluster.top_owner(pod)?)?.meta)?;
        surge.pods.contains(&pod.meta.uid).then_some(("scale", surge.started, surge.deadline))
    };
    let (method, started, deadline) = handover.or_else(surge).filter(|_| pod.is_active())?;
    let budgets = cluster.budgets_of(pod).iter().map(|budget| budget.meta.name.clone()).collect();
    Some(Flight { uid: pod.meta.uid.clone(), method, started, deadline, budgets })
}

/// Every move in flight, by its pod.
pub fn flights(cluster: &Cluster) -> HashMap<Key, Flight> {
    let pods = cluster.marked().flat_map(|object| match object {
        Object::Pod(pod) => vec![&**pod],
        Object::Workload(it) => {
            Family::under(cluster, &it.meta.namespace, &it.as_owner(), Timestamp::MIN).pods
        }
        _ => Vec::new(),
    });
    pods.filter_map(|pod| Some((Key::new(Kind::Pod, &pod.meta), flight(cluster, pod)?))).collect()
}

/// A label or annotation of ours that a user has set to something we cannot read.
pub fn bad_setting(object: &Object) -> Option<Finding> {
    let meta = object.meta();
    let is_odd =
        |labels: &Labels| labels.get(keys::PROTECT).is_some_and(|value| value != "true" && value != "false");
    let (key, value, verb, meaning) = match object {
        Object::Workload(it) if it.kind() == Kind::Deployment && is_odd(&meta.annotations) => {
            (keys::PROTECT, meta.annotations.get(keys::PROTECT)?, "annotate", "false")
        }
        Object::Namespace(_) if is_odd(&meta.labels) => {
            (keys::PROTECT, meta.labels.get(keys::PROTECT)?, "label", "false")
        }
        Object::Workload(workload) if meta.controller.is_none() || workload.kind() != Kind::ReplicaSet => {
            return method::wish(workload).err().filter(|finding| finding.code == Code::BadAnnotation);
        }
        Object::Namespace(_) => (keys::ENABLED, meta.labels.get(keys::ENABLED)?, "label", "false"),
        Object::Node(_) => (keys::SKIP, meta.annotations.get(keys::SKIP)?, "annotate", "true"),
        _ => return None,
    };
    let subject = ObjectRef::new(object.kind().name(), meta);
    let message = format!("{key} is {value:?}, but must be true or false; it is taken as {meaning}");
    let remedy = format!("{} {key}-", subject.kubectl(verb));
    (value != "true" && value != "false")
        .then(|| Finding::new(Code::BadAnnotation, Severity::Warning, subject, message, remedy))
}

#[cfg(test)]
mod tests;
