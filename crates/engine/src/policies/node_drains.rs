//! When a policy makes a NodeDrain, and when it deletes one.

use decant_model::condition::is_true;
use decant_model::marks::{Declaration, Declarer, History, PassedOver};
use decant_model::objects::{
    DrainSpec, Kind, MaintenancePolicy, Meta, Node, NodeDrain, NodePhase, PolicyAction, PolicySpec,
    ReturnWhen, Stored,
};
use decant_model::parallel::Parallel;
use decant_model::text::{count, join};
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use decant_rules::maintenance::{due, pacing};
use decant_rules::view::ClusterView;
use serde_json::{Value, json};

use super::names;
use super::survey::Survey;
use crate::action::{Action, ActionKind, Write};
use crate::event::{Event, Reason};
use crate::window;
use crate::work_queue::Reconciled;

/// How long a node that was blocked is left alone, unless the next window is later.
const SHORTEST_REST: Period = Period::seconds(60 * 60);

/// The NodeDrain to make now.
pub(super) fn next(view: &ClusterView<'_>, survey: &Survey<'_>) -> Option<Action> {
    let policy = survey.policy;
    let spec = policy.spec.as_ref().ok().filter(|_| survey.hold.is_none())?;
    let selected = due::selected(view.cluster, spec).count();
    let parallel = max_parallel(spec, selected);
    let mut waiting = survey.waiting().map(|node| node.name.clone());
    let mut drain = DrainSpec { node_selector: None, ..spec.drain.clone() };
    drain
        .reason
        .get_or_insert_with(|| format!("MaintenancePolicy {}", policy.meta.name).chars().take(256).collect());

    let (name, nodes) = match spec.action {
        PolicyAction::Reboot => {
            let nodes: Vec<Name> = waiting.take(5_000).collect();
            if nodes.is_empty() || !survey.drains.is_empty() {
                return None;
            }
            drain.return_when = Some(ReturnWhen::Rebooted);
            drain.max_parallel = Some(parallel);
            drain.by.take_if(|label| pacing::is_unknown_label(view.cluster, &nodes, label));
            (names::of_reboots(policy), nodes)
        }
        PolicyAction::Drain => {
            let busy: Vec<&Name> =
                survey.drains.iter().filter(|it| takes_a_slot(it)).filter_map(|it| only_node(it)).collect();
            let group = |name: &Name| pacing::group_of(view.cluster, name, spec.drain.by.as_deref());
            let is_free = |node: &Name| names::draining(view, node).is_none();
            let node =
                waiting.find(|node| is_free(node) && busy.iter().all(|other| group(other) == group(node)));
            let node = node.filter(|_| busy.len() < parallel.of(selected))?;
            (drain.by, drain.max_parallel) = (None, None);
            (names::of_drain(&node), vec![node])
        }
    };
    Some(creation(policy, name, nodes, drain))
}

/// A share is one of the nodes that are selected, and not of those that happen to be due.
pub(super) fn max_parallel(spec: &PolicySpec, selected: usize) -> Parallel {
    match spec.drain.max_parallel.unwrap_or(Parallel::ONE) {
        Parallel::Auto => Parallel::Auto,
        limit => Parallel::Nodes(limit.of(selected)),
    }
}

fn creation(policy: &MaintenancePolicy, name: Name, nodes: Vec<Name>, spec: DrainSpec) -> Action {
    let more = if nodes.len() > 10 { " and more" } else { "" };
    let message = format!(
        "NodeDrain {name} takes {}: {}{more}",
        count(nodes.len(), "node"),
        join(nodes.iter().take(10), ", ")
    );
    // It has no owner, so that deleting the policy does not abandon a node in mid-reboot.
    let annotations = json!({keys::POLICY: policy.meta.name, keys::POLICY_REVISION: policy.revision()});
    let mut spec = json!(DrainSpec { node_names: Some(nodes), ..spec });
    drop_nulls(&mut spec);
    let api = Kind::NodeDrain.api();
    let object = json!({
        "apiVersion": api.version,
        "kind": api.name,
        "metadata": {"name": name, "annotations": annotations},
        "spec": spec,
    });
    Action::on(ActionKind::Created, Kind::NodeDrain, &Meta { name, ..Meta::default() }, Write::Create(object))
        .with_events([Event::normal(policy.key(), Reason::PolicyStarted, message)])
}

