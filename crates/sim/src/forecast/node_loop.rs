//! An upgrade as a cloud or a script runs it: a loop that drains each node, and waits for no workload.

use decant_engine::controller::{Context, Controller};
use decant_engine::drain::{DrainOptions, Ended, Task as _};
use decant_engine::drain_command::DrainCommand;
use decant_engine::moves::Orders;
use decant_engine::outbox::Outbox;
use decant_model::Name;
use decant_model::objects::{Node, Taint};
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_rules::maintenance::pacing;
use decant_rules::view::ClusterView;

use super::kubectl::{KubectlDrain, KubectlState};
use super::operator::Operator;
use super::operators_budgets;
use super::options::{Drainer, ForecastOptions, Strategy};
use super::record::Record;
use super::timeline::Phase;
use super::upgrade::Upgrade;
use crate::cluster::SimCluster;
use crate::node_copy;
use crate::simulation::do_what_is_awaited;

pub(super) struct NodeLoop {
    options: ForecastOptions,
    operator: Option<Operator>,
    queued: Vec<Name>,
    out: Vec<(Name, Step)>,
}

enum Step {
    /// Its successor joins at this time.
    Provisioning(Timestamp),
    Kubectl(KubectlDrain),
    Decant(Box<DrainCommand>),
    /// It is back at this time, and is uncordoned unless it was cordoned before the upgrade.
    Maintenance(Timestamp),
    Finished,
}

impl NodeLoop {
    pub fn new(
        cluster: &mut ClusterState,
        nodes: &[Name],
        options: &ForecastOptions,
        now: Timestamp,
    ) -> Self {
        let mut queued = nodes.to_vec();
        if options.drainer == Drainer::Decant && options.roll.selector.is_some() {
            pacing::sort_by_leaders(&ClusterView::new(cluster, now), &mut queued);
        }
        pacing::sort(cluster, &mut queued, options.roll.by.as_deref());
        // As a drain of several nodes does, so that most pods move once.
        for name in nodes.iter().filter(|_| options.drainer == Drainer::Decant) {
            if let Some(mut node) = cluster.node(name).cloned() {
                node.taints.push(Taint::queued());
                cluster.apply(node.into());
            }
        }
        let operator = (options.drainer == Drainer::KubectlWithOperator).then(|| Operator::new(options));
        Self { options: options.clone(), operator, queued, out: Vec::new() }
    }

    fn has_slot_for(&self, cluster: &ClusterState, next: &Name) -> bool {
        let group = |name| pacing::group_of(cluster, name, self.options.roll.by.as_deref());
        self.out.len() < self.options.roll.drain.parallel
            && self.out.iter().all(|(name, _)| group(name) == group(next))
    }

    fn begin_turn(&self, cluster: &mut SimCluster, record: &mut Record, name: &Name) -> Step {
        match self.options.strategy {
            Strategy::InPlace => self.begin_drain(cluster, record, name),
            Strategy::Replace => {
                record.timeline.enter(name, Phase::Provisioning, cluster.now());
                Step::Provisioning(self.options.times.node.after(cluster.now()))
            }
        }
    }

    fn begin_drain(&self, cluster: &mut SimCluster, record: &mut Record, name: &Name) -> Step {
        record.timeline.enter(name, Phase::Draining, cluster.now());
        if self.options.drainer != Drainer::Decant {
            return Step::Kubectl(KubectlDrain::start(cluster, record, name, &self.options));
        }
        let mut options = DrainOptions { timeout: None, ..self.options.roll.drain.clone() };
        options.policy.node_returns = false;
        Step::Decant(Box::new(
            DrainCommand::new(cluster.state(), vec![name.clone()], options, cluster.now()).simulated(),
        ))
    }

    fn end_drain(&self, cluster: &mut SimCluster, record: &mut Record, name: &Name) -> Step {
        record.note_drain_ended(cluster, name);
        match self.options.strategy {
            Strategy::InPlace => {
                record.timeline.enter(name, Phase::Out, cluster.now());
                cluster.power_off(name, |pod| record.follows(pod));
                Step::Maintenance(self.options.times.node.after(cluster.now()))
            }
            Strategy::Replace => {
                cluster.retire(name);
                Step::Finished
            }
        }
    }

