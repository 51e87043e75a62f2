//! The loop that all controllers share: look at what changed, make the writes, and tell what came of them.

use std::time::Duration;

use decant_cluster::events::ApiEvent;
use decant_cluster::mirror::Mirror;
use decant_cluster::write;
use decant_engine::action::Outcome;
use decant_engine::controller::Controller;
use decant_model::Name;
use decant_model::objects::{Kind, Object};
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::view::ClusterView;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::warn;

use crate::events::Publisher;
use crate::metrics::Metrics;

/// A look is followed by a rest of twice its length, up to this, so that a burst of changes is decided on once.
const LONGEST_REST: Duration = Duration::from_millis(100);

/// Runs until it is dropped, which also ends its writes.
pub async fn run(
    mirror: &Mirror,
    mut controllers: Vec<Box<dyn Controller + '_>>,
    leaving_taints: &[Name],
    metrics: &Metrics,
) {
    let (mut changes, mut writes) = (mirror.changes(), JoinSet::new());
    let publisher = Publisher::start(mirror.api().clone(), metrics);
    let journal = mirror.journal();
    let everything =
        |cluster: &ClusterState| Kind::ALL.iter().flat_map(|kind| cluster.objects(*kind)).cloned().collect();
    let mut changed: Vec<Object> = mirror.read(|state| everything(&state.cluster));
    loop {
        changes.mark_unchanged();
        let started = Instant::now();
        changed.extend(journal.take());
        let (wake_at, lacking) = mirror.read(|state| {
            let (cluster, changed) = (&state.cluster, std::mem::take(&mut changed));
            let view = ClusterView::new(cluster, Timestamp::now()).with_leaving_taints(leaving_taints);
            let mut wake_at = Timestamp::MAX;
            for (position, controller) in controllers.iter_mut().enumerate() {
                let pass = controller.look(&view, &changed);
                wake_at = wake_at.min(pass.wake_at.unwrap_or(Timestamp::MAX));
                publisher.tell(pass.events.iter().filter_map(|event| ApiEvent::of(cluster, event)));
                for batch in pass.batches {
                    // Worded now, while the objects are still there to be named.
                    let events: Vec<_> =
                        batch.actions.iter().map(|it| ApiEvent::of_action(cluster, it)).collect();
                    let mirror = mirror.clone();
                    writes.spawn(
                        async move { (position, write::perform(&mirror, &batch).await, batch, events) },
                    );
                }
            }
            (wake_at, view.lacking())
        });
        let next_look = Instant::now() + (started.elapsed() * 2).min(LONGEST_REST);
        metrics.count_look();
        mirror.follow(lacking);

        let mut answered = None;
        tokio::select! {
            Some(result) = writes.join_next() => answered = Some(result),
            _ = changes.changed() => {}
            () = sleep(Period::between(Timestamp::now(), wake_at).0) => {}
        }
        // The timer counts whole milliseconds, which is more than most rests.
        if Instant::now() + Duration::from_millis(1) < next_look {
            sleep_until(next_look).await;
        } else {
            tokio::task::yield_now().await;
        }
        for (position, outcomes, batch, events) in
            answered.into_iter().chain(std::iter::from_fn(|| writes.try_join_next())).flatten()
        {
            if let Some(controller) = controllers.get_mut(position) {
                controller.record(&batch, &outcomes, Timestamp::now());
            }
            for ((action, outcome), events) in batch.actions.iter().zip(outcomes).zip(events) {
                match &outcome {
                    Outcome::Skipped | Outcome::Stale => continue,
                    Outcome::Done => publisher.tell(events),
                    Outcome::Failed(error) => {
                        warn!(object = %action.object, kind_of_action = ?action.kind_of_action, error, "a write failed")
                    }
                    Outcome::OverBudget => {}
                }
                metrics.count_write(outcome == Outcome::Done);
            }
        }
    }
}
