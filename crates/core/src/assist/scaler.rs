//! Keeps one EvictionAutoScaler beside each budget, and its status true.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Consent, Eviction, Flight, MoveStatus, Options, ScalerStatus, consent, flight};
use crate::action::{Action, Deed, Patch, Write};
use crate::cluster::Cluster;
use crate::condition::Condition;
use crate::family::tally;
use crate::keys;
use crate::marks::Surge;
use crate::model::{Budget, Key, Kind, Object, Pod, Scaler, Stored, Target};
use crate::moves::{Stage, Standing};
use crate::survey::Survey;
use crate::text::{count, join};
use crate::time::to_the_second;

/// What the operator has seen of a budget that the cluster does not show.
#[derive(Default)]
pub struct Record<'r> {
    pub standings: &'r [Standing],
    pub last_eviction: Option<&'r Eviction>,
}

/// The budgets whose EvictionAutoScaler a change to this object can affect.
pub fn affected_budgets(cluster: &Cluster, object: &Object) -> Vec<Key> {
    let budget = |object: &Object| Key::new(Kind::Budget, object.meta());
    match object {
        Object::Scaler(_) => vec![budget(object)],
        Object::Namespace(namespace) => {
            let all = [Kind::Budget, Kind::Scaler].map(|kind| cluster.objects_in(kind, &namespace.meta.name));
            all.into_iter().flatten().map(budget).collect()
        }
        _ => crate::budget::affected_by(cluster, object),
    }
}

fn describe(target: Option<&Target>) -> String {
    target.map(|it| format!("{}/{}", it.kind, it.name)).unwrap_or_default()
}

/// Whether the spec's target is what we last discovered, and so ours to rewrite.
pub(crate) fn is_discovered(scaler: &Scaler) -> bool {
    scaler.meta.annotations.is(keys::DISCOVERED, &describe(scaler.target.as_ref()))
}

/// The one workload to which a user has narrowed it.
pub(super) fn chosen_target(scaler: &Scaler) -> Option<&Target> {
    scaler.target.as_ref().filter(|_| !is_discovered(scaler))
}

/// Why it grants no permission, as a condition's reason and message.
pub(super) fn objection(scaler: &Scaler, consent: Consent) -> Option<(&'static str, &'static str)> {
    if consent == Consent::Disabled || consent == Consent::Silent && is_discovered(scaler) {
        Some((
            "NamespaceNotEnabled",
            "the namespace's label decant.dev/enabled does not allow the operator to act",
        ))
    } else {
        (scaler.suspend || scaler.meta.deleted.is_some()).then_some(("Suspended", "spec.suspend is set"))
    }
}

/// The write that brings the EvictionAutoScaler of this name one step closer to right, if any.
pub fn reconcile(
    survey: &Survey<'_>,
    options: &Options,
    Key { namespace, name, .. }: &Key,
    record: &Record<'_>,
) -> Option<Action> {
    let cluster = survey.cluster;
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

    let write = |deed, write| Some(Action::on(deed, Kind::Scaler, &scaler.meta, write));
    // A suspension is the user's word, and is kept for when the namespace is enabled again.
    if is_discovered(scaler)
        && !scaler.suspend
        && scaler.meta.deleted.is_none()
        && (consent != Consent::Enabled || budget.is_none())
    {
        return write(Deed::Deleted, Write::Delete);
    }
    if is_discovered(scaler) && scaler.target.as_ref() != only {
        let patch = Patch::default().set(&["spec"], spec).annotate(keys::DISCOVERED, describe(only));
        return write(Deed::Marked, patch.guarded(&scaler.meta));
    }
    let stored: ScalerStatus = serde_json::from_value(scaler.status.clone()).unwrap_or_default();
    let status = status(survey, scaler, budget, consent, &targets, record, &stored);
    (status != stored).then(|| write(Deed::Recorded, Write::Status(json!({"status": status}))))?
}

fn create(budget: &Budget, spec: &Value, target: Option<&Target>) -> Action {
    let (meta, api) = (&budget.meta, Kind::Budget.api());
    let owner = json!({"apiVersion": api.version, "kind": api.name, "name": meta.name, "uid": meta.uid, "controller": true});
    let metadata = json!({"name": meta.name, "ownerReferences": [owner], "annotations": {keys::DISCOVERED: describe(target)}});
    let object = json!({"apiVersion": Kind::Scaler.api().version, "kind": Kind::Scaler.name(), "metadata": metadata, "spec": spec});
    Action::on(Deed::Created, Kind::Scaler, meta, Write::Create(object))
}