    /// Returns the node's next step, and when that is due.
    fn advance(
        &self,
        cluster: &mut SimCluster,
        record: &mut Record,
        name: &Name,
        step: Step,
    ) -> (Step, Option<Timestamp>) {
        let now = cluster.now();
        let next = match step {
            Step::Provisioning(due) | Step::Maintenance(due) if due > now => return (step, Some(due)),
            Step::Provisioning(_) => {
                if let Some(successor) =
                    cluster.state().node(name).map(|node| successor(cluster.state(), node))
                {
                    cluster.put(successor);
                }
                self.begin_drain(cluster, record, name)
            }
            Step::Kubectl(mut drain) => match drain.advance(cluster, record, self.operator.as_ref()) {
                KubectlState::Running(due) => return (Step::Kubectl(drain), Some(due)),
                KubectlState::Drained => self.end_drain(cluster, record, name),
                KubectlState::Failed(holds) => {
                    let blockers = record.note_holds(holds);
                    record.clear_block(cluster, name, blockers);
                    self.end_drain(cluster, record, name)
                }
            },
            Step::Decant(drain) => {
                record.note_progress(drain.progress());
                do_what_is_awaited(cluster, drain.progress());
                operators_budgets::open_awaited(cluster, record, drain.progress());
                let Some(conclusion) = drain.conclusion() else { return (Step::Decant(drain), None) };
                let (blockers, others) = conclusion.findings.into_iter().partition(|it| it.blocks());
                record.note_findings(others);
                if conclusion.result != Ended::Done && !record.clear_block(cluster, name, blockers).is_empty()
                {
                    self.begin_drain(cluster, record, name)
                } else {
                    self.end_drain(cluster, record, name)
                }
            }
            Step::Maintenance(_) => {
                cluster.power_on(name);
                let was_cordoned = record.start.node(name).is_some_and(|node| node.cordoned);
                cluster.edit_node(name, |node| node.cordoned = was_cordoned);
                Step::Finished
            }
            Step::Finished => Step::Finished,
        };
        (next, Some(now))
    }

    fn drains(&mut self) -> impl Iterator<Item = &mut DrainCommand> {
        self.out.iter_mut().filter_map(|(_, step)| match step {
            Step::Decant(drain) => Some(drain.as_mut()),
            _ => None,
        })
    }
}

fn successor(cluster: &ClusterState, node: &Node) -> Node {
    node_copy::of(cluster, node, format!("{}+new", node.meta.name).into())
}

impl Upgrade for NodeLoop {
    fn act(&mut self, cluster: &mut SimCluster, record: &mut Record) -> Option<Timestamp> {
        let mut due = Vec::new();
        for (name, step) in std::mem::take(&mut self.out) {
            let (step, step_due) = self.advance(cluster, record, &name, step);
            due.extend(step_due);
            if !matches!(step, Step::Finished) {
                self.out.push((name, step));
            }
        }
        record.timeline.end_turns_except(cluster.now(), |name| self.out.iter().any(|(out, _)| out == name));
        while self.queued.first().is_some_and(|next| self.has_slot_for(cluster.state(), next)) {
            let name = self.queued.remove(0);
            let step = self.begin_turn(cluster, record, &name);
            self.out.push((name, step));
            due.push(cluster.now());
        }
        due.into_iter().min()
    }
}

impl Controller for NodeLoop {
    fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        if let Some(operator) = &mut self.operator {
            operator.order_moves(view, orders);
        }
        for drain in self.drains() {
            drain.order_moves(view, orders);
        }
    }

    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        for drain in self.drains() {
            drain.reconcile(context, outbox);
        }
    }

    fn is_finished(&self) -> bool {
        self.queued.is_empty() && self.out.is_empty()
    }
}
