//! Restores the spread of workloads by handover, one pod of each at a time.

use std::collections::BTreeMap;

use decant_model::Name;
use decant_model::filters::Filters;
use decant_model::marks::{Cause, Handover};
use decant_model::objects::{Held, ObjectRef, Pod, Stored};
use decant_model::policy::Policy;
use decant_model::state::{ClusterState, Scope};
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::Finding;
use decant_rules::maintenance::held;
use decant_rules::room::arrivals::InFlight;
use decant_rules::spread::{self, Mover};
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;

use crate::moves::{MoveProgress, MoveRequest, Orders};

/// How long after its deadline a handover is still waited for, while it is being ended.
const ENDING: Period = Period::seconds(30);

#[derive(Default)]
pub(crate) struct Rebalancer {
    workloads: BTreeMap<ObjectRef, Tracked>,
    /// When it has something to give up, with no change in the cluster.
    pub wake_at: Option<Timestamp>,
}

/// How its moves are made.
pub(crate) struct Terms<'t> {
    pub policy: &'t Policy,
    pub filters: &'t Filters,
    pub max_extra_pods: i32,
    pub may_start: bool,
}

struct Tracked {
    /// The nodes whose drains may have broken its spread. There are none if it was asked for by name.
    after: Vec<Name>,
    moves_left: i32,
    excess_before_move: Option<i32>,
    state: State,
}

enum State {
    /// Its spread is met, or cannot be improved now.
    Idle,
    /// Something is still to be read.
    Reading,
    /// This pod has been asked for since then, and is not handed over yet.
    Asked(Name, Timestamp),
    Moving(Name),
}

/// The pods that are being moved to restore a spread, after the drains of these nodes.
pub(crate) fn moving_after<'a>(cluster: &'a ClusterState, nodes: &[Name]) -> impl Iterator<Item = &'a Pod> {
    let follows = |mark: Handover| matches!(&mark.cause, Cause::Spread(node) if nodes.contains(node));
    cluster.marked().filter_map(Pod::within).filter(move |pod| Handover::on(pod).is_some_and(follows))
}

fn replicas_of<'a>(view: &ClusterView<'a>, workload: &ObjectRef) -> Option<WorkloadPods<'a>> {
    held::replicas(view, &Held { workload: workload.clone(), ..Held::default() })
}

impl Rebalancer {
    /// Whether the pod's workload is to have its spread afterwards: it has it now, or has lost it to our own moves.
    pub fn is_to_keep<'a>(&self, view: &ClusterView<'a>, pod: &'a Pod) -> bool {
        if spread::constraints(pod).next().is_none() {
            return false;
        }
        let replicas = view.workload_pods(pod);
        replicas.is_replicated
            && (self.workloads.contains_key(&replicas.object) || spread::breach(view, &replicas).is_none())
    }

    /// Allows this many more moves of the workload's pods.
    pub fn track(&mut self, workload: &ObjectRef, after: Option<&Name>, moves: i32) {
        let new =
            || Tracked { after: Vec::new(), moves_left: 0, excess_before_move: None, state: State::Reading };
        let tracked = self.workloads.entry(workload.clone()).or_insert_with(new);
        tracked.after.extend(after.cloned());
        tracked.moves_left = tracked.moves_left.saturating_add(moves);
    }

    /// Takes up the moves that an earlier process has begun after these nodes' drains.
    pub fn adopt(&mut self, cluster: &ClusterState, nodes: &[Name]) {
        for pod in moving_after(cluster, nodes) {
            self.track(&WorkloadPods::object_of(cluster, pod), None, 0);
        }
    }

    pub fn order_moves<'a>(&mut self, view: &ClusterView<'a>, terms: &Terms<'_>, orders: &mut Orders<'a>) {
        let mut in_flight = InFlight::default();
        self.wake_at = None;
        for (workload, tracked) in &mut self.workloads {
            orders.watch(Scope::Namespace(workload.namespace.clone()));
            let wake_at = match view.when_read(|| replicas_of(view, workload)) {
                Some(Some(replicas)) => tracked.step(view, &replicas, terms, &mut in_flight, orders),
                Some(None) => tracked.enter(State::Idle),
                None => tracked.enter(State::Reading),
            };
            self.wake_at = self.wake_at.into_iter().chain(wake_at).min();
        }
    }

    /// Gives up on the workloads whose moves cannot begin, as when admission refuses the handover.
    pub fn note_progress(&mut self, moves: &[MoveProgress]) {
        for progress in moves.iter().filter(|it| it.stage.needs_a_person()) {
            let tracked = self.workloads.get_mut(&progress.workload);
            let is_asked = |it: &&mut Tracked| matches!(it.state, State::Asked(..));
            if let Some(tracked) = tracked.filter(is_asked) {
                tracked.give_up();
            }
        }
    }

    /// The workloads that have a move under way, or may be about to.
    pub fn busy_with(&self) -> Vec<ObjectRef> {
        self.workloads.iter().filter(|(_, it)| it.is_busy()).map(|(workload, _)| workload.clone()).collect()
    }

    /// The pods that it is moving.
    pub fn moving<'a>(&self, view: &ClusterView<'a>) -> impl Iterator<Item = &'a Pod> {
        let is_moving = |pod: &&Pod| {
            self.workloads.values().any(|it| matches!(&it.state, State::Moving(uid) if *uid == pod.meta.uid))
        };
        view.cluster.marked().filter_map(Pod::within).filter(is_moving)
    }

    pub fn is_busy(&self) -> bool {
        self.workloads.values().any(Tracked::is_busy)
    }

    /// Lets go of the workloads that have their spread, once the drains that concern them are over.
    pub fn forget_restored<'a>(&mut self, view: &ClusterView<'a>, is_over: impl Fn(&Name) -> bool) {
        let is_restored = |replicas: WorkloadPods<'a>| {
            let is_placed = |pod: &Pod| pod.is_active() && pod.node.is_some();
            replicas.count(is_placed) == replicas.desired().unwrap_or(0)
                && spread::breach(view, &replicas).is_none()
        };
        self.workloads.retain(|workload, tracked| {
            tracked.is_busy()
                || !tracked.after.iter().all(&is_over)
                || !replicas_of(view, workload).is_none_or(is_restored)
        });
    }

    /// Lets go of all that only these nodes' drains concern, whatever has become of them.
    pub fn forget_after(&mut self, is_forgotten: impl Fn(&Name) -> bool) {
        self.workloads.retain(|_, tracked| tracked.is_busy() || !tracked.after.iter().all(&is_forgotten));
    }

    /// The spreads that are still broken.
    pub fn findings(&self, view: &ClusterView<'_>) -> Vec<Finding> {
        self.workloads
            .keys()
            .filter_map(|workload| spread::breach(view, &replicas_of(view, workload)?))
            .collect()
    }
}

