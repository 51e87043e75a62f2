//! Runs a job against a cluster: look, decide, write, and wait for something to change.

use std::pin::pin;
use std::time::Duration;

use decant_engine::action::{Action, Outcome};
use decant_engine::drain::{Conclusion, NodeState, Task};
use decant_engine::moves::{Batch, MoveProgress};
use decant_model::time::{Period, Timestamp};
use decant_rules::view::ClusterView;
use futures::FutureExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::events::ApiEvent;
use crate::mirror::Mirror;
use crate::write;

/// Lets a burst of changes be decided on once.
const BREATH: Duration = Duration::from_millis(5);
/// How long a decision waits for a source that is still being read.
const CATCH_UP: Duration = Duration::from_millis(500);

/// The observer shows the passing of time, so it hears from us at least this often.
const TICK: Period = Period::seconds(1);

/// Whoever is telling the user.
pub trait Observer {
    fn wrote(&mut self, action: &Action);
    /// `lag` says why the view may be out of date.
    fn looked(&mut self, nodes: &[NodeState], standings: &[MoveProgress], lag: Option<&str>);
}

pub async fn run(
    mirror: &Mirror,
    job: &mut impl Task,
    observer: &mut impl Observer,
    interrupt: impl Future<Output = ()>,
) -> Conclusion {
    let mut interrupt = pin!(interrupt.fuse());
    let mut changes = mirror.changes();
    let mut writes = JoinSet::new();
    loop {
        let _ = timeout(CATCH_UP, mirror.wait_for(|state| state.lag().is_none().then_some(()))).await;
        if (&mut interrupt).now_or_never().is_some() {
            job.interrupt(Timestamp::now());
        }
        changes.mark_unchanged();
        let next_look = Instant::now() + BREATH;
        let (pass, lacking, lag) = mirror.read(|state| {
            let view = ClusterView::new(&state.cluster, Timestamp::now());
            (job.step(&view), view.lacking(), state.lag())
        });
        observer.looked(&job.nodes(), &pass.standings, lag.as_deref());
        if let Some(conclusion) = job.conclusion() {
            return conclusion;
        }
        mirror.follow(lacking);
        for batch in pass.batches {
            let mirror = mirror.clone();
            writes.spawn(async move { (perform_and_tell(&mirror, &batch).await, batch) });
        }

        let rest = pass.wake_at.map_or(TICK, |time| Period::between(Timestamp::now(), time).min(TICK));
        let mut answered = None;
        tokio::select! {
            () = &mut interrupt => job.interrupt(Timestamp::now()),
            Some(result) = writes.join_next() => answered = Some(result),
            _ = changes.changed() => {}
            () = sleep(rest.0) => {}
        }
        sleep_until(next_look).await;
        for (outcomes, batch) in
            answered.into_iter().chain(std::iter::from_fn(|| writes.try_join_next())).flatten()
        {
            job.memory().record(&batch, &outcomes, Timestamp::now());
            let done = batch.actions.iter().zip(&outcomes).filter(|(_, outcome)| **outcome == Outcome::Done);
            done.for_each(|(action, _)| observer.wrote(action));
        }
    }
}

/// An Event that may not be written is no reason to stop: the user is told as well.
async fn perform_and_tell(mirror: &Mirror, batch: &Batch) -> Vec<Outcome> {
    let outcomes = write::perform(mirror, batch).await;
    let done = batch.actions.iter().zip(&outcomes).filter(|(_, outcome)| **outcome == Outcome::Done);
    let events: Vec<_> = mirror.read(|state| {
        done.flat_map(|(action, _)| &action.events)
            .filter_map(|it| ApiEvent::of(&state.cluster, it))
            .collect()
    });
    for event in events {
        let _ = event.write(mirror.api()).await;
    }
    outcomes
}
