//! A drain that has been run to its end on a simulated cluster.

use std::sync::Arc;

use decant_engine::action::Action;
use decant_engine::drain::{Drain, DrainOptions, Task as _};
use decant_engine::write_log::Denial;
use decant_model::Name;
use decant_model::time::Period;
use decant_rules::not_back::NotBack;
use decant_rules::view::ClusterView;

use super::history::History;
use super::starting_point;
use crate::cluster::SimCluster;
use crate::simulation::{Prompt, Simulation};

/// How long after the drain its last replacements are given to find a node.
const AFTERMATH: Period = Period::seconds(1);

pub(super) struct DryRun {
    pub history: History,
    /// The workloads that are not back, and not on their way either.
    pub not_back: Vec<NotBack>,
    /// Every write that was made.
    pub made: Vec<Arc<Action>>,
    simulation: Simulation<Drain>,
}

impl DryRun {
    /// What the drain asks for and cannot find is noted in `start`.
    pub fn of(start: &ClusterView<'_>, nodes: &[Name], options: &DrainOptions, denials: &[Denial]) -> Self {
        let options = DrainOptions { timeout: None, ..options.clone() };
        let drain = Drain::new(nodes.to_vec(), options, start.now).presuming_consent();
        let mut simulation =
            Simulation::new(drain, starting_point::of(start.cluster, nodes), start, nodes, Prompt);
        let mut history = History::default();
        let mut made = Vec::new();
        simulation.finish(start, denials, |drain, output| {
            made.extend_from_slice(&output.made);
            history.record(output, drain.progress());
        });

        simulation.cluster.advance_to(AFTERMATH.after(simulation.cluster.now()));
        let end = ClusterView::new(simulation.cluster.state(), simulation.cluster.now());
        let mut not_back = simulation.task().not_back(&end);
        not_back.retain(|workload| !workload.is_on_its_way());
        drop(end);
        Self { history, not_back, made, simulation }
    }

    pub fn drain(&self) -> &Drain {
        self.simulation.task()
    }

    /// As the drain left it.
    pub fn cluster(&self) -> &SimCluster {
        &self.simulation.cluster
    }
}
