//! One upgrade, played to its end on a simulated copy of the cluster.

use std::sync::Arc;

use decant_engine::drain::refusals;
use decant_engine::roll::{Roll, RollOptions};
use decant_model::Name;
use decant_model::state::{ClusterState, Source};
use decant_model::time::Period;
use decant_rules::finding::{Code, Finding};
use decant_rules::view::ClusterView;

use super::node_loop::NodeLoop;
use super::options::{Drainer, ForecastOptions, Strategy, Times};
use super::record::Record;
use super::setting::Setting;
use super::times::PodTiming;
use super::upgrade::{Playback, Upgrade};
use super::{certain, consent, operator, roll, starting_point};
use crate::cluster::SimCluster;
use crate::node_copy;
use crate::simulation::Simulation;

/// How long after the upgrade its last replacements get to come up.
const FOLLOWED_FOR: Period = Period::seconds(2 * 60 * 60);

pub(crate) struct Play {
    pub record: Record,
    /// What it asked for, and the cluster did not hold.
    pub lacking: Vec<Source>,
}

/// The seed decides what is left to chance: where pods are placed, and how soon they start.
pub(super) fn play(setting: &Setting<'_>, given: &ForecastOptions, seed: u64) -> Play {
    let mut state = starting_point::of(setting.cluster, setting.nodes);
    if given.drainer == Drainer::KubectlWithOperator {
        operator::install(&mut state);
    }
    // What is lost without consent is told beside the play, which goes on to what comes next.
    let options = given.clone().with_kubectl_consent();
    let options = &if given.drainer == Drainer::Decant { options.with_outages_and_hooks() } else { options };
    if (options.drainer, options.strategy) != (Drainer::Decant, Strategy::InPlace) {
        let (mut play, _) = run(
            NodeLoop::new(&mut state, setting.nodes, options, setting.now),
            state,
            setting,
            options,
            seed,
        );
        certain::add_to(&mut play.record, setting, setting.nodes, given);
        return play;
    }
    let roll_options = RollOptions {
        exec: Some("(the maintenance)".to_owned()),
        // One that is too short is a finding already.
        node_timeout: options.roll.node_timeout.max(Period(options.times.node.0.saturating_mul(2))),
        ..options.roll.clone()
    };
    play_roll(setting, state, given, &roll_options, seed, Roll::expecting_help).0
}

/// The roll as it would run, but that a node is back at once and a pod starts in a moment. It ends where it blocks.
pub(crate) fn play_without_delays(
    view: &ClusterView<'_>,
    nodes: &[Name],
    options: &ForecastOptions,
) -> (Play, Roll) {
    let (cluster, now) = (view.cluster, view.now);
    let setting = Setting { cluster, now, nodes, start_times: Arc::default(), resolution: Period::ZERO };
    let options = &ForecastOptions { times: Times::PROMPT, ..options.clone() };
    // A real roll does not start until its losses are accepted. This also tells what comes next.
    let is_a_loss = |refusal: Finding| matches!(refusal.code, Code::PodEmptyDir | Code::PodUnmanaged);
    let loses_data = nodes.iter().flat_map(|node| refusals(view, node, &options.roll.drain)).any(is_a_loss);
    let presumed = options.clone().with_outages_and_hooks();
    let mut roll_options = if loses_data { presumed.with_kubectl_consent().roll } else { presumed.roll };
    roll_options.drain.timeout = None;
    let (mut play, roll) =
        play_roll(&setting, starting_point::of(cluster, nodes), options, &roll_options, 0, |roll| roll);
    let refused =
        play.record.workloads.iter().filter_map(|it| consent::refusal(view, it, &options.roll.drain));
    play.record.findings.splice(..0, refused.collect::<Vec<_>>());
    (play, roll)
}

/// `given` has only the consent that the user has given.
fn play_roll(
    setting: &Setting<'_>,
    state: ClusterState,
    given: &ForecastOptions,
    options: &RollOptions,
    seed: u64,
    adapt: fn(Roll) -> Roll,
) -> (Play, Roll) {
    let (roll, not_ready) = roll::of(&ClusterView::new(&state, setting.now), setting.nodes, options);
    let to_come = roll.to_come();
    let (mut play, roll) = run(adapt(roll), state, setting, given, seed);
    certain::add_to(&mut play.record, setting, &to_come, given);
    play.record.findings.splice(..0, not_ready);
    (play, roll)
}

fn run<U: Upgrade>(
    upgrade: U,
    state: ClusterState,
    setting: &Setting<'_>,
    options: &ForecastOptions,
    seed: u64,
) -> (Play, U) {
    let start = ClusterView::new(setting.cluster, setting.now).tolerating_gaps();
    let timing = PodTiming::new(&setting.start_times, setting.resolution, options, seed);
    let mut simulation = Simulation::new(upgrade, state, &start, setting.nodes, timing);
    simulation.cluster.flatten();
    simulation.cluster.resume_unschedulable(setting.cluster);
    simulation.cluster.score_nodes(seed);
    add_nodes(&mut simulation.cluster, setting.cluster, options);
    let mut playback =
        Playback::new(Record::new(setting.cluster, setting.now, options.drainer), options.times.node);

    simulation.run(&start, &[], &mut playback);
    let mut record = playback.record;
    record.end(simulation.cluster.now(), simulation.engine.controller.is_finished());

    let last_moment = FOLLOWED_FOR.after(simulation.cluster.now());
    while let Some(changes) = simulation.await_changes(None)
        && simulation.cluster.now() <= last_moment
    {
        record.observe(&simulation.cluster, &changes);
    }
    record.note_elections(&simulation.cluster);
    record.note_broken_spreads(&simulation.cluster);
    (Play { record, lacking: start.lacking().into_iter().collect() }, simulation.engine.controller)
}

fn add_nodes(simulated: &mut SimCluster, cluster: &ClusterState, options: &ForecastOptions) {
    for (name, &count) in &options.added {
        let Some(node) = cluster.node(name) else { continue };
        for number in 1..=count {
            simulated.put(node_copy::of(cluster, node, format!("{name}+{number}").into()));
        }
    }
}
