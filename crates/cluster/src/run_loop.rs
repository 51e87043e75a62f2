//! The one loop that the command line and the operator share: step the engine, make its writes, and wait
//! for something to change.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use decant_engine::action::Action;
use decant_engine::batch::Batch;
use decant_engine::command::{Command, CommandEnd};
use decant_engine::controller::Controller;
use decant_engine::outcome::Outcome;
use decant_engine::{Engine, Output};
use decant_model::Name;
use decant_model::time::{Period, Timestamp};
use decant_rules::view::ClusterView;
use futures::FutureExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::mirror::{Mirror, State};
use crate::tasks::Tasks;
use crate::{hooks, rivals, write};

/// A step is followed by a rest of twice its length, up to this, so that a burst of changes is decided on once.
const LONGEST_REST: Duration = Duration::from_millis(100);

/// Whoever tells the user, or the metrics, what the engine does.
pub trait Observer<C> {
    /// The longest that it may go without hearing of a step, as a display that shows the time needs.
    const TICK: Period = Period::FOREVER;

    /// The mirror stands still meanwhile.
    fn stepped(&mut self, controller: &mut C, output: &Output, state: &State);

    fn answered(&mut self, _action: &Action, _outcome: &Outcome) {}

    /// Waits for one of the engine's commands to end. It may be dropped at any time.
    fn next_command_end(&mut self) -> impl Future<Output = (Command, CommandEnd)> {
        std::future::pending()
    }
}

/// Runs until the controller is finished, or until it is dropped, which also ends its writes.
/// `leaving_taints` adds to the taints that mean that a node is leaving.
pub async fn run<C: Controller, O: Observer<C>>(
    mirror: &Mirror,
    controller: C,
    leaving_taints: &[Name],
    observer: &mut O,
    interrupt: impl Future<Output = ()>,
) -> C {
    let mut engine = Engine::new(controller, format!("{:016x}", fastrand::u64(..)).into());
    let mut interrupt = pin!(interrupt.fuse());
    let mut changes = mirror.changes();
    let mut writes = JoinSet::new();
    let mut hooks = Tasks::default();
    let mut lookups = JoinSet::new();
    let mut named_fights = Vec::new();
    let journal = mirror.journal();
    loop {
        changes.mark_unchanged();
        let started = Instant::now();
        let changed = journal.take();
        let (output, lacking) = mirror.read(|state| {
            let view = ClusterView::new(&state.cluster, Timestamp::now()).with_leaving_taints(leaving_taints);
            let mut output = engine.step(&view, &changed);
            // A fight is told a step later, with the rival's name.
            for fight in std::mem::replace(&mut output.fights, std::mem::take(&mut named_fights)) {
                lookups.spawn(rivals::name(mirror.api().clone(), fight));
            }
            observer.stepped(&mut engine.controller, &output, state);
            (output, view.lacking())
        });
        if engine.controller.is_finished() {
            return engine.controller;
        }
        let rested_at = Instant::now() + (started.elapsed() * 2).min(LONGEST_REST);
        mirror.follow(lacking);
        hooks.keep_running(&output.hooks, |call| hooks::run(mirror.api().clone(), call));
        for batch in output.batches {
            let mirror = mirror.clone();
            writes.spawn(answer(batch, async move |batch| write::perform(&mirror, batch).await));
        }

        let pause = Period::between(Timestamp::now(), output.wake_at.unwrap_or(Timestamp::MAX)).min(O::TICK);
        let mut first_answer = None;
        tokio::select! {
            () = &mut interrupt => engine.controller.interrupt(Timestamp::now()),
            Some(answer) = writes.join_next() => first_answer = Some(answer),
            Some(fight) = lookups.join_next() => named_fights.extend(fight.ok()),
            _ = changes.changed() => {}
            (command, end) = observer.next_command_end() => engine.note_end(command, end),
            (call, end) = hooks.next_end() => engine.note_hook_end(call, end),
            () = sleep(pause.0) => {}
        }
        rest_until(rested_at).await;
        let answers = first_answer.into_iter().chain(std::iter::from_fn(|| writes.try_join_next()));
        for (batch, outcomes) in answers.flatten() {
            engine.record(&batch, &outcomes, Timestamp::now());
            for (action, outcome) in batch.actions.iter().zip(&outcomes) {
                observer.answered(action, outcome);
            }
        }
    }
}

/// Gives every batch an answer, even if its write panics. With none, its lane would stay closed for ever.
async fn answer(batch: Batch, perform: impl AsyncFnOnce(Batch) -> Vec<Outcome>) -> (Batch, Vec<Outcome>) {
    let outcomes = AssertUnwindSafe(perform(batch.clone())).catch_unwind().await;
    let unknown =
        |_| vec![Outcome::Unknown("Decant failed while making this write".to_owned()); batch.actions.len()];
    let outcomes = outcomes.unwrap_or_else(unknown);
    (batch, outcomes)
}

async fn rest_until(time: Instant) {
    // The timer counts whole milliseconds, which is more than most rests.
    if Instant::now() + Duration::from_millis(1) < time {
        sleep_until(time).await;
    } else {
        tokio::task::yield_now().await;
    }
}

#[cfg(test)]
mod tests {
    use decant_engine::drain::DrainOptions;
    use decant_engine::drain_command::DrainCommand;
    use decant_fixtures::*;

    use super::*;

    #[tokio::test]
    async fn a_write_that_panics_is_tried_again() {
        let cluster = cluster(&["a"]);
        let mut engine = Engine::new(
            DrainCommand::new(&cluster, vec!["a".into()], DrainOptions::default(), NOW),
            "test".into(),
        );
        let cordon = engine.step(&ClusterView::new(&cluster, NOW), &[]).batches.remove(0);

        let (batch, outcomes) = answer(cordon.clone(), async |_| panic!("a bug")).await;
        engine.record(&batch, &outcomes, NOW);

        let later = Period::seconds(5).after(NOW);
        assert_eq!(engine.step(&ClusterView::new(&cluster, later), &[]).batches[0].lane, cordon.lane);
    }
}
