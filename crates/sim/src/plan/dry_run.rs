//! A drain that has been run to its end on a simulated cluster.

use std::sync::Arc;

use decant_engine::action::{Action, ActionKind};
use decant_engine::drain::{DrainOptions, Task as _};
use decant_engine::drain_command::DrainCommand;
use decant_engine::write_log::Denial;
use decant_engine::{Engine, Output};
use decant_model::Name;
use decant_model::time::{Period, Timestamp};
use decant_rules::maintenance::not_back::NotBack;
use decant_rules::view::ClusterView;

use super::history::History;
use super::starting_point;
use crate::cluster::SimCluster;
use crate::simulation::{Participant, Prompt, Simulation, do_what_is_awaited};

/// How long after the drain its last replacements are given to find a node.
const FOLLOWED_FOR: Period = Period::seconds(1);

pub(super) struct DryRun {
    pub history: History,
    /// The workloads that are not back, and not on their way either.
    pub not_back: Vec<NotBack>,
    /// Every write that was made.
    pub made: Vec<Arc<Action>>,
    simulation: Simulation<DrainCommand>,
}

#[derive(Default)]
struct Notes {
    history: History,
    made: Vec<Arc<Action>>,
    evictions_and_cordons: usize,
}

impl Participant<DrainCommand> for Notes {
    const MOST_STEPS_WITHOUT_PROGRESS: usize = 2_000;

    fn stepped(&mut self, drain: &DrainCommand, _: &mut SimCluster, output: &mut Output) {
        let is_progress = |it: &&Arc<Action>| matches!(it.kind, ActionKind::Evicted | ActionKind::Cordoned);
        self.evictions_and_cordons += output.made.iter().filter(is_progress).count();
        self.made.extend_from_slice(&output.made);
        self.history.record(output, drain.progress());
    }

    fn act(
        &mut self,
        engine: &mut Engine<DrainCommand>,
        cluster: &mut SimCluster,
        _: &Output,
    ) -> Option<Timestamp> {
        do_what_is_awaited(cluster, engine.controller.progress());
        None
    }

    fn progress(&self) -> usize {
        self.evictions_and_cordons
    }
}

impl DryRun {
    /// What the drain asks for and cannot find is noted in `start`.
    pub fn of(start: &ClusterView<'_>, nodes: &[Name], options: &DrainOptions, denials: &[Denial]) -> Self {
        let options = DrainOptions { timeout: None, ..options.clone().presuming_hooks() };
        let state = starting_point::of(start.cluster, nodes);
        let drain = DrainCommand::new(&state, nodes.to_vec(), options, start.now)
            .simulated()
            .presuming_consent()
            .ignoring_spread();
        let mut simulation = Simulation::new(drain, state, start, nodes, Prompt);
        let mut notes = Notes::default();
        simulation.run(start, denials, &mut notes);
        let Notes { history, made, .. } = notes;

        simulation.cluster.advance_to(FOLLOWED_FOR.after(simulation.cluster.now()));
        let end = ClusterView::new(simulation.cluster.state(), simulation.cluster.now());
        let mut not_back = simulation.engine.controller.not_back(&end);
        not_back.retain(|workload| !workload.is_on_its_way());
        drop(end);
        Self { history, not_back, made, simulation }
    }

    pub fn drain(&self) -> &DrainCommand {
        &self.simulation.engine.controller
    }

    /// As the drain left it.
    pub fn cluster(&self) -> &SimCluster {
        &self.simulation.cluster
    }
}
