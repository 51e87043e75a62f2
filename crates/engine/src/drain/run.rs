//! Empties one cordoned node: which of its pods are asked for, and when it counts as drained.

use std::collections::BTreeSet;

use decant_model::filters::Filters;
use decant_model::marks::Cause;
use decant_model::objects::{Held, Kind, ObjectRef, Pod, Stored};
use decant_model::state::Scope;
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use decant_rules::finding::{Finding, ranked};
use decant_rules::leaving::deadline::Deadline;
use decant_rules::leaving::filters;
use decant_rules::maintenance::attachments;
use decant_rules::view::ClusterView;
use foldhash::HashSet;

use super::losses::Losses;
use super::moved::MovedWorkloads;
use super::node_writes;
use super::recreated::Recreated;
use super::task::DrainOptions;
use super::withholding::{Moves, Withheld, Withholding};
use crate::action::{Action, ActionKind};
use crate::controller::Context;
use crate::moves::{MoveProgress, MoveRequest, Orders, Stage};
use crate::outbox::Outbox;

/// What a drain is given beside its options.
#[derive(Clone)]
pub(crate) struct Terms {
    /// Without any consent that is only presumed.
    pub given_filters: Filters,
    /// When the node will be gone.
    pub deadline: Option<Deadline>,
    /// When its pods stop waiting for anything but their budgets.
    pub last_resort_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DrainState {
    Emptying,
    /// Its pods have left, and its volumes are being detached.
    Detaching,
    /// It needs a person. It goes on by itself if it is stepped once the cause is fixed.
    Blocked,
    /// It goes back to `Emptying` if a pod lands.
    Empty,
}

/// What stands between a node and being drained.
enum Remaining {
    MovingPods,
    BlockedPods,
    /// Its last pod has been evicted, so it can leave its load balancers with this write.
    Exclusion(Box<Action>),
    NoPods,
}

pub(crate) struct Drain {
    name: Name,
    options: DrainOptions,
    terms: Terms,
    pub state: DrainState,
    /// What holds it up now.
    pub findings: Vec<Finding>,
    pub progress: Vec<MoveProgress>,
    /// All that it can do is to wait for pods to finish.
    pub only_awaits_pods: bool,
    pub moved: MovedWorkloads,
    /// Those of the pods that it has asked for. Whatever else it has read is none of its business.
    pub namespaces: BTreeSet<Name>,
    /// The workloads whose moves have failed are tried again at the next step.
    pub retries_failures: bool,
    losses: Losses,
    /// When it entered its state.
    since: Timestamp,
    /// The pods that this step does not ask for.
    withheld: Vec<Withheld>,
    /// The pods that it asks for as going last.
    going_last: Vec<ObjectRef>,
    /// Only system-critical pods, and pods that are going nowhere, are left.
    is_down_to_critical: bool,
    /// The pods that have been evicted. They are waited for whatever happens to their labels or owners.
    evicted: HashSet<Name>,
    recreated: Recreated,
    /// Since when it has been seen out of its load balancers.
    excluded_since: Option<Timestamp>,
}

impl Drain {
    /// `unmoved` holds the workloads on the node of which no earlier run has moved a pod.
    pub fn new(
        view: &ClusterView<'_>,
        name: Name,
        options: DrainOptions,
        terms: Terms,
        unmoved: &[Held],
    ) -> Self {
        let mut losses = Losses::default();
        if let Some(node) = view.cluster.node(&name) {
            losses.add_unused_volumes(view, node);
        }
        Self {
            name,
            options,
            terms,
            state: DrainState::Emptying,
            findings: Vec::new(),
            progress: Vec::new(),
            only_awaits_pods: false,
            moved: MovedWorkloads::new(unmoved),
            namespaces: BTreeSet::new(),
            retries_failures: true,
            losses,
            since: view.now,
            withheld: Vec::new(),
            going_last: Vec::new(),
            is_down_to_critical: false,
            evicted: HashSet::default(),
            recreated: Recreated::default(),
            excluded_since: None,
        }
    }

    /// The warnings about what it has lost with consent.
    pub fn losses(&self) -> &[Finding] {
        self.losses.incurred()
    }

    fn enter(&mut self, state: DrainState, now: Timestamp, outbox: &mut Outbox) {
        if self.state != state {
            self.state = state;
            self.since = now;
            outbox.wake_by(now);
        }
    }

    pub fn block(&mut self, finding: Finding, now: Timestamp, outbox: &mut Outbox) {
        self.findings = vec![finding];
        self.enter(DrainState::Blocked, now, outbox);
    }

    /// Has the moves looked after that are in flight off the node, whoever began them.
    pub fn watch_moves(&mut self, orders: &mut Orders<'_>) {
        orders.watch(Scope::Node(self.name.clone()));
        for namespace in &self.namespaces {
            orders.watch(Scope::Namespace(namespace.clone()));
        }
        if std::mem::take(&mut self.retries_failures) {
            orders.retry_failed_on(&self.name);
        }
    }

