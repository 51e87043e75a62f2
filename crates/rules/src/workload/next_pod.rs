//! The pod that will be created in a running pod's place: its owner's current template, plus what admission
//! added to the running pod. Room, quotas and admission are all asked about that pod.

use std::borrow::Cow;
use std::sync::Arc;

use decant_model::keys;
use decant_model::marks::Handover;
use decant_model::objects::{Kind, Needs, Pod, PriorityClass, Template, Toleration, Workload};
use decant_model::state::{ClusterState, Scope};

/// It keeps the running pod's name and node. Where no template is known, it is the running pod itself.
pub fn of<'p>(cluster: &ClusterState, pod: &'p Pod) -> Cow<'p, Pod> {
    match creator(cluster, pod) {
        // A pod that waits for a node has been created already.
        Some(owner) if pod.node.is_some() => created_by(cluster, owner, pod),
        _ => Cow::Borrowed(pod),
    }
}

/// The pod that this owner would create, going by what admission made of `original`.
pub fn created_by<'p>(cluster: &ClusterState, owner: &Workload, original: &'p Pod) -> Cow<'p, Pod> {
    let Some(template) = &owner.template else { return Cow::Borrowed(original) };
    if is_held_back(owner, original) {
        return Cow::Borrowed(original);
    }
    let mut next = match (is_up_to_date(cluster, owner, original), original.is_edited) {
        (true, false) => return Cow::Borrowed(original),
        (true, true) => {
            let needs = with_resources_of(template, &original.needs, (*original.needs).clone());
            Pod { needs: Arc::new(needs), ..original.clone() }
        }
        (false, _) => updated(cluster, owner, template, original),
    };
    if keys::VPA_MARKS.iter().any(|key| original.meta.annotations.has(key)) {
        // It writes its recommendation into the next pod too.
        let Needs { requests, limits, footprint, .. } = (*original.needs).clone();
        next.needs = Arc::new(Needs { requests, limits, footprint, ..(*next.needs).clone() });
    }
    next.is_edited = false;
    Cow::Owned(next)
}

/// The controller that will create the pod's replacement.
pub fn creator<'a>(cluster: &'a ClusterState, pod: &Pod) -> Option<&'a Workload> {
    if pod.is_handed_over() {
        cluster.owner(&pod.meta.namespace, &Handover::on(pod)?.replica_set)
    } else {
        cluster.controller_of(&pod.meta)
    }
}

/// Below its partition, a StatefulSet recreates a member as it was.
fn is_held_back(owner: &Workload, pod: &Pod) -> bool {
    owner.kind() == Kind::StatefulSet
        && owner.position_of(&pod.meta.name).is_some_and(|position| position < owner.partition)
}

/// Whether the pod is known to have been made from the owner's present template.
fn is_up_to_date(cluster: &ClusterState, owner: &Workload, pod: &Pod) -> bool {
    match owner.kind() {
        // A Deployment makes a new ReplicaSet for each template. A bare one can be edited in place.
        Kind::ReplicaSet => {
            owner.meta.controller.is_some()
                && creator(cluster, pod).is_some_and(|creator| creator.meta.uid == owner.meta.uid)
        }
        Kind::StatefulSet => {
            owner.observed && owner.revision.as_ref().is_some_and(|it| pod.meta.labels.is(keys::REVISION, it))
        }
        _ => false,
    }
}

fn updated(cluster: &ClusterState, owner: &Workload, template: &Template, original: &Pod) -> Pod {
    let mut next = original.clone();
    let siblings = cluster.pods_owned_by(&owner.meta.namespace, &owner.meta.uid);
    // A pod of the new revision shows exactly what admission makes of the template.
    match siblings.into_iter().find(|it| !it.is_edited && is_up_to_date(cluster, owner, it)) {
        Some(sibling) => {
            next.needs = Arc::clone(&sibling.needs);
            next.neighbours = sibling.neighbours.clone();
        }
        None => {
            next.needs = Arc::new(admitted(cluster, template, &original.needs));
            next.neighbours = template.neighbours.clone();
        }
    }
    let own_claims = original.claims.iter().filter(|claim| cluster.claim_owner(original, claim).is_some());
    next.claims = own_claims.chain(&template.claims).cloned().collect();
    for (key, value) in owner.template_labels.iter().flat_map(|labels| labels.iter()) {
        next.meta.labels = next.meta.labels.with(key, Some(value.clone()));
    }
    if owner.revision.is_some() {
        next.meta.labels = next.meta.labels.with(keys::REVISION, owner.revision.clone());
    }
    next
}

/// What the template asks for, with what Kubernetes' own admission plugins add.
fn admitted(cluster: &ClusterState, template: &Template, running: &Needs) -> Needs {
    let mut needs = with_resources_of(template, running, template.needs.clone());
    let is_added = |toleration: &&Toleration| {
        let is_for_a_resource = needs.requests.get(&toleration.key).0 > 0;
        (toleration.key.starts_with("node.kubernetes.io/") && toleration.effect == "NoExecute")
            || is_for_a_resource
    };
    let added: Vec<_> = running.tolerations.iter().filter(is_added).cloned().collect();
    needs.tolerations.extend(added);

    let is_same_class = needs.priority_class == running.priority_class;
    if is_same_class || !cluster.coverage.has(Kind::PriorityClass, &Scope::All) {
        needs.priority = running.priority;
        needs.may_preempt = running.may_preempt;
    } else if let Some(class) = priority_class(cluster, &needs) {
        needs.priority_class = Some(class.meta.name.clone());
        needs.priority = class.value;
        needs.may_preempt = class.may_preempt;
    }
    needs
}

/// A resize ends with its pod, so the next one has the template's resources again.
fn with_resources_of(template: &Template, running: &Needs, needs: Needs) -> Needs {
    let footprint = template.needs.footprint.admitted_like(&running.footprint);
    Needs { requests: footprint.requests(), limits: footprint.limits(), footprint, ..needs }
}

fn priority_class<'a>(cluster: &'a ClusterState, needs: &Needs) -> Option<&'a PriorityClass> {
    match &needs.priority_class {
        Some(name) => cluster.get("", name),
        None => {
            cluster.all::<PriorityClass>().filter(|class| class.is_default).min_by_key(|class| class.value)
        }
    }
}
