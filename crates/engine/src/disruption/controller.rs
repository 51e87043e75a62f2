//! Decides which budgets and pods to reconcile, and gives way to another controller that does the same.

use std::collections::HashMap;

use decant_model::Name;
use decant_model::objects::{Budget, Key, Object, Pod, Stored};
use decant_model::state::ClusterState;
use decant_model::text::join;
use decant_model::time::{Period, Timestamp, to_the_second};
use decant_rules::budget::{self, DISRUPTION_TIMEOUT};
use decant_rules::view::ClusterView;
use serde_json::json;

use super::status;
use crate::action::{Action, ActionKind};
use crate::controller::{Context, Controller};
use crate::event::{Event, Reason};
use crate::outbox::Outbox;
use crate::work_queue::{Reconciled, WorkQueue};

/// One write may be a person's edit, which must be corrected. This many are a controller's.
const RIVAL_WRITES: u32 = 3;
/// How long a rival must have been silent before we take its budget back.
pub(super) const RIVAL_SILENCE: Period = Period::seconds(120);

#[derive(Default)]
pub struct Disruption {
    queue: WorkQueue,
    /// The budgets whose status someone else has written.
    rivals: HashMap<Key, Rival>,
    has_started: bool,
}

struct Rival {
    name: Name,
    /// What the budget recorded about its last write.
    written: Timestamp,
    /// Its writes since it was last silent, and when we saw the last.
    writes: u32,
    seen: Timestamp,
}

impl Controller for Disruption {
    /// A pod comes as it was too, and so also wakes the budgets that it has left.
    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let Context { view, changed, .. } = *context;
        let ClusterView { cluster, now, .. } = *view;
        for object in changed {
            self.queue.extend(budget::affected_by(cluster, object));
            match object {
                Object::Pod(pod) if pod.targeted_since.is_some() => self.queue.extend([pod.key()]),
                Object::Budget(budget) => self.note_writer(cluster, &budget.key(), now),
                _ => {}
            }
        }
        self.has_started = true;
        self.queue.work(outbox, now, |key| match cluster.object(key) {
            Some(Object::Budget(budget)) => sync(cluster, budget, self.rivals.get(key), now),
            Some(Object::Pod(pod)) => clear_target(pod, now),
            _ => Reconciled::default(),
        });
    }
}

impl Disruption {
    fn note_writer(&mut self, cluster: &ClusterState, key: &Key, now: Timestamp) {
        let Some(budget) = cluster.get::<Budget>(&key.namespace, &key.name) else {
            self.rivals.remove(key);
            return;
        };
        let Some((name, written)) = budget.other_writer.clone() else { return };
        // What was written before we began is a predecessor's work.
        let known = if self.has_started { Timestamp::MIN } else { written };
        let rival = self.rivals.entry(key.clone()).or_insert(Rival {
            name: name.clone(),
            written: known,
            writes: 0,
            seen: Timestamp::MIN,
        });
        if written > rival.written {
            let earlier = if RIVAL_SILENCE.after(rival.seen) > now { rival.writes } else { 0 };
            *rival = Rival { name, written, writes: earlier.saturating_add(1), seen: now };
        }
    }
}

fn sync(cluster: &ClusterState, budget: &Budget, rival: Option<&Rival>, now: Timestamp) -> Reconciled {
    let pods = cluster.pods_covered_by(budget);
    let mut next = status::next(cluster, budget, &pods, now);
    next.events.extend(overlap(cluster, budget, &pods));
    let Some(rival) = rival.filter(|rival| RIVAL_SILENCE.after(rival.seen) > now) else { return next };
    let yields = rival.writes >= RIVAL_WRITES;
    let name = &rival.name;
    let consequence =
        if yields { "so Decant only lowers its allowance while that goes on" } else { "as Decant does" };
    let message =
        format!("{name} writes this budget's status, {consequence}; run one disruption controller only");
    next.events.push(Event::warning(budget.key(), Reason::AnotherDisruptionController, message));
    if yields {
        Reconciled {
            action: next.action.filter(|it| it.kind == ActionKind::Tightened),
            again_at: Some(RIVAL_SILENCE.after(rival.seen)),
            ..next
        }
    } else {
        next
    }
}

/// Told on one pod, and by the first of its budgets, so that a large workload makes one Event.
fn overlap(cluster: &ClusterState, budget: &Budget, pods: &[&Pod]) -> Option<Event> {
    let mut distinct = pods.to_vec();
    distinct.dedup_by(|a, b| a.meta.labels == b.meta.labels);
    distinct.iter().find_map(|pod| {
        let budgets = cluster.budgets_of(pod);
        let names = || join(budgets.iter().map(|it| &it.meta.name), " and ");
        matches!(budgets[..], [first, _, ..] if first.meta.name == budget.meta.name).then(|| {
            let message = format!("the budgets {} all select this pod, so it cannot be evicted", names());
            Event::warning(pod.key(), Reason::MultiplePodDisruptionBudgets, message)
        })
    })
}

/// Withdraws the announcement of a disruption that never came.
fn clear_target(pod: &Pod, now: Timestamp) -> Reconciled {
    let Some(since) = pod.targeted_since.filter(|_| pod.is_active()) else { return Reconciled::default() };
    if DISRUPTION_TIMEOUT.after(since) > now {
        return Reconciled::at(DISRUPTION_TIMEOUT.after(since));
    }
    let condition = json!({
        "type": "DisruptionTarget", "status": "False", "reason": null, "message": null,
        "lastTransitionTime": to_the_second(now),
    });
    Some(Action::on_pod_condition(ActionKind::Recorded, pod, condition)).into()
}
