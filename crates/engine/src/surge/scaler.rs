//! Keeps one EvictionAutoScaler beside each budget, and its status true.

use std::collections::{BTreeMap, BTreeSet};

use decant_model::condition::Condition;
use decant_model::keys;
use decant_model::marks::Surge;
use decant_model::objects::{Budget, Key, Kind, Object, Pod, Scaler, Stored, Target};
use decant_model::quantity::tally;
use decant_model::state::ClusterState;
use decant_model::text::join;
use decant_model::time::to_the_second;
use decant_rules::budget;
use decant_rules::remedy::Reader;
use decant_rules::view::ClusterView;
use serde_json::{Value, json};

use super::consent::{Consent, SurgeOptions, chosen_target, consent, describe, is_discovered, objection};
use super::flights::flight;
use super::status::{Eviction, MoveStatus, ScalerStatus};
use crate::action::{Action, ActionKind, Patch, Write};
use crate::moves::MoveProgress;

const MOST_NAMED: usize = 3;

/// What the operator has seen of a budget that the cluster does not show.
#[derive(Default)]
pub struct Record<'r> {
    pub blocked: &'r [MoveProgress],
    pub last_eviction: Option<&'r Eviction>,
}

/// The budgets whose EvictionAutoScaler a change to this object can affect.
pub fn affected_budgets(cluster: &ClusterState, object: &Object) -> Vec<Key> {
    let budget = |object: &Object| Key::new(Kind::Budget, object.meta());
    match object {
        Object::Scaler(_) => vec![budget(object)],
        Object::Namespace(namespace) => {
            let all = [Kind::Budget, Kind::Scaler].map(|kind| cluster.objects_in(kind, &namespace.meta.name));
            all.into_iter().flatten().map(budget).collect()
        }
        _ => budget::affected_by(cluster, object),
    }
}

/// The write that brings the EvictionAutoScaler of this name one step closer to right, if any.
pub fn reconcile(
    view: &ClusterView<'_>,
    options: &SurgeOptions,
    Key { namespace, name, .. }: &Key,
    record: &Record<'_>,
) -> Option<Action> {
    let cluster = view.cluster;
    let budget = cluster.get::<Budget>(namespace, name).filter(|budget| budget.meta.deleted.is_none());
    let consent = consent(cluster, options, namespace);
    let scaler = cluster.get::<Scaler>(namespace, name);
    if scaler.is_none() && consent != Consent::Enabled {
        return None;
    }
    let targets = budget.map(|budget| targets(cluster, budget)).unwrap_or_default();
    let only = targets.first().filter(|_| targets.len() == 1);
    let spec = json!({"targetKind": only.map(|it| &it.kind), "targetName": only.map(|it| &it.name)});
    let Some(scaler) = scaler else { return Some(create(budget?, &spec, only)) };

    let write = |kind, write| Some(Action::on(kind, Kind::Scaler, &scaler.meta, write));
    // A suspension is the user's word, and is kept for when the namespace is enabled again.
    if is_discovered(scaler)
        && !scaler.suspend
        && scaler.meta.deleted.is_none()
        && (consent != Consent::Enabled || budget.is_none())
    {
        return write(ActionKind::Deleted, Write::Delete);
    }
    if is_discovered(scaler) && scaler.target.as_ref() != only {
        let patch = Patch::default().set(&["spec"], spec).annotate(keys::DISCOVERED, describe(only));
        return write(ActionKind::Marked, patch.guarded(&scaler.meta));
    }
    let stored: ScalerStatus = serde_json::from_value(scaler.status.clone()).unwrap_or_default();
    let status = status(view, scaler, budget, consent, &targets, record, &stored);
    let has_changed = stored != status;
    has_changed.then(|| write(ActionKind::Recorded, Write::Status(json!({"status": status}))))?
}

fn create(budget: &Budget, spec: &Value, target: Option<&Target>) -> Action {
    let (meta, api) = (&budget.meta, Kind::Budget.api());
    let owner = json!({"apiVersion": api.version, "kind": api.name, "name": meta.name, "uid": meta.uid, "controller": true});
    let metadata = json!({"name": meta.name, "ownerReferences": [owner], "annotations": {keys::DISCOVERED: describe(target)}});
    let object = json!({"apiVersion": Kind::Scaler.api().version, "kind": Kind::Scaler.name(), "metadata": metadata, "spec": spec});
    Action::on(ActionKind::Created, Kind::Scaler, meta, Write::Create(object))
}

