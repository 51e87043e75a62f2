//! The simulated cluster's objects and its clock.

use decant_model::Name;
use decant_model::objects::{Key, Object, ObjectRef, Stored, Version, Workload};
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use foldhash::HashSet;

use super::creations::Creations;
use super::reaction::{Reaction, Timetable, Timing};
use super::scoring::Scoring;

pub struct SimCluster {
    pub(super) state: ClusterState,
    pub(super) now: Timestamp,
    pub(super) creations: Creations,
    /// Pods that found no node, and owners whose pods were refused. They try again when something leaves.
    pub(super) awaiting_room: Vec<Reaction>,
    /// The UIDs of the pods that this scheduler has found no node for. The real one's word may be out of date.
    pub(super) turned_away: HashSet<Name>,
    /// Without it, the scheduler takes the first node that passes its filters.
    pub(super) scoring: Option<Scoring>,
    pub(super) elections: Vec<Election>,
    timetable: Timetable,
    timing: Box<dyn Timing>,
    revision: u64,
    changes: Vec<Change>,
}

/// A leader was evicted, or passed its role on.
#[derive(Clone, Debug)]
pub struct Election {
    pub leader: ObjectRef,
    pub node: Name,
}

/// One write to the store, as a watch would tell it.
#[derive(Clone, Debug)]
pub struct Change {
    pub key: Key,
    pub old: Option<Object>,
    pub new: Option<Object>,
}

impl SimCluster {
    /// Starts from a copy of this cluster, with every component at rest.
    pub fn new(start: &ClusterState, now: Timestamp, timing: impl Timing + 'static) -> Self {
        Self {
            state: start.overlay(),
            now,
            creations: Creations::default(),
            awaiting_room: Vec::new(),
            turned_away: HashSet::default(),
            scoring: None,
            elections: Vec::new(),
            timetable: Timetable::default(),
            timing: Box::new(timing),
            revision: 0,
            changes: Vec::new(),
        }
    }

    /// From now on the scheduler scores nodes. Seed 0 is its likeliest choice each time, and any other adds chance.
    pub fn score_nodes(&mut self, seed: u64) {
        self.scoring = Some(Scoring::new(&self.state, seed));
    }

    /// Puts requests that are sent at once in the order of their arrival, which decides who gets the last room.
    pub fn race<T>(&mut self, requests: &mut [T]) {
        if let Some(scoring) = &mut self.scoring {
            scoring.shuffle(requests);
        }
    }

    /// For a simulation in which most pods will move.
    pub fn flatten(&mut self) {
        self.state.flatten();
    }

    pub fn state(&self) -> &ClusterState {
        &self.state
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// The changes since the last call, in order.
    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    pub fn next_reaction_at(&self) -> Option<Timestamp> {
        self.timetable.next_time()
    }

    /// Does every reaction that is due by this time.
    pub fn advance_to(&mut self, time: Timestamp) {
        while self.do_next_reaction(time) {}
        self.now = self.now.max(time);
    }

    /// Does one reaction, if any is due by this time.
    pub fn do_next_reaction(&mut self, time: Timestamp) -> bool {
        let Some((due, reaction)) = self.timetable.take_due(time) else { return false };
        self.now = self.now.max(due);
        match reaction {
            Reaction::SyncOwner { namespace, owner } => self.sync_owner(&namespace, &owner),
            Reaction::SyncDeployment(key) => self.sync_deployment(&key),
            Reaction::SyncBudget(key) => self.sync_budget(&key),
            Reaction::Schedule(key) => self.schedule(&key),
            Reaction::Start(key) => self.start_pod(&key),
            Reaction::ResyncStatus(key) => self.resync_status(&key),
            Reaction::Publish(key) => self.publish(&key),
            Reaction::Finish(key) => self.finish_pod(&key),
            Reaction::Stop(key) => self.stop_pod(&key),
            Reaction::Detach(key) => self.remove(&key),
        }
        true
    }

    /// Stores the object under a new resource version. As in Kubernetes, a write that changes nothing is none.
    pub fn put(&mut self, object: impl Into<Object>) {
        let mut object = object.into();
        let key = object.key();
        let old = self.state.object(&key).cloned();
        if old.as_ref() == Some(&object) {
            return;
        }
        self.revision += 1;
        object.meta_mut().version = Version(format!("simulated-{}", self.revision).into());
        self.state.apply(object.clone());
        self.announce(Change { key, old, new: Some(object) });
    }

    pub fn remove(&mut self, key: &Key) {
        if let Some(old) = self.state.remove(key) {
            self.announce(Change { key: key.clone(), old: Some(old), new: None });
        }
    }

    /// A copy to edit and [`put`](Self::put) back.
    pub fn copy_of<T: Stored + Clone>(&self, key: &Key) -> Option<T> {
        T::within(self.state.object(key)?).cloned()
    }

    pub fn copy_of_workload(&self, key: &Key) -> Option<Workload> {
        self.state.object(key)?.as_workload().cloned()
    }

    pub(super) fn add_reaction(&mut self, reaction: Reaction) {
        self.add_reaction_after(self.now, reaction);
    }

    pub(super) fn add_reaction_after(&mut self, time: Timestamp, reaction: Reaction) {
        let due = self.timing.delay(&reaction, &self.state, time).after(time);
        self.timetable.add(reaction, due);
    }

    fn announce(&mut self, change: Change) {
        if let Some(scoring) = &mut self.scoring {
            scoring.observe(&self.state, change.old.iter().chain(&change.new));
        }
        self.react_to(&change);
        self.changes.push(change);
    }
}
