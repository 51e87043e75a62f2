//! Where each of a policy's nodes stands, and what keeps the next from starting.

use decant_model::marks::{Declaration, Declarer};
use decant_model::objects::{
    DueState, MaintenancePolicy, Node, NodeDrain, NodePhase, NodeStatus, PolicyAction, PolicySpec, Stored,
};
use decant_model::text::{join, shell_word};
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use decant_rules::finding::Finding;
use decant_rules::maintenance::{due, due::Need};
use decant_rules::remedy::Reader;
use decant_rules::view::ClusterView;
use foldhash::HashMap;

use super::names;
use crate::drain::{DrainOptions, refusals};
use crate::lifecycle::reason_to_leave_out;
use crate::node_drain::{self, Hold};
use crate::window;

pub(super) struct Survey<'a> {
    pub policy: &'a MaintenancePolicy,
    /// Those that it has made.
    pub drains: Vec<&'a NodeDrain>,
    /// The longest due first.
    pub nodes: Vec<Surveyed>,
    /// Why it makes no further NodeDrain.
    pub hold: Option<Hold>,
    /// When any of this changes, with no change in the cluster.
    pub changes_at: Option<Timestamp>,
}

pub(super) struct Surveyed {
    pub name: Name,
    pub state: DueState,
    pub since: Timestamp,
    pub message: String,
    pub has_a_node_drain: bool,
    /// A NodeDrain's Event has said why it was passed over.
    pub is_told: bool,
}

impl<'a> Survey<'a> {
    pub fn of(view: &ClusterView<'a>, policy: &'a MaintenancePolicy, defaults: &DrainOptions) -> Self {
        let drains = view.cluster.all::<NodeDrain>().filter(|it| it.policy() == Some(&policy.meta.name));
        let mut survey =
            Self { policy, drains: drains.collect(), nodes: Vec::new(), hold: None, changes_at: None };
        let spec = match &policy.spec {
            Ok(spec) => spec,
            Err(error) => return Self { hold: Some(Hold::fault("InvalidSpec", error)), ..survey },
        };
        survey.hold = hold(view, spec).err();
        survey.changes_at = survey.hold.as_ref().and_then(|hold| hold.until);

        let mut options = node_drain::options(&spec.drain, defaults);
        options.policy.node_returns = spec.action == PolicyAction::Reboot;
        let turns = turns(&survey.drains);
        for node in view.cluster.all::<Node>() {
            let need = due::need(spec, node, view.now);
            let surveyed = match turns.get(&node.meta.name) {
                Some((drain, status)) => Some(in_a_node_drain(node, need, drain, *status)),
                None => survey.without_a_node_drain(view, spec, &options, node, need),
            };
            survey.nodes.extend(surveyed);
        }
        survey.nodes.sort_by_key(|node| node.since);
        survey
    }

    fn without_a_node_drain(
        &mut self,
        view: &ClusterView<'_>,
        spec: &PolicySpec,
        options: &DrainOptions,
        node: &Node,
        need: Need,
    ) -> Option<Surveyed> {
        let name = &node.meta.name;
        let anothers = names::draining(view, name).filter(|it| it.policy() != Some(&self.policy.meta.name));
        let resting = due::resting(node, &self.policy.revision(), view.now);
        let is_told = resting.is_some();
        let (state, since, message, changes_at) = match need {
            _ if spec.action == PolicyAction::Reboot
                && due::selects(spec, node)
                && self.has_left_down(node) =>
            {
                let message = format!(
                    "its NodeDrain was deleted while it was down; once it is sound, run: decant uncordon {}",
                    shell_word(name)
                );
                (DueState::PassedOver, due::last_change(spec, node), message, None)
            }
            Need::Due { .. } if spec.action == PolicyAction::Drain && anothers.is_some() => {
                return anothers.map(|drain| in_a_node_drain(node, need, drain, drain.status.nodes.first()));
            }
            Need::None => return None,
            Need::NotBefore(time) => {
                self.note_change(Some(time));
                return None;
            }
            Need::Recurring { since, cause, until } => {
                let message =
                    format!("{cause}; remove its annotation {} to have it tried again", keys::HISTORY);
                (DueState::Recurring, since, message, until)
            }
            Need::Due { since, cause } => match resting {
                Some((reason, until)) => (DueState::PassedOver, since, reason, Some(until)),
                None => match self.reason_to_pass(view, spec, options, node) {
                    Some(reason) => (DueState::PassedOver, since, reason, None),
                    None => (DueState::Waiting, since, cause, None),
                },
            },
        };
        self.note_change(changes_at);
        Some(Surveyed { name: name.clone(), state, since, message, has_a_node_drain: false, is_told })
    }

    fn has_left_down(&self, node: &Node) -> bool {
        let Some(declaration) = Declaration::on(node).filter(|it| it.is_down() && node.cordoned) else {
            return false;
        };
        let is_orphaned =
            self.drains.is_empty() && declaration.by == Declarer::NodeDrain(names::of_reboots(self.policy));
        is_orphaned || declaration.by == Declarer::Nobody
    }

