//! What takes the nodes through their turns in a play, and the machines that its commands act on.

use std::collections::BTreeMap;

use decant_engine::command::{Command, CommandEnd};
use decant_engine::controller::Controller;
use decant_engine::{Engine, Output};
use decant_model::time::{Period, Timestamp};

use super::record::Record;
use crate::cluster::{Change, SimCluster};
use crate::simulation::Participant;

/// The engine steps it as any controller, and then it acts for whoever else takes part.
pub(super) trait Upgrade: Controller {
    /// Does what kubectl and people do. Returns when it is next due, if nothing changes before.
    fn act(&mut self, cluster: &mut SimCluster, record: &mut Record) -> Option<Timestamp>;
}

pub(super) struct Playback {
    pub record: Record,
    /// How long a command keeps its machine down.
    node_time: Period,
    /// When each command that is running will end.
    running: BTreeMap<Command, Timestamp>,
}

impl Playback {
    pub fn new(record: Record, node_time: Period) -> Self {
        Self { record, node_time, running: BTreeMap::new() }
    }

    /// Returns when a command next ends, which is now if one just has.
    fn run_commands<U: Upgrade>(
        &mut self,
        engine: &mut Engine<U>,
        cluster: &mut SimCluster,
        commands: &[Command],
    ) -> Option<Timestamp> {
        let now = cluster.now();
        for command in commands {
            if !self.running.contains_key(command) {
                self.record.note_drain_ended(cluster, &command.node);
                cluster.power_off(&command.node, |pod| self.record.follows(pod));
                self.running.insert(command.clone(), self.node_time.after(now));
            }
        }
        let next_end = self.running.values().min().copied();
        for (command, _) in self.running.extract_if(.., |_, end| *end <= now) {
            cluster.power_on(&command.node);
            engine.note_end(command, CommandEnd::SUCCESS);
        }
        next_end
    }
}

impl<U: Upgrade> Participant<U> for Playback {
    const MOST_STEPS_WITHOUT_PROGRESS: usize = 50_000;

    fn stepped(&mut self, _: &U, cluster: &mut SimCluster, output: &mut Output) {
        cluster.race(&mut output.batches);
        self.record.note_step(cluster.state(), output);
    }

    fn act(
        &mut self,
        engine: &mut Engine<U>,
        cluster: &mut SimCluster,
        output: &Output,
    ) -> Option<Timestamp> {
        let command_ends = self.run_commands(engine, cluster, &output.commands);
        command_ends.into_iter().chain(engine.controller.act(cluster, &mut self.record)).min()
    }

    fn changed(&mut self, cluster: &SimCluster, changes: &[Change]) {
        self.record.observe(cluster, changes);
    }

    fn progress(&self) -> usize {
        self.record.timeline.changes
    }
}
