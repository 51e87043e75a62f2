//! What controllers ask of the engine in one step.

use std::collections::BTreeSet;

use decant_model::Name;
use decant_model::filters::Filters;
use decant_model::marks::Cause;
use decant_model::objects::Pod;
use decant_model::policy::Policy;
use decant_model::state::Scope;
use decant_model::time::{Period, Timestamp};
use decant_rules::leaving::deadline::Deadline;
use foldhash::HashSet;

/// A pod that someone wants off its node.
#[derive(Clone, Debug)]
pub struct MoveRequest<'a> {
    pub pod: &'a Pod,
    pub cause: Cause,
    pub policy: Policy,
    /// Which losses of data are accepted, should the replacement preempt other pods.
    pub filters: Filters,
    /// The move starts no extra pod beyond this many, counting those of every other move.
    pub max_extra_pods: i32,
    /// When its node will be gone.
    pub deadline: Option<Deadline>,
    /// When it stops waiting for anything but its budget, so that its drain ends within `--timeout`.
    pub last_resort_at: Option<Timestamp>,
    /// The pod stays until it is asked for without this, or its time runs out. Under a deadline its replacement may start.
    pub goes_last: bool,
}

impl MoveRequest<'_> {
    /// How long the pod may wait. Someone else's drain has its own deadline.
    pub(super) fn patience(&self) -> Period {
        if self.cause == Cause::Drain { self.policy.ready_timeout } else { Period::FOREVER }
    }
}

#[derive(Default)]
pub struct Orders<'a> {
    pub(super) requests: Vec<MoveRequest<'a>>,
    watched: BTreeSet<Scope>,
    nodes_given_up: HashSet<Name>,
    pods_given_up: HashSet<Name>,
    pub(super) nodes_to_retry: HashSet<Name>,
    /// By UID.
    pub(super) evictable_by_others: HashSet<&'a Name>,
    /// By UID.
    pub(super) under_deadline: HashSet<&'a Name>,
}

impl<'a> Orders<'a> {
    pub fn request(&mut self, mut request: MoveRequest<'a>) {
        // Under a deadline the pod goes as soon as its replacement serves.
        if request.deadline.is_some() {
            request.policy.settle = Period::ZERO;
        }
        self.requests.push(request);
    }

    pub fn requests(&self) -> impl Iterator<Item = &MoveRequest<'a>> {
        self.requests.iter()
    }

    /// Looks after the moves in flight here, even those that nobody asks for now.
    pub fn watch(&mut self, scope: Scope) {
        self.watched.insert(scope);
    }

    /// Ends every move off this node, in whichever direction loses no ready pod.
    pub fn give_up_node(&mut self, node: &Name) {
        self.watch(Scope::Node(node.clone()));
        self.nodes_given_up.insert(node.clone());
    }

    pub fn give_up_pod(&mut self, pod: &Pod) {
        self.pods_given_up.insert(pod.meta.uid.clone());
    }

    /// Lets the workloads whose moves off this node have failed be tried again.
    pub fn retry_failed_on(&mut self, node: &Name) {
        self.nodes_to_retry.insert(node.clone());
    }

    /// Says that another tool's drain may evict this pod as soon as its budget allows.
    pub fn note_evictable_by_others(&mut self, pod: &'a Pod) {
        self.evictable_by_others.insert(&pod.meta.uid);
    }

    /// Says that the pod's node will be gone at a known time. A request says so too, but ends when the budget opens.
    pub fn note_deadline(&mut self, pod: &'a Pod) {
        self.under_deadline.insert(&pod.meta.uid);
    }

    pub(super) fn watches(&self, namespace: &Name, node: &Name) -> bool {
        let scopes = [Scope::All, Scope::Namespace(namespace.clone()), Scope::Node(node.clone())];
        scopes.iter().any(|scope| self.watched.contains(scope))
    }

    pub(super) fn watches_anything(&self) -> bool {
        !self.watched.is_empty()
    }

    pub(super) fn gives_up(&self, pod: &Pod) -> bool {
        self.pods_given_up.contains(&pod.meta.uid) || self.nodes_given_up.contains(&pod.node_name())
    }
}