    fn reason_to_pass(
        &self,
        view: &ClusterView<'_>,
        spec: &PolicySpec,
        options: &DrainOptions,
        node: &Node,
    ) -> Option<String> {
        let cannot_reboot = due::cannot_reboot(node).filter(|_| spec.action == PolicyAction::Reboot);
        let lacks_consent = || {
            let refusal = refusals(view, &node.meta.name, options).into_iter().next()?;
            let Finding { code, object, message, remedy, .. } =
                refusal.addressed(&Reader::Resource(self.policy.reference()), view.cluster);
            Some(format!("{code}: {object}: {message}. Remedy: {remedy}"))
        };
        let is_anothers = || match names::draining(view, &node.meta.name).and_then(NodeDrain::policy) {
            Some(other) if *other != self.policy.meta.name => {
                Some(format!("MaintenancePolicy {other} is keeping it drained"))
            }
            _ => reason_to_leave_out(view, node, true).map(|finding| finding.message),
        };
        cannot_reboot.map(str::to_owned).or_else(is_anothers).or_else(lacks_consent)
    }

    fn note_change(&mut self, time: Option<Timestamp>) {
        self.changes_at = self.changes_at.into_iter().chain(time).min();
    }

    /// The nodes for which a NodeDrain is still to be made.
    pub fn waiting(&self) -> impl Iterator<Item = &Surveyed> {
        self.nodes.iter().filter(|node| node.state == DueState::Waiting && !node.has_a_node_drain)
    }
}

fn hold(view: &ClusterView<'_>, spec: &PolicySpec) -> Result<(), Hold> {
    let opens = check_spec(view, spec)?;
    if spec.drain.suspend == Some(true) {
        return Err(Hold::wait("Suspended", "spec.suspend is set"));
    }
    if let Some(stop) = due::stop(view.cluster, spec) {
        return Err(Hold::fault(stop.reason, stop.message));
    }
    // Either may be a typing mistake, or a pool that is empty for now.
    if due::selected(view.cluster, spec).next().is_none() {
        return Err(Hold::wait("NoNodes", "it selects no node"));
    }
    let conditions = || spec.when.iter().map(|trigger| &trigger.condition);
    if !due::selected(view.cluster, spec).any(|node| conditions().any(|it| node.condition(it).is_some())) {
        let message = format!("nothing reports {} on the nodes that it selects", join(conditions(), " or "));
        return Err(Hold::wait("NoConditions", message));
    }
    if opens > view.now {
        return Err(Hold::outside_window(opens));
    }
    Ok(())
}

/// Returns when its next window opens.
pub(super) fn check_spec(view: &ClusterView<'_>, spec: &PolicySpec) -> Result<Timestamp, Hold> {
    let names = due::selected(view.cluster, spec).map(|node| &node.meta.name);
    node_drain::check_spec(view.cluster, &spec.drain, names)?;
    window::next_open(spec.drain.windows.as_deref().unwrap_or_default(), view.now)
        .map_err(|error| Hold::fault("InvalidSpec", error))
}

/// The nodes that these NodeDrains are still to see to. One that has just been made has no status yet.
fn turns<'a>(drains: &[&'a NodeDrain]) -> HashMap<&'a Name, (&'a NodeDrain, Option<&'a NodeStatus>)> {
    let mut turns = HashMap::default();
    for &drain in drains {
        if drain.status.started_at.is_none() {
            let names = drain.spec.iter().flat_map(|spec| &spec.node_names).flatten();
            turns.extend(names.map(|name| (name, (drain, None))));
        }
        let is_done = |node: &NodeStatus| node.maintenance.is_some() && !node.is_awaited();
        let nodes = drain.status.nodes.iter().filter(|node| !is_done(node));
        turns.extend(nodes.map(|node| (&node.name, (drain, Some(node)))));
    }
    turns
}

fn in_a_node_drain(node: &Node, need: Need, drain: &NodeDrain, status: Option<&NodeStatus>) -> Surveyed {
    let (since, cause) = match need {
        Need::Due { since, cause } => (since, cause),
        _ => (drain.meta.created, format!("it is in NodeDrain {}", drain.meta.name)),
    };
    let (state, message) = match status {
        None => (DueState::Waiting, cause),
        Some(status) if status.phase == NodePhase::Queued => (DueState::Waiting, cause),
        Some(status) if status.reopened || status.phase == NodePhase::Stopped => {
            (DueState::PassedOver, format!("{cause}, but someone has uncordoned it"))
        }
        Some(status) if status.phase == NodePhase::Drained && !status.is_awaited() => {
            (DueState::Drained, cause)
        }
        Some(status) if status.message.is_empty() => (DueState::InProgress, cause),
        Some(status) => (DueState::InProgress, status.message.clone()),
    };
    let is_told = status.is_some_and(|it| it.phase == NodePhase::Stopped);
    Surveyed { name: node.meta.name.clone(), state, since, message, has_a_node_drain: true, is_told }
}