impl Tracked {
    fn is_busy(&self) -> bool {
        !matches!(self.state, State::Idle)
    }

    fn enter(&mut self, state: State) -> Option<Timestamp> {
        self.state = state;
        None
    }

    /// Whether the last move has helped. Another preference of the pod's can outweigh a soft spread. Beside a drain
    /// there is no telling, since that moves pods too.
    fn has_gained(&mut self, excess: i32) -> bool {
        let earlier = self.excess_before_move.replace(excess);
        !self.after.is_empty() || earlier.is_none_or(|earlier| excess < earlier)
    }

    /// A move that has failed would fail again.
    fn give_up(&mut self) -> Option<Timestamp> {
        self.moves_left = 0;
        self.enter(State::Idle)
    }

    /// Returns when it is next due.
    fn step<'a>(
        &mut self,
        view: &ClusterView<'a>,
        replicas: &WorkloadPods<'a>,
        terms: &Terms<'_>,
        in_flight: &mut InFlight<'a>,
        orders: &mut Orders<'a>,
    ) -> Option<Timestamp> {
        let active = || replicas.pods.iter().copied().filter(|pod| pod.is_active());
        let mut marked = active().filter_map(|pod| Some((pod, Handover::on(pod)?)));
        let moving = marked.find(|(_, mark)| mark.cause.is_for_spread());
        if let Some((pod, mark)) = moving {
            return self.follow(view.now, replicas, (pod, &mark), orders);
        }
        match &self.state {
            // One that is still handed over has been taken over by a drain.
            State::Moving(uid) if active().any(|pod| pod.meta.uid == *uid && !pod.is_handed_over()) => {
                return self.give_up();
            }
            State::Asked(uid, _) if active().all(|pod| pod.meta.uid != *uid) => self.moves_left -= 1,
            _ => {}
        }
        if self.moves_left <= 0 || !terms.may_start {
            return self.enter(State::Idle);
        }
        let mover = Mover { policy: terms.policy, filters: terms.filters, in_flight };
        let pod = match view.when_read(|| spread::pod_to_move(view, replicas, &mover)) {
            Some(Some(pod)) => pod,
            Some(None) => return self.enter(State::Idle),
            None => return self.enter(State::Reading),
        };
        let since = if let State::Asked(_, since) = self.state { since } else { view.now };
        if !matches!(self.state, State::Asked(..)) && !self.has_gained(spread::excess(view, replicas)) {
            return self.give_up();
        }
        let deadline = terms.policy.ready_timeout.after(since);
        if deadline <= view.now {
            return self.give_up();
        }
        self.state = State::Asked(pod.meta.uid.clone(), since);
        in_flight.handing_over.push(pod);
        orders.request(MoveRequest {
            pod,
            cause: Cause::Spread(self.after.last().cloned().unwrap_or_else(|| pod.node_name())),
            policy: *terms.policy,
            filters: terms.filters.clone(),
            max_extra_pods: terms.max_extra_pods,
            deadline: None,
            last_resort_at: None,
            goes_last: false,
        });
        Some(deadline)
    }

    fn follow(
        &mut self,
        now: Timestamp,
        replicas: &WorkloadPods<'_>,
        (pod, mark): (&Pod, &Handover),
        orders: &mut Orders<'_>,
    ) -> Option<Timestamp> {
        if matches!(self.state, State::Asked(..)) {
            self.moves_left -= 1;
        }
        let ended_by = ENDING.after(mark.deadline);
        if ended_by <= now {
            return self.give_up();
        }
        self.state = State::Moving(pod.meta.uid.clone());
        let placed_by = mark.policy.room_timeout.after(mark.started);
        if placed_by > now {
            return Some(placed_by);
        }
        // Something else has taken the room.
        if replicas.pods.iter().any(|other| other.is_active() && other.is_unschedulable()) {
            orders.give_up_pod(pod);
        }
        Some(ended_by)
    }
}