/// The CRD takes no null for a field that is not set.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

/// A drain that is blocked keeps trying, and does not keep the next bad node waiting.
fn takes_a_slot(drain: &NodeDrain) -> bool {
    !is_true(&drain.status.conditions, "Blocked") && phase(drain) != NodePhase::Drained
}

fn phase(drain: &NodeDrain) -> NodePhase {
    drain.status.nodes.first().map(|node| node.phase).unwrap_or_default()
}

fn only_node(drain: &NodeDrain) -> Option<&Name> {
    drain.spec.as_ref().ok().filter(|spec| spec.return_when.is_none())?.node_names.as_ref()?.first()
}

fn policy_of<'a>(
    view: &ClusterView<'a>,
    drain: &NodeDrain,
) -> Option<(&'a MaintenancePolicy, &'a PolicySpec)> {
    let policy = view.cluster.get::<MaintenancePolicy>("", drain.policy()?)?;
    Some((policy, policy.spec.as_ref().ok()?)).filter(|_| policy.meta.deleted.is_none())
}

/// The `Drain` policies that are in force, by name.
pub(super) fn draining_policies<'a>(
    view: &ClusterView<'a>,
) -> impl Iterator<Item = (&'a Name, &'a PolicySpec)> + use<'a> {
    let policies = view.cluster.all::<MaintenancePolicy>();
    let specs = policies.filter_map(|policy| Some((&policy.meta.name, policy.spec.as_ref().ok()?)));
    specs.filter(|(_, spec)| spec.action == PolicyAction::Drain && spec.drain.suspend != Some(true))
}

fn is_outdated(view: &ClusterView<'_>, drain: &NodeDrain) -> bool {
    policy_of(view, drain)
        .is_none_or(|(it, _)| !drain.meta.annotations.is(keys::POLICY_REVISION, &it.revision()))
}

/// Deletes a policy's NodeDrain once it has done its work, and its nodes' histories say so.
pub(super) fn end(view: &ClusterView<'_>, drain: &NodeDrain) -> Reconciled {
    let ends_at = match only_node(drain) {
        Some(node) => drain_ends_at(view, drain, node),
        None => are_reboots_over(view, drain).then_some(view.now),
    };
    let is_on_record = || histories(view, drain).iter().all(|(node, history)| History::of(node) == *history);
    match ends_at.filter(|_| drain.meta.deleted.is_none()) {
        Some(time) if time > view.now => Reconciled::at(time),
        Some(_) if is_on_record() => {
            let deletion = Action::on(ActionKind::Deleted, Kind::NodeDrain, &drain.meta, Write::Delete);
            Some(deletion.with_events(return_of_its_node(view, drain))).into()
        }
        _ => Reconciled::default(),
    }
}

fn return_of_its_node(view: &ClusterView<'_>, drain: &NodeDrain) -> Option<Event> {
    let node = view.cluster.node(only_node(drain)?).filter(|_| phase(drain) != NodePhase::Queued)?;
    let cause = match policy_of(view, drain) {
        None => "its policy is gone or invalid",
        Some((_, spec)) if due::has_cleared(spec, node) => "its condition has cleared",
        Some(_) => "its policy has changed",
    };
    Some(Event::normal(
        node.key(),
        Reason::NodeReturned,
        format!("node {} is given back, since {cause}", node.meta.name),
    ))
}

fn has_cleared(view: &ClusterView<'_>, drain: &NodeDrain, node: &Node) -> bool {
    policy_of(view, drain).is_some_and(|(_, spec)| due::has_cleared(spec, node))
}

