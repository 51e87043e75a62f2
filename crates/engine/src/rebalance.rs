//! `decant rebalance`: restores broken spread constraints, whoever broke them.

use decant_model::objects::ObjectRef;
use decant_model::time::Timestamp;
use decant_rules::finding::{Finding, Severity, ranked};
use decant_rules::room::arrivals::InFlight;
use decant_rules::spread::{self, Mover};
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;

use crate::controller::{Context, Controller};
use crate::drain::{Conclusion, DrainOptions, Ended, NodeState, Task};
use crate::moves::{MoveProgress, Orders};
use crate::outbox::Outbox;
use crate::rebalancer::{Rebalancer, Terms};

pub struct Rebalance {
    workloads: Vec<ObjectRef>,
    options: DrainOptions,
    rebalancer: Rebalancer,
    is_interrupted: bool,
    progress: Vec<MoveProgress>,
    conclusion: Option<Conclusion>,
}

impl Rebalance {
    /// Each workload has at most as many moves as it has pods.
    pub fn new(view: &ClusterView<'_>, workloads: Vec<ObjectRef>, options: DrainOptions) -> Self {
        let mut rebalancer = Rebalancer::default();
        for replicas in workloads.iter().filter_map(|it| WorkloadPods::named(view.cluster, it, view.now)) {
            rebalancer.track(&replicas.object, None, replicas.active());
        }
        Self { workloads, options, rebalancer, is_interrupted: false, progress: Vec::new(), conclusion: None }
    }
}

impl Controller for Rebalance {
    fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        let DrainOptions { policy, filters, max_extra_pods, .. } = &self.options;
        let terms =
            Terms { policy, filters, max_extra_pods: *max_extra_pods, may_start: !self.is_interrupted };
        self.rebalancer.order_moves(view, &terms, orders);
        if self.is_interrupted {
            self.rebalancer.moving(view).for_each(|pod| orders.give_up_pod(pod));
        }
    }

    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let view = context.view;
        self.rebalancer.note_progress(context.moves);
        outbox.wake_if_due_later(self.rebalancer.wake_at.unwrap_or_default());
        self.progress =
            context.moves.iter().filter(|it| self.workloads.contains(&it.workload)).cloned().collect();
        if self.rebalancer.is_busy() || outbox.writes.pending().next().is_some() {
            return;
        }
        let broken: Vec<Finding> =
            self.rebalancer.findings(view).into_iter().map(|it| it.at(Severity::Blocking)).collect();
        let DrainOptions { policy, filters, .. } = &self.options;
        let mover = Mover { policy, filters, in_flight: &InFlight::default() };
        let still_broken =
            broken.iter().filter_map(|it| WorkloadPods::named(view.cluster, &it.object, view.now));
        let obstacles: Vec<Finding> =
            still_broken.filter_map(|it| spread::obstacle(view, &it, &mover)).collect();
        let findings =
            ranked(broken.iter().chain(&obstacles).chain(self.progress.iter().flat_map(|it| &it.findings)));
        let result = if self.is_interrupted {
            Ended::Interrupted
        } else if findings.iter().any(Finding::blocks) {
            Ended::Blocked
        } else {
            Ended::Done
        };
        self.conclusion = Some(Conclusion::new(result, findings));
    }

    fn interrupt(&mut self, _: Timestamp) {
        self.is_interrupted = true;
    }

    fn is_finished(&self) -> bool {
        self.conclusion.is_some()
    }
}

impl Task for Rebalance {
    fn nodes(&self) -> Vec<NodeState> {
        Vec::new()
    }

    fn progress(&self) -> &[MoveProgress] {
        &self.progress
    }

    fn conclusion(&self) -> Option<Conclusion> {
        self.conclusion.clone()
    }
}
