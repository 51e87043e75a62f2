//! One running Decant: its engine, its watches and its requests in flight.

use decant_engine::batch::{Batch, BatchRun};
use decant_engine::controller::{Context, Controller};
use decant_engine::drain::{Conclusion, Restore, Task as _};
use decant_engine::drain_command::DrainCommand;
use decant_engine::fresh_check::{Query, refreshed};
use decant_engine::moves::Orders;
use decant_engine::operator::Controllers;
use decant_engine::outbox::Outbox;
use decant_engine::roll::Roll;
use decant_engine::surge::SurgeController;
use decant_engine::{Engine, Output};
use decant_model::Name;
use decant_model::objects::{Kind, Object};
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::view::ClusterView;
use decant_sim::cluster::{Change, SimCluster};

use crate::faults::Safeguard;
use crate::watches::Watches;

pub(crate) enum Role {
    Drain(Box<DrainCommand>),
    /// With the number of its upgrade.
    Roll(usize, Box<Roll>),
    /// The `drains` and `policies` controllers.
    NodeDrains(Box<Controllers>),
    Operator(Box<SurgeController>),
    Restore(Box<Restore>),
}

impl Role {
    fn controller(&mut self) -> &mut dyn Controller {
        match self {
            Self::Drain(drain) => drain.as_mut(),
            Self::Roll(_, roll) => roll.as_mut(),
            Self::NodeDrains(drains) => drains.as_mut(),
            Self::Operator(operator) => operator.as_mut(),
            Self::Restore(restore) => restore.as_mut(),
        }
    }

    /// Whether it ends by itself.
    pub fn is_a_command(&self) -> bool {
        !matches!(self, Self::Operator(_) | Self::NodeDrains(_))
    }

    pub fn conclusion(&self) -> Option<Conclusion> {
        match self {
            Self::Drain(drain) => drain.conclusion(),
            Self::Roll(_, roll) => roll.conclusion(),
            Self::Operator(_) | Self::NodeDrains(_) => None,
            Self::Restore(restore) => restore.conclusion(),
        }
    }
}

impl Controller for Role {
    fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        self.controller().order_moves(view, orders);
    }

    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        self.controller().reconcile(context, outbox);
    }

    fn interrupt(&mut self, now: Timestamp) {
        self.controller().interrupt(now);
    }
}

pub(crate) struct Process {
    pub name: Name,
    pub engine: Engine<Role>,
    pub watches: Watches,
    pub batches: Vec<BatchInFlight>,
    pub suspended_until: Timestamp,
    /// When the engine is next stepped, if nothing arrives before.
    pub wake_at: Option<Timestamp>,
    changed: Vec<Object>,
    without: Option<Safeguard>,
}

pub(crate) struct BatchInFlight {
    pub run: BatchRun,
    /// When the answer to its last request arrives.
    pub answered_at: Timestamp,
    pub listed_at: Timestamp,
}

impl Process {
    pub fn start(name: Name, role: Role, cluster: &SimCluster, without: Option<Safeguard>) -> Self {
        let watches = Watches::open(cluster.state(), |object| as_seen(object, &name, without));
        Self {
            engine: Engine::new(role, name.clone()),
            name,
            changed: Kind::ALL.iter().flat_map(|kind| watches.view.objects(*kind)).cloned().collect(),
            watches,
            batches: Vec::new(),
            suspended_until: Timestamp::MIN,
            wake_at: Some(cluster.now()),
            without,
        }
    }

    pub fn next_turn(&self) -> Option<Timestamp> {
        let answers = self.batches.iter().map(|batch| batch.answered_at);
        let soonest = answers.chain(self.wake_at).chain(self.watches.next_arrival()).min()?;
        Some(soonest.max(self.suspended_until))
    }

    pub fn tell(&mut self, change: &Change, arrival: Timestamp) {
        let new = change.new.clone().and_then(|object| as_seen(object, &self.name, self.without));
        self.watches.send(Change { new, ..change.clone() }, arrival);
    }

    /// Steps the engine if anything has arrived or it is due.
    pub fn step(&mut self, now: Timestamp) -> Option<Output> {
        self.changed.extend(self.watches.receive(now));
        if self.changed.is_empty() && self.wake_at.is_none_or(|time| time > now) {
            return None;
        }
        let changed = std::mem::take(&mut self.changed);
        let output = self.engine.step(&ClusterView::new(&self.watches.view, now), &changed);
        // A step takes time, so one that always asks for another cannot stop the clock.
        self.wake_at = output.wake_at.map(|time| time.max(Period::millis(5).after(now)));
        let send = |batch: &Batch| BatchInFlight {
            run: BatchRun::new(batch.clone()),
            answered_at: now,
            listed_at: now,
        };
        self.batches.extend(output.batches.iter().map(send));
        Some(output)
    }

    /// Its view, with these lists read afresh.
    pub fn list(&self, queries: Vec<Query>, cluster: &ClusterState) -> ClusterState {
        let source = if self.without == Some(Safeguard::FreshRead) { &self.watches.view } else { cluster };
        let answer = |query: Query| {
            let found = query.find_in(source).into_iter().cloned();
            (query, found.filter_map(|object| as_seen(object, &self.name, self.without)).collect())
        };
        refreshed(&self.watches.view, queries.into_iter().map(answer).collect())
    }
}

fn as_seen(object: Object, identity: &Name, without: Option<Safeguard>) -> Option<Object> {
    match without {
        Some(safeguard) => safeguard.censor(object, identity),
        None => Some(object),
    }
}
