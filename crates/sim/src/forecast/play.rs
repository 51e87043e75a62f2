//! One upgrade, played to its end on a simulated copy of the cluster.

use std::sync::Arc;

use decant_model::Name;
use decant_model::state::{ClusterState, Source};
use decant_model::time::{Period, Timestamp};
use decant_rules::view::ClusterView;

use super::node_loop::NodeLoop;
use super::operator;
use super::options::{Drainer, ForecastOptions, Strategy};
use super::record::Record;
use super::roll::InPlaceRoll;
use super::times::{PodTiming, StartTimes};
use super::upgrade::Upgrade;
use crate::cluster::SimCluster;
use crate::node_copy;
use crate::rehearsal::assumptions::nodes_return;
use crate::simulation::Simulation;

/// Ends an upgrade whose timeouts are so long that it would ask for the same eviction almost for ever.
const MOST_STEPS_IN_ONE_PHASE: usize = 50_000;
/// How long after the upgrade its last replacements get to come up.
const AFTERMATH: Period = Period::seconds(2 * 60 * 60);

/// What every play of a forecast starts from.
pub(super) struct Setting<'s> {
    pub cluster: &'s ClusterState,
    pub now: Timestamp,
    pub nodes: &'s [Name],
    pub start_times: Arc<StartTimes>,
    pub resolution: Period,
}

pub(super) struct Play {
    pub record: Record,
    /// What it asked for, and the cluster did not hold.
    pub lacking: Vec<Source>,
}

/// The seed decides what is left to chance: where pods are placed, and how soon they start.
pub(super) fn play(setting: &Setting<'_>, options: &ForecastOptions, seed: u64) -> Play {
    let mut state = nodes_return(setting.cluster);
    if options.drainer == Drainer::KubectlWithOperator {
        operator::install(&mut state);
    }
    // What is lost without consent has been told already, and a forecast goes on to what comes next.
    let options = &options.clone().with_kubectl_consent();
    match (options.drainer, options.strategy) {
        (Drainer::Decant, Strategy::InPlace) => {
            let roll = InPlaceRoll::new(&state, setting.nodes, options, setting.now);
            run(roll, state, setting, options, seed)
        }
        _ => run(NodeLoop::new(&mut state, setting.nodes, options), state, setting, options, seed),
    }
}

fn run(
    upgrade: impl Upgrade,
    state: ClusterState,
    setting: &Setting<'_>,
    options: &ForecastOptions,
    seed: u64,
) -> Play {
    let start = ClusterView::new(setting.cluster, setting.now).tolerating_gaps();
    let timing = PodTiming::new(&setting.start_times, setting.resolution, options, seed);
    let mut simulation = Simulation::new(upgrade, state, &start, setting.nodes, timing);
    simulation.cluster.flatten();
    simulation.cluster.resume_unschedulable(setting.cluster);
    simulation.cluster.score_nodes(seed);
    add_nodes(&mut simulation.cluster, setting.cluster, options);
    let mut record = Record::new(setting.cluster, setting.now, options.drainer);

    let mut steps_in_phase = 0;
    while steps_in_phase < MOST_STEPS_IN_ONE_PHASE {
        let phases_before = record.timeline.changes;
        let mut output = simulation.step(&start);
        simulation.cluster.race(&mut output.batches);
        record.note_step(simulation.cluster.state(), &output);
        let engine_due = simulation.perform(&output, &[]);
        let upgrade = &mut simulation.engine.controller;
        let upgrade_due = upgrade.act(&mut simulation.cluster, &mut record);
        if upgrade.is_finished() {
            break;
        }
        let Some(changes) = simulation.await_changes(engine_due.into_iter().chain(upgrade_due).min()) else {
            break;
        };
        record.observe(&simulation.cluster, &changes);
        steps_in_phase = if record.timeline.changes == phases_before { steps_in_phase + 1 } else { 0 };
    }
    record.end(simulation.cluster.now(), simulation.engine.controller.is_finished());

    let last_moment = AFTERMATH.after(simulation.cluster.now());
    while let Some(changes) = simulation.await_changes(None)
        && simulation.cluster.now() <= last_moment
    {
        record.observe(&simulation.cluster, &changes);
    }
    Play { record, lacking: start.lacking().into_iter().collect() }
}

fn add_nodes(simulated: &mut SimCluster, cluster: &ClusterState, options: &ForecastOptions) {
    for (name, &count) in &options.added {
        let Some(node) = cluster.node(name) else { continue };
        for number in 1..=count {
            simulated.put(node_copy::of(cluster, node, format!("{name}+{number}").into()));
        }
    }
}