fn drain_ends_at(view: &ClusterView<'_>, drain: &NodeDrain, name: &Name) -> Option<Timestamp> {
    // It is not opened only for another policy to drain it again.
    let is_anothers = |node: &Node| {
        draining_policies(view)
            .any(|(policy, spec)| Some(policy) != drain.policy() && due::matches(spec, node))
    };
    let may_be_kept = match phase(drain) {
        NodePhase::Queued | NodePhase::Stopped => false,
        NodePhase::Drained => true,
        _ => !is_outdated(view, drain),
    };
    if may_be_kept && view.cluster.node(name).is_some_and(is_anothers) {
        return None;
    }
    let policy = policy_of(view, drain).filter(|(_, spec)| spec.action == PolicyAction::Drain);
    let Some(((_, spec), node)) = policy.zip(view.cluster.node(name)) else { return Some(view.now) };
    if has_cleared(view, drain, node) {
        let soak = spec.drain.soak.filter(|_| phase(drain) != NodePhase::Queued).unwrap_or_default();
        return Some(soak.after(due::last_change(spec, node)));
    }
    let is_over = match phase(drain) {
        // Giving it back now would only let pods land on a node that is being removed.
        _ if node.meta.deleted.is_some() => false,
        _ if !due::selects(spec, node) => true,
        NodePhase::Drained => false,
        NodePhase::Queued => is_outdated(view, drain) || due::stop(view.cluster, spec).is_some(),
        _ => is_outdated(view, drain),
    };
    is_over.then_some(view.now)
}

fn are_reboots_over(view: &ClusterView<'_>, drain: &NodeDrain) -> bool {
    let status = &drain.status;
    let is_declared = |name: &Name| {
        let declaration = view.cluster.node(name).and_then(Declaration::on);
        declaration.is_some_and(|it| it.by == Declarer::NodeDrain(drain.meta.name.clone()))
    };
    let has_a_node_out = status.nodes.iter().any(|node| node.is_out() || is_declared(&node.name));
    let has_a_node_to_come =
        status.started_at.is_none() || status.nodes.iter().any(|it| it.phase != NodePhase::Drained);
    // One that cannot go on is made again, if that is likely to help.
    let has_lost_a_node = status.conditions.iter().any(|it| it.reason == "NodeNotFound");
    let is_stuck = is_true(&status.conditions, "Blocked");
    !has_a_node_out && (!has_a_node_to_come || has_lost_a_node || (is_stuck && is_outdated(view, drain)))
}

/// The histories that this NodeDrain adds to.
pub(super) fn histories<'a>(view: &ClusterView<'a>, drain: &NodeDrain) -> Vec<(&'a Node, History)> {
    let Some((_, spec)) = policy_of(view, drain) else { return Vec::new() };
    if let Some(node) = only_node(drain).and_then(|name| view.cluster.node(name)) {
        let mut history = History::of(node);
        if phase(drain) != NodePhase::Queued && has_cleared(view, drain, node) {
            history.add_drain(drain.meta.created);
        }
        return vec![(node, history)];
    }
    let next_window = window::next_start(spec.drain.windows.as_deref().unwrap_or_default(), view.now);
    let mut histories = Vec::new();
    for finding in drain.status.left_out.iter().filter(|it| it.severity != "info") {
        let Some(node) = view.cluster.node(&finding.object.name) else { continue };
        let mut history = History::of(node);
        if history.passed_over.as_ref().is_none_or(|it| it.node_drain != drain.meta.uid) {
            history.passed_over = Some(PassedOver {
                node_drain: drain.meta.uid.clone(),
                revision: drain.meta.annotations.get(keys::POLICY_REVISION).cloned().unwrap_or_default(),
                until: next_window.unwrap_or_default().max(SHORTEST_REST.after(view.now)),
                reason: format!("{}. Remedy: {}", finding.message, finding.remedy),
            });
        }
        histories.push((node, history));
    }
    histories
}
