//! The `protect` controller: a standing budget at zero, for Deployments that have none.

use std::collections::HashMap;

use decant_model::marks::Handover;
use decant_model::objects::{Budget, Key, Kind, Meta, Namespace, Object, Owner, Pod, Stored, Workload};
use decant_model::policy::Policy;
use decant_model::state::ClusterState;
use decant_model::text::generated_name;
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use decant_rules::finding::Code;
use decant_rules::finding::advice;
use decant_rules::harm::losses;
use decant_rules::leaving::method::{self, Method};
use decant_rules::leaving::pod_rules;
use decant_rules::leaving::route::{self, EvictReason, Route};
use decant_rules::room::quota;
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use serde_json::json;

use super::consent::{Consent, SurgeOptions, consent, is_own};
use crate::action::{Action, ActionKind, Write};
use crate::controller::{Context, Controller};
use crate::event::{Event, Reason};
use crate::outbox::Outbox;
use crate::work_queue::{Reconciled, WorkQueue};

/// How long a stalled move may hold up a drain before the budget gives way.
const PATIENCE: Period = Period::seconds(30);

pub struct Protect {
    queue: WorkQueue,
    options: SurgeOptions,
    /// Since when each Deployment has had a pod that should leave and cannot be handed over.
    stalled: HashMap<Key, Timestamp>,
}

impl Controller for Protect {
    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let Context { view, changed, .. } = *context;
        let cluster = view.cluster;
        self.queue.extend(changed.iter().flat_map(|object| affected(cluster, object)));
        self.queue.work(outbox, view.now, |key| {
            let mut since = self.stalled.remove(key);
            match cluster.object(key) {
                Some(Object::Workload(deployment)) => {
                    let next = decide(view, &self.options, deployment, &mut since);
                    self.stalled.extend(since.map(|since| (key.clone(), since)));
                    next
                }
                // Nothing else would collect it.
                Some(Object::Budget(orphan))
                    if orphan.is_standing()
                        && orphan.meta.controller.is_none()
                        && protected_by(cluster, orphan).is_none()
                        && orphan.meta.deleted.is_none() =>
                {
                    Some(Action::on(ActionKind::Deleted, Kind::Budget, &orphan.meta, Write::Delete)).into()
                }
                _ => Reconciled::default(),
            }
        });
    }
}

impl Protect {
    pub fn new(options: SurgeOptions) -> Self {
        Self { queue: WorkQueue::default(), options, stalled: HashMap::new() }
    }
}

fn budget_name(deployment: &Workload) -> Name {
    generated_name(Budget::STANDING_PREFIX, &deployment.meta.name)
}

/// This goes by the name, since eviction-autoscaler strips the owner from every budget that it did not make.
fn protected_by<'c>(cluster: &'c ClusterState, budget: &Budget) -> Option<&'c Workload> {
    if !budget.is_standing() {
        return None;
    }
    let mut deployments =
        cluster.objects_in(Kind::Deployment, &budget.meta.namespace).filter_map(Object::as_workload);
    deployments.find(|deployment| budget.meta.name == budget_name(deployment))
}

/// The Deployments on whose protection this version of an object bears.
fn affected(cluster: &ClusterState, object: &Object) -> Vec<Key> {
    let key = |meta: &Meta, owner: Option<&Owner>| {
        let name = owner.filter(|owner| owner.is("apps", "Deployment"))?.name.clone();
        Some(Key { kind: Kind::Deployment, namespace: meta.namespace.clone(), name })
    };
    let own = |pod: &Pod| key(&pod.meta, cluster.top_owner(pod));
    let owning = |budget: &Budget| protected_by(cluster, budget).map(Workload::key);
    match object {
        Object::Workload(it) if it.kind() == Kind::Deployment => {
            let budget = Key { kind: Kind::Budget, name: budget_name(it), ..it.key() };
            vec![it.key(), budget]
        }
        Object::Workload(it) => Vec::from_iter(key(&it.meta, it.meta.controller.as_deref())),
        Object::Pod(pod) => cluster.budgets_of(pod).into_iter().filter_map(owning).chain(own(pod)).collect(),
        Object::Budget(it) => cluster
            .pods_covered_by(it)
            .into_iter()
            .filter_map(own)
            .chain(owning(it))
            .chain([it.key()])
            .collect(),
        Object::Node(node) => cluster.pods_on(&node.meta.name).filter_map(own).collect(),
        Object::Namespace(it) => {
            cluster.objects_in(Kind::Deployment, &it.meta.name).map(Object::key).collect()
        }
        _ => Vec::new(),
    }
}