    /// Asks for the node's pods.
    pub fn request_pods<'a>(&mut self, view: &ClusterView<'a>, moves: Moves, orders: &mut Orders<'a>) {
        let pods = self.pods_to_move(view);
        // One that has been put back is from now on left where it is.
        self.losses.add(&self.recreated.observe(view.cluster, &pods));
        self.withheld.clear();
        self.going_last.clear();
        for (pod, withheld) in self.turns(view, moves) {
            self.namespaces.insert(pod.meta.namespace.clone());
            let goes_last = withheld.as_ref().is_some_and(|it| it.is_asked_for);
            if goes_last {
                self.going_last.push(pod.reference());
            } else if let Some(withheld) = withheld {
                if withheld.is_hopeless() {
                    orders.give_up_pod(pod);
                }
                self.withheld.push(withheld);
                continue;
            }
            self.losses.stake(view, pod, &self.options);
            self.moved.note_request(view, pod);
            orders.request(MoveRequest {
                pod,
                cause: Cause::Drain,
                policy: self.options.policy,
                filters: self.terms.given_filters.clone(),
                max_extra_pods: self.options.max_extra_pods,
                deadline: self.terms.deadline,
                last_resort_at: self.terms.last_resort_at,
                goes_last,
            });
        }
    }

    fn pods_to_move<'a>(&self, view: &ClusterView<'a>) -> Vec<&'a Pod> {
        let filters = &self.options.filters;
        let is_taken = |pod: &&Pod| {
            if self.evicted.contains(&pod.meta.uid) {
                !filters::is_waited_out(pod, filters, view.now)
            } else {
                !self.recreated.includes(pod) && filters::skip_reason(view, pod, filters).is_none()
            }
        };
        view.cluster.pods_on(&self.name).filter(is_taken).collect()
    }

    /// Each pod that the drain takes, with why it is not asked for yet.
    fn turns<'a>(&self, view: &ClusterView<'a>, moves: Moves) -> Vec<(&'a Pod, Option<Withheld>)> {
        let pods = self.pods_to_move(view);
        let patience = self.options.wait_timeout.unwrap_or(self.options.policy.ready_timeout);
        let patience_ends = match self.state {
            DrainState::Blocked => self.since,
            DrainState::Empty => patience.after(view.now),
            _ => patience.after(self.since),
        };
        let withholding = Withholding {
            view,
            options: &self.options,
            pods: &pods,
            deadline: self.terms.deadline,
            last_resort_at: self.terms.last_resort_at,
            patience_ends,
            moves,
            is_down_to_critical: self.is_down_to_critical,
        };
        let is_going = |pod: &Pod| pod.is_terminating() || self.evicted.contains(&pod.meta.uid);
        pods.iter().map(|&pod| (pod, if is_going(pod) { None } else { withholding.of(pod) })).collect()
    }

    /// Notes what has become of the pods that it asked for. It is called while their moves are being ended, too.
    pub fn observe(&mut self, view: &ClusterView<'_>, outbox: &Outbox) {
        self.losses.observe(view.cluster);
        for action in outbox.writes.pending().filter(|it| !it.warnings.is_empty() && it.node == self.name) {
            self.moved.note_write(view, action);
        }
        self.moved.observe(view.cluster);
    }

    /// Moves on to its next state, by where its moves stand. It follows [`Self::request_pods`] in the same step.
    pub fn review(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let view = context.view;
        let now = view.now;
        let mut moves: Vec<_> = context.moves.iter().filter(|it| it.node == self.name).cloned().collect();
        for progress in moves.iter_mut().filter(|it| self.going_last.contains(&it.object)) {
            progress.stage = Stage::Deferred;
        }
        let is_awaited = |it: &Withheld| it.is_left_to_finish && it.progress.stage == Stage::Waiting;
        self.only_awaits_pods = moves.iter().all(|it| it.stage == Stage::Deferred)
            && self.withheld.iter().any(is_awaited)
            && self.withheld.iter().all(|it| is_awaited(it) || it.progress.stage == Stage::Deferred);
        for Withheld { progress, until, .. } in self.withheld.drain(..) {
            outbox.wake_if_due_later(until.unwrap_or_default());
            moves.push(progress);
        }
        let stays_empty = self.state == DrainState::Empty && moves.is_empty();
        if !stays_empty && view.need(Kind::Pod, Scope::Node(self.name.clone())) {
            self.advance(context, &moves, outbox);
        }
        moves.extend(self.awaited_load_balancers(now));
        self.progress = moves;
    }

    fn advance(&mut self, context: &Context<'_, '_>, moves: &[MoveProgress], outbox: &mut Outbox) {
        let view = context.view;
        let now = view.now;
        self.findings = ranked(moves.iter().flat_map(|progress| &progress.findings));
        self.note_evictions(view, moves, outbox);
        if self.state == DrainState::Empty {
            self.enter(DrainState::Emptying, now, outbox);
        }

        let has_other_work = moves.iter().any(|it| it.stage != Stage::Deferred && !it.stage.needs_a_person());
        if !self.is_down_to_critical && !has_other_work {
            self.is_down_to_critical = true;
            outbox.wake_by(now);
            if moves.iter().any(|progress| progress.stage == Stage::Deferred) {
                return;
            }
        }
        let is_excluded = view
            .cluster
            .node(&self.name)
            .is_some_and(|it| it.meta.labels.has(keys::EXCLUDE_FROM_LOAD_BALANCERS));
        self.excluded_since = is_excluded.then(|| self.excluded_since.unwrap_or(now));
        match self.remaining(view, moves) {
            Remaining::Exclusion(action) => {
                if let Err(failure) = outbox.write_with_retry(*action) {
                    self.block(failure, now, outbox);
                }
            }
            Remaining::NoPods => self.await_volumes(context, outbox),
            Remaining::BlockedPods => self.enter(DrainState::Blocked, now, outbox),
            Remaining::MovingPods => self.enter(DrainState::Emptying, now, outbox),
        }
    }

    fn remaining(&self, view: &ClusterView<'_>, moves: &[MoveProgress]) -> Remaining {
        let has_running_pods = moves.iter().any(|progress| progress.stage != Stage::Terminating);
        if self.options.exclude_from_load_balancers
            && !has_running_pods
            && let Some(action) =
                view.cluster.node(&self.name).and_then(node_writes::exclude_from_load_balancers)
        {
            return Remaining::Exclusion(Box::new(action));
        }
        // Asking again for a blocked pod is no progress.
        let is_still_blocked = self.state == DrainState::Blocked && self.findings.iter().any(Finding::blocks);
        let is_stuck = moves.iter().any(|progress| progress.stage == Stage::Stuck)
            && moves.iter().all(|progress| matches!(progress.stage, Stage::Stuck | Stage::Deferred));
        if moves.is_empty() {
            Remaining::NoPods
        } else if is_still_blocked || is_stuck {
            Remaining::BlockedPods
        } else {
            Remaining::MovingPods
        }
    }

    fn note_evictions(&mut self, view: &ClusterView<'_>, moves: &[MoveProgress], outbox: &mut Outbox) {
        for action in outbox.writes.made_but_unseen() {
            if action.kind == ActionKind::Evicted && action.node == self.name {
                self.evicted.insert(action.uid.clone());
            }
        }
        for pod in view.cluster.pods_on(&self.name).filter(|pod| pod.is_terminating()) {
            if moves.iter().any(|progress| progress.object == pod.reference()) {
                self.evicted.insert(pod.meta.uid.clone());
            }
            // It drops out of the drain at this time, with no change in the cluster to wake us.
            if let Some(time) = filters::waited_out_at(pod, &self.options.filters) {
                outbox.wake_if_due_later(time);
            }
        }
    }

    /// The node's pods have left. It is drained once their volumes are detached too.
    fn await_volumes(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let view = context.view;
        let now = view.now;
        let attached = view.when_read(|| {
            let Some(node) = view.cluster.node(&self.name) else { return Vec::new() };
            // A surge can outlast its pods, and is seen only once its namespace has been read.
            node_writes::need_surge_namespaces(view, node);
            attachments::blockers(view, node)
        });
        let Some(attached) = attached else { return };
        if attached.is_empty() {
            return match self.load_balancers_let_go_at().filter(|time| *time > now) {
                Some(time) => outbox.wake_by(time),
                None => self.confirm_drained(context, outbox),
            };
        }
        self.findings = attached;
        if self.state == DrainState::Blocked {
            return;
        }
        self.enter(DrainState::Detaching, now, outbox);
        let deadline = self.options.policy.ready_timeout.after(self.since);
        if deadline <= now {
            self.enter(DrainState::Blocked, now, outbox);
        }
        outbox.wake_if_due_later(deadline);
    }

    fn load_balancers_let_go_at(&self) -> Option<Timestamp> {
        let since = self.excluded_since.filter(|_| self.options.exclude_from_load_balancers)?;
        let gone_at = self.terms.deadline.map_or(Timestamp::MAX, |deadline| deadline.at);
        Some(self.options.load_balancer_delay.after(since).min(gone_at))
    }

    /// The wait for `--load-balancer-delay`, while it runs.
    fn awaited_load_balancers(&self, now: Timestamp) -> Option<MoveProgress> {
        self.load_balancers_let_go_at().filter(|time| *time > now)?;
        let reason = format!("load balancers get {} to drop it", self.options.load_balancer_delay);
        Some(MoveProgress::of_node(&self.name, reason))
    }

    /// The view shows the node empty. It is drained once a fresh read agrees.
    fn confirm_drained(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let view = context.view;
        let is_confirmed =
            context.made.iter().any(|it| it.kind == ActionKind::Confirmed && it.node == self.name);
        match view.cluster.node(&self.name) {
            Some(node) if !is_confirmed => {
                if let Err(failure) = outbox.write_with_retry(node_writes::confirm_empty(view, node)) {
                    self.block(failure, view.now, outbox);
                }
            }
            _ => self.enter(DrainState::Empty, view.now, outbox),
        }
    }
}