/// The scalable workloads behind the budget's pods or, while there are none, those whose pods it would select.
fn targets(cluster: &ClusterState, budget: &Budget) -> BTreeSet<Target> {
    let (namespace, pods) = (&budget.meta.namespace, cluster.pods_covered_by(budget));
    if !pods.is_empty() {
        let owners = pods.iter().filter_map(|pod| cluster.workload_of(pod));
        return owners.filter(|owner| owner.replicas.is_some()).map(|owner| owner.as_target()).collect();
    }
    let kinds = Kind::ALL.iter().filter(|kind| kind.is_workload());
    let workloads =
        kinds.flat_map(|kind| cluster.objects_in(*kind, namespace)).filter_map(Object::as_workload);
    let selected =
        workloads.filter(|it| it.template_labels.as_ref().is_some_and(|labels| budget.selects(labels)));
    selected
        .filter(|it| it.kind() != Kind::ReplicaSet || it.meta.controller.is_none())
        .map(|it| it.as_target())
        .collect()
}

fn status(
    view: &ClusterView<'_>,
    scaler: &Scaler,
    budget: Option<&Budget>,
    consent: Consent,
    targets: &BTreeSet<Target>,
    record: &Record<'_>,
    stored: &ScalerStatus,
) -> ScalerStatus {
    let cluster = view.cluster;
    let pods = budget.map(|budget| cluster.pods_covered_by(budget)).unwrap_or_default();
    let in_flight = |pod: &&Pod| {
        let flight = flight(cluster, pod)?;
        let (method, deadline) = (flight.method(), flight.deadline());
        let (node, method) = (pod.node.as_deref().unwrap_or_default().to_owned(), method.to_owned());
        Some(MoveStatus { pod: pod.meta.name.to_string(), node, method, deadline: to_the_second(deadline) })
    };
    let moves: Vec<_> = pods.iter().filter_map(in_flight).collect();
    let workloads = pods.iter().filter_map(|pod| cluster.workload_of(pod));
    let surges: BTreeMap<_, _> =
        workloads.filter_map(|it| Some((&it.meta.uid, Surge::on(&it.meta)?.extra_pods()))).collect();
    let extra_pods = surges
        .into_values()
        .fold(tally(moves.iter().filter(|it| it.method == "handover")), i32::saturating_add);

    let missing = ("BudgetNotFound", "there is no PodDisruptionBudget of this name");
    let astray = chosen_target(scaler)
        .filter(|target| !targets.iter().any(|it| target.names(&it.kind, &it.name)))
        .map(|_| {
            ("TargetNotFound", "spec.targetKind and spec.targetName name no workload under this budget")
        });
    let objection = objection(scaler, consent).or(budget.is_none().then_some(missing)).or(astray);
    let (ready_reason, ready_message) =
        objection.unwrap_or(("Watching", "pods are moved when this budget blocks a leaving node"));
    let names: Vec<_> = targets.iter().map(|target| describe(Some(target))).collect();
    // `kubectl get` shows this message as a column.
    let (target_reason, target_message) = match &names[..] {
        [] => ("NoTarget", "no scalable workload".to_owned()),
        [only] => ("OneTarget", only.clone()),
        all if all.len() <= MOST_NAMED => ("SeveralTargets", all.join(", ")),
        all => (
            "SeveralTargets",
            format!("{} and {} more", join(all.iter().take(MOST_NAMED), ", "), all.len() - MOST_NAMED),
        ),
    };
    let is_ours = |progress: &&MoveProgress| pods.iter().any(|pod| pod.reference() == progress.object);
    let blocker = record.blocked.iter().find(is_ours).and_then(|progress| progress.findings.first());
    let blocker = blocker.map(|finding| finding.addressed(&Reader::Operator, cluster));
    let blocked = match (&blocker, objection) {
        (Some(it), _) => {
            let message = format!("{}: {}: {}. Remedy: {}", it.code, it.object, it.message, it.remedy);
            Condition::new("Blocked", true, "NeedsAttention", &message)
        }
        (None, Some((reason, _))) if budget.is_some() => Condition::unknown(
            "Blocked",
            reason,
            "the operator is not looking; `decant status` shows what holds a drain",
        ),
        (None, _) => Condition::new("Blocked", false, "NothingBlocks", ""),
    };
    let conditions = [
        Condition::new("Ready", objection.is_none(), ready_reason, ready_message),
        Condition::new("SingleTarget", names.len() == 1, target_reason, &target_message),
        blocked,
    ];

    // Other people's evictions show only in the budget, and only for a moment.
    let granted = budget.and_then(|it| it.disrupted.iter().max_by_key(|(_, time)| **time));
    let granted = granted.map(|(pod, time)| Eviction { pod: pod.to_string(), time: to_the_second(*time) });
    let evictions = [stored.last_eviction.clone(), granted, record.last_eviction.cloned()];
    ScalerStatus {
        observed_generation: scaler.generation,
        moves,
        extra_pods,
        last_eviction: evictions.into_iter().flatten().rev().max_by(|a, b| a.time.cmp(&b.time)),
        blocked_by: blocker.map(|it| format!("{}: {}", it.code, it.object)).unwrap_or_default(),
        conditions: conditions.map(|it| it.following(&stored.conditions, scaler.generation, view.now)).into(),
        targets: names,
    }
}
