//! What one process knows of the cluster. Each kind's changes arrive in order, but late, and apart from the others'.

use std::collections::{BTreeMap, VecDeque};

use decant_model::objects::{Kind, Object};
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_sim::cluster::Change;

pub(crate) struct Watches {
    pub view: ClusterState,
    /// With when each arrives.
    underway: BTreeMap<Kind, VecDeque<(Timestamp, Change)>>,
    stalled_until: BTreeMap<Kind, Timestamp>,
}

impl Watches {
    /// The first lists, which show the cluster as it is.
    pub fn open(cluster: &ClusterState, seen: impl Fn(Object) -> Option<Object>) -> Self {
        let mut view = ClusterState::default();
        view.coverage = cluster.coverage.clone();
        for object in Kind::ALL.iter().flat_map(|kind| cluster.objects(*kind)).cloned().filter_map(seen) {
            view.apply(object);
        }
        Self { view, underway: BTreeMap::new(), stalled_until: BTreeMap::new() }
    }

    pub fn send(&mut self, change: Change, arrival: Timestamp) {
        self.underway.entry(change.key.kind).or_default().push_back((arrival, change));
    }

    pub fn stall(&mut self, kind: Kind, until: Timestamp) {
        self.stalled_until.insert(kind, until);
    }

    pub fn next_arrival(&self) -> Option<Timestamp> {
        self.underway.keys().filter_map(|kind| self.next_arrival_of(*kind)).min()
    }

    fn next_arrival_of(&self, kind: Kind) -> Option<Timestamp> {
        let (arrival, _) = self.underway.get(&kind)?.front()?;
        Some(self.stalled_until.get(&kind).map_or(*arrival, |until| *until.max(arrival)))
    }

    /// Applies what has arrived, and returns those objects as they were and as they became.
    pub fn receive(&mut self, now: Timestamp) -> Vec<Object> {
        let mut changed = Vec::new();
        for &kind in Kind::ALL {
            while self.next_arrival_of(kind).is_some_and(|arrival| arrival <= now) {
                let Some((_, change)) = self.underway.entry(kind).or_default().pop_front() else { break };
                changed.extend(self.view.remove(&change.key));
                if let Some(object) = change.new {
                    changed.push(object.clone());
                    self.view.apply(object);
                }
            }
        }
        changed
    }
}
