//! Steps an engine by hand, in unit tests.

use decant_fixtures::*;
use decant_model::objects::Object;
use decant_model::state::ClusterState;
use decant_model::time::Period;
use decant_rules::view::ClusterView;

use crate::action::{Action, ActionKind};
use crate::controller::Controller;
use crate::engine::{Engine, Output};
use crate::outcome::Outcome;

pub fn engine<C: Controller>(controller: C) -> Engine<C> {
    Engine::new(controller, "test".into())
}

/// One step, so many seconds after [`NOW`].
pub fn step_at(
    engine: &mut Engine<impl Controller>,
    cluster: &ClusterState,
    seconds: u64,
    changed: &[Object],
) -> Output {
    engine.step(&ClusterView::new(cluster, Period::seconds(seconds).after(NOW)), changed)
}

/// The first step of a new engine.
pub fn first_step(controller: impl Controller, cluster: &ClusterState, changed: &[Object]) -> Output {
    step_at(&mut engine(controller), cluster, 0, changed)
}

/// Gives every write of a step this outcome, so many seconds after [`NOW`].
pub fn answer(engine: &mut Engine<impl Controller>, output: &Output, seconds: u64, outcome: Outcome) {
    for batch in &output.batches {
        let outcomes = vec![outcome.clone(); batch.actions.len()];
        engine.record(batch, &outcomes, Period::seconds(seconds).after(NOW));
    }
}

pub fn actions(output: &Output) -> impl Iterator<Item = &Action> {
    output.batches.iter().flat_map(|batch| &batch.actions).map(|action| &**action)
}

pub fn kinds(output: &Output) -> Vec<ActionKind> {
    actions(output).map(|action| action.kind).collect()
}
