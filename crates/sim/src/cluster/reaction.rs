//! What a component of the cluster has to do, and when.

use decant_model::state::ClusterState;
use std::collections::BTreeMap;
use std::sync::Arc;

use decant_model::Name;
use decant_model::objects::{Key, Owner};
use decant_model::time::{Period, Timestamp};
use foldhash::HashMap;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reaction {
    /// The controller of some pods creates or deletes pods.
    SyncOwner {
        namespace: Name,
        owner: Arc<Owner>,
    },
    /// A Deployment, or another owner of ReplicaSets, scales them.
    SyncDeployment(Key),
    SyncBudget(Key),
    Schedule(Key),
    /// A pod's containers start, and it becomes Ready.
    Start(Key),
    /// The kubelet puts its own idea of a pod's status back.
    ResyncStatus(Key),
    /// The EndpointSlices catch up with a pod.
    Publish(Key),
    /// A pod's containers exit by themselves, with their work done.
    Finish(Key),
    /// A terminating pod's containers exit, and it is removed.
    Stop(Key),
    Detach(Key),
}

/// How quick the cluster's components are.
pub trait Timing {
    fn delay(&mut self, reaction: &Reaction, cluster: &ClusterState, now: Timestamp) -> Period;
}

/// Reactions by when they are due. Those due at the same time are done in the order in which they were added.
#[derive(Default)]
pub(super) struct Timetable {
    due: BTreeMap<(Timestamp, u64), Reaction>,
    /// The soonest time of each. A reaction looks at the cluster when it is done, so a later one adds nothing.
    soonest: HashMap<Reaction, Timestamp>,
    added: u64,
}

impl Timetable {
    pub fn add(&mut self, reaction: Reaction, time: Timestamp) {
        if self.soonest.get(&reaction).is_some_and(|soonest| *soonest <= time) {
            return;
        }
        self.added += 1;
        self.soonest.insert(reaction.clone(), time);
        self.due.insert((time, self.added), reaction);
    }

    pub fn next_time(&self) -> Option<Timestamp> {
        self.due.first_key_value().map(|((time, _), _)| *time)
    }

    pub fn take_due(&mut self, now: Timestamp) -> Option<(Timestamp, Reaction)> {
        let first = self.due.first_entry().filter(|entry| entry.key().0 <= now)?;
        let ((time, _), reaction) = first.remove_entry();
        self.soonest.remove(&reaction);
        Some((time, reaction))
    }
}
