//! Looks over the policies now and then, and makes the writes that follow.

use std::collections::BTreeMap;

use decant_model::objects::{Key, Kind, MaintenancePolicy, Node, NodeDrain, Stored};
use decant_model::time::{Period, Timestamp};

use super::survey::Survey;
use super::{node_drains, node_marks, status};
use crate::action::{Action, ActionKind};
use crate::controller::{Context, Controller};
use crate::drain::DrainOptions;
use crate::node_drain::Hold;
use crate::outbox::Outbox;
use crate::work_queue::{Reconciled, WorkQueue};

/// Each look goes over every node, and over the pods of those that wait, so a larger cluster gets fewer.
const SHORTEST_PACE: Period = Period::millis(250);
const PACE_MILLIS_PER_NODE: u64 = 2;

pub struct Policies {
    /// For what a policy leaves unsaid.
    defaults: DrainOptions,
    queue: WorkQueue,
    next_look: Timestamp,
}

impl Policies {
    pub fn new(defaults: DrainOptions) -> Self {
        Self { defaults, queue: WorkQueue::default(), next_look: Timestamp::MIN }
    }
}

impl Controller for Policies {
    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let view = context.view;
        let (cluster, now) = (view.cluster, view.now);
        if self.next_look > now {
            return outbox.wake_by(self.next_look);
        }
        let nodes = cluster.all::<Node>().count() as u64;
        self.next_look = Period::millis(nodes * PACE_MILLIS_PER_NODE).max(SHORTEST_PACE).after(now);

        let mut decided: BTreeMap<Key, Reconciled> = BTreeMap::new();
        // One creation at a time, so that each counts those before it.
        let mut may_create = !outbox
            .writes
            .is_busy_with(|it| it.key.kind == Kind::NodeDrain && it.kind == ActionKind::Created);
        for policy in cluster.all::<MaintenancePolicy>().filter(|it| it.meta.deleted.is_none()) {
            let Some(mut survey) = view.when_read(|| Survey::of(view, policy, &self.defaults)) else {
                continue;
            };
            outbox.wake_if_due_later(survey.changes_at.unwrap_or_default());
            if let Some(creation) = node_drains::next(view, &survey) {
                survey.hold = refusal(&creation, outbox);
                if may_create {
                    // One that keeps being refused must not keep the other policies waiting.
                    may_create = outbox.is_observing() || survey.hold.is_some();
                    decided.insert(creation.key.clone(), Some(creation).into());
                }
            }
            decided.insert(policy.key(), status::next(&survey, outbox.is_observing(), now));
        }
        for drain in cluster.all::<NodeDrain>().filter(|it| it.policy().is_some()) {
            decided.insert(drain.key(), node_drains::end(view, drain));
        }
        decided.extend(node_marks::writes(view).map(|action| (action.key.clone(), Some(action).into())));

        self.queue.extend(decided.keys().cloned());
        self.queue.work(outbox, now, |key| decided.remove(key).unwrap_or_default());
    }
}

/// What is yet to be created can carry no Event, so the policy has to say why it is not.
fn refusal(creation: &Action, outbox: &Outbox) -> Option<Hold> {
    let failure = outbox.writes.failure_of(creation).filter(|failure| failure.is_final())?;
    let finding = failure.finding(creation.kind, &creation.object)?;
    Some(Hold::fault("WriteRefused", format!("{}: {}", finding.object, finding.message)))
}