/// The scalable workloads behind the budget's pods or, while there are none, those whose pods it would select.
fn targets(cluster: &Cluster, budget: &Budget) -> BTreeSet<Target> {
    let (namespace, pods) = (&budget.meta.namespace, cluster.pods_covered_by(budget));
    if !pods.is_empty() {
        let owners = pods.iter().filter_map(|pod| cluster.owner(namespace, cluster.top_owner(pod)?));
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
    survey: &Survey<'_>,
    scaler: &Scaler,
    budget: Option<&Budget>,
    consent: Consent,
    targets: &BTreeSet<Target>,
    record: &Record<'_>,
    stored: &ScalerStatus,
) -> ScalerStatus {
    let cluster = survey.cluster;
    let pods = budget.map(|budget| cluster.pods_covered_by(budget)).unwrap_or_default();
    let in_flight = |pod: &&Pod| {
        let Flight { method, deadline, .. } = flight(cluster, pod)?;
        let (node, method) = (pod.node.as_deref().unwrap_or_default().to_owned(), method.to_owned());
        Some(MoveStatus { pod: pod.meta.name.to_string(), node, method, deadline: to_the_second(deadline) })
    };
    let moves: Vec<_> = pods.iter().filter_map(in_flight).collect();
    let workloads = pods.iter().filter_map(|pod| cluster.owner(&pod.meta.namespace, cluster.top_owner(pod)?));
    let surges: BTreeMap<_, _> =
        workloads.filter_map(|it| Some((&it.meta.uid, Surge::on(&it.meta)?.extra_pods()))).collect();
    let extra_pods = surges
        .into_values()
        .fold(tally(moves.iter().filter(|it| it.method == "handover")), i32::saturating_add);

    let missing = ("BudgetNotFound", "there is no PodDisruptionBudget of this name");
    let astray = chosen_target(scaler).filter(|target| !targets.contains(target)).map(|_| {
        ("TargetNotFound", "spec.targetKind and spec.targetName name no workload under this budget")
    });
    let objection = objection(scaler, consent).or(budget.is_none().then_some(missing)).or(astray);
    let (ready_reason, ready_message) =
        objection.unwrap_or(("Watching", "pods are moved when this budget blocks a leaving node"));
    let names: Vec<_> = targets.iter().map(|target| describe(Some(target))).collect();
    let (target_reason, target_message) = match &names[..] {
        [] => ("NoTarget", "the budget selects no scalable workload".to_owned()),
        [only] => ("OneTarget", format!("the budget covers {only}")),
        all => (
            "SeveralTargets",
            format!(
                "the budget covers {}: {}",
                count(all.len(), "workload"),
                join(all.iter().take(10), ", ")
            ),
        ),
    };
    let is_ours = |standing: &&Standing| pods.iter().any(|pod| pod.reference() == standing.pod);
    let blocked = record.standings.iter().filter(|standing| standing.stage <= Stage::Blocked).find(is_ours);
    let blocker = blocked.and_then(|standing| standing.findings.first());
    let blocked_message =
        blocker.map(|it| format!("{}: {}: {}. Remedy: {}", it.code, it.object, it.message, it.remedy));
    let condition = |name: &str, holds: bool, reason: &str, message: &str| {
        Condition::new(name, holds, reason, message).following(
            &stored.conditions,
            scaler.generation,
            survey.now,
        )
    };

    // Other people's evictions show only in the budget, and only for a moment.
    let granted = budget.and_then(|it| it.disrupted.iter().max_by_key(|(_, time)| **time));
    let granted = granted.map(|(pod, time)| Eviction { pod: pod.to_string(), time: to_the_second(*time) });
    let evictions = [stored.last_eviction.clone(), granted, record.last_eviction.cloned()];
    ScalerStatus {
        observed_generation: scaler.generation,
        moves,
        extra_pods,
        last_eviction: evictions.into_iter().flatten().rev().max_by(|a, b| a.time.cmp(&b.time)),
        conditions: vec![
            condition("Ready", objection.is_none(), ready_reason, ready_message),
            condition("SingleTarget", names.len() == 1, target_reason, &target_message),
            condition(
                "Blocked",
                blocker.is_some(),
                if blocker.is_some() { "NeedsAttention" } else { "NothingBlocks" },
                &blocked_message.unwrap_or_default(),
            ),
        ],
        targets: names,
    }
}