fn decide<'a>(
    view: &ClusterView<'a>,
    options: &SurgeOptions,
    deployment: &'a Workload,
    stalled: &mut Option<Timestamp>,
) -> Reconciled {
    let (cluster, meta) = (view.cluster, &deployment.meta);
    let since = stalled.take().unwrap_or(view.now);
    let name = budget_name(deployment);
    let ours = cluster
        .get::<Budget>(&meta.namespace, &name)
        .filter(|budget| budget.is_standing() && budget.meta.deleted.is_none());
    let inherited = || cluster.get::<Namespace>("", &meta.namespace)?.meta.labels.get(keys::PROTECT);
    let is_marked =
        meta.annotations.get(keys::PROTECT).or_else(inherited).is_some_and(|value| value == "true")
            && consent(cluster, options, &meta.namespace) == Consent::Enabled
            && meta.deleted.is_none();
    let remove = |budget: &Budget, cause: &str| {
        let event = Event::normal(
            deployment.key(),
            Reason::ProtectionRemoved,
            format!("deleted budget {name}: {cause}"),
        );
        Action::on(ActionKind::Deleted, Kind::Budget, &budget.meta, Write::Delete).with_events([event])
    };
    if !is_marked {
        return ours.map(|budget| remove(budget, "the Deployment is no longer marked or enabled")).into();
    }
    if let Some(budget) = ours.filter(|budget| budget.selector.as_ref() != Some(&deployment.selector)) {
        return Some(remove(budget, "its selector is not the Deployment's")).into();
    }
    let pods = cluster.pods_matching(&meta.namespace, &deployment.selector);
    let labels = pods.iter().map(|pod| &pod.meta.labels).chain(&deployment.template_labels);
    let mut covering = labels.flat_map(|labels| cluster.budgets_selecting(&meta.namespace, labels));
    if let Some(other) = covering.find(|budget| ours.is_none_or(|ours| ours.meta.uid != budget.meta.uid)) {
        return ours
            .map(|budget| remove(budget, &format!("budget {} covers the same pods", other.meta.name)))
            .into();
    }
    let leaving: Vec<_> = pods.iter().filter(|pod| pod.is_ready() && view.is_on_leaving_node(pod)).collect();
    let stall = leaving.iter().find_map(|pod| stall(view, options, pod));
    *stalled = stall.is_some().then_some(since);
    let out_of_time = leaving.iter().find(|pod| options.is_out_of_time(view, pod, None));
    let lasting = stall
        .filter(|_| PATIENCE.after(since) <= view.now)
        .or_else(|| out_of_time.map(|pod| format!("node {} is about to be gone", pod.node_name())));
    let next = match pods.iter().find_map(|pod| objection(view, options, deployment, pod)).or(lasting) {
        Some(cause) => Reconciled {
            action: ours.map(|budget| remove(budget, &cause)),
            again_at: None,
            events: vec![Event::warning(
                deployment.key(),
                Reason::NotProtected,
                format!("a budget at zero could not be opened: {cause}"),
            )],
        },
        // Until there is a pod, there is no telling whether one can be handed over.
        None if ours.is_some() || !pods.iter().any(|pod| *WorkloadPods::id_of(cluster, pod) == meta.uid) => {
            Reconciled::default()
        }
        None => Some(create(deployment, &name)).into(),
    };
    // A move can stall by time alone, or by a change that concerns no pod of its own.
    Reconciled { again_at: (!leaving.is_empty()).then(|| Period::seconds(5).after(view.now)), ..next }
}

/// Why a pod on a leaving node is not going to be handed over, as things stand.
fn stall<'a>(view: &ClusterView<'a>, options: &SurgeOptions, pod: &'a Pod) -> Option<String> {
    if view.workload_pods(pod).retry_at().is_some() {
        return Some("a handover has failed".to_owned());
    }
    match route::choose(view, pod, &options.policy) {
        _ if Handover::on(pod).is_some() => None,
        Route::Evict(EvictReason::Obstacle(it))
            if it.code == Code::QuotaExceeded && quota::will_be_freed(view, &pod.meta.namespace) =>
        {
            None
        }
        Route::Evict(EvictReason::Obstacle(finding) | EvictReason::Unsettled(finding)) => {
            Some(finding.message)
        }
        _ => None,
    }
}

/// Why the operator would not move this pod by handover, so that a budget would block its drain for good.
fn objection<'a>(
    view: &ClusterView<'a>,
    options: &SurgeOptions,
    deployment: &Workload,
    pod: &'a Pod,
) -> Option<String> {
    let (cluster, replicas) = (view.cluster, view.workload_pods(pod));
    if replicas.id != deployment.meta.uid {
        // A new ReplicaSet's pod can reach us before the ReplicaSet does.
        let is_early = replicas.workload.is_none()
            && cluster.top_owner(pod).is_some_and(|owner| owner.is("apps", "ReplicaSet"));
        return (!is_early).then(|| format!("its selector also matches a pod of {}", replicas.object));
    }
    if !pod.is_active() {
        return None;
    }
    let finding = match method::choose(view, &replicas, pod) {
        _ if is_own(options, pod) => return Some("these are Decant's own pods".to_owned()),
        _ if pod_rules::is_skipped(cluster, pod) => return Some("it is marked to be skipped".to_owned()),
        Ok(Method::Scale { .. }) => return Some("it asks to be scaled".to_owned()),
        Err(finding) => Some(finding),
        Ok(Method::Handover { .. }) => (losses::of(view, pod, &options.filters, &options.policy)
            .into_iter()
            .find(|loss| loss.blocks()))
        .or_else(|| pod_rules::wait(view, pod, &options.filters, &Policy::default()).map(|wait| wait.finding))
        .or_else(|| advice::bound_by_template(view, pod)),
    };
    finding.map(|finding| finding.message)
}

fn create(deployment: &Workload, name: &str) -> Action {
    let object = json!({
        "metadata": {"name": name, "labels": {keys::STANDING_BUDGET: "true"}, "ownerReferences": [deployment.as_owner()]},
        "spec": {"selector": deployment.selector, "maxUnavailable": 0, "unhealthyPodEvictionPolicy": "AlwaysAllow"},
    });
    let meta = Meta { name: name.into(), namespace: deployment.meta.namespace.clone(), ..Meta::default() };
    let event = Event::normal(
        deployment.key(),
        Reason::Protected,
        format!("created budget {name}, which Decant opens by handover"),
    );
    Action::on(ActionKind::Created, Kind::Budget, &meta, Write::Create(object)).with_events([event])
}
