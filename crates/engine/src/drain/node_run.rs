//! One node's turn in a drain: which of its pods are asked for, and what moves it to its next phase.

use decant_model::objects::{Kind, ObjectRef, Pod, Stored};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use decant_rules::deadline::Deadline;
use decant_rules::finding::{Code, Finding, Severity, ranked};
use decant_rules::remedy::Remedy;
use decant_rules::view::ClusterView;
use decant_rules::{attachments, filters};
use foldhash::HashSet;
use itertools::Itertools;

use super::node_writes;
use super::recreated::Recreated;
use super::task::{DrainOptions, DrainPhase, NodeState};
use super::withholding::{Withheld, Withholding};
use crate::action::{Action, ActionKind};
use crate::controller::Context;
use crate::moves::{MoveProgress, Stage};
use crate::outbox::Outbox;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Attendance {
    /// A person runs the drain, and decides what to do about a node that is blocked.
    Attended,
    /// It is one node's turn in a roll, which sees to what follows.
    InRoll,
    /// The operator runs it, and goes on trying.
    Unattended,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cordon {
    NotYetSeen,
    Seen,
    /// It was seen, and someone has removed it since.
    Lifted,
}

/// What stands between a node and being drained.
enum Remaining {
    MovingPods,
    BlockedPods,
    /// Its last pod has been evicted, so it can leave its load balancers with this write.
    Exclusion(Box<Action>),
    NoPods,
}

pub(super) struct NodeRun {
    pub name: Name,
    pub phase: DrainPhase,
    pub findings: Vec<Finding>,
    /// Why the cordon that carries our mark was refused, if a plain one is to be tried instead.
    pub refused_mark: Option<Finding>,
    pub attendance: Attendance,
    /// Or has given that up. It is done once, so that two drains of one node do not take turns at it.
    pub has_left_trail: bool,
    deadline: Option<Deadline>,
    /// When it entered its phase.
    since: Timestamp,
    cordon: Cordon,
    /// Only system-critical pods, and pods that are going nowhere, are left.
    is_down_to_critical: bool,
    /// The pods that have been evicted. They are waited for whatever happens to their labels or owners.
    evicted: HashSet<Name>,
    recreated: Recreated,
    /// Since when it has been seen out of its load balancers.
    excluded_since: Option<Timestamp>,
}

impl NodeRun {
    pub fn new(
        NodeState { name, phase }: NodeState,
        attendance: Attendance,
        deadline: Option<Deadline>,
        now: Timestamp,
    ) -> Self {
        Self {
            name,
            phase,
            findings: Vec::new(),
            refused_mark: None,
            attendance,
            has_left_trail: false,
            deadline,
            since: now,
            cordon: Cordon::NotYetSeen,
            is_down_to_critical: false,
            evicted: HashSet::default(),
            recreated: Recreated::default(),
            excluded_since: None,
        }
    }

    pub fn is_active(&self) -> bool {
        match self.phase {
            DrainPhase::Draining | DrainPhase::Detaching => true,
            DrainPhase::Blocked => self.attendance == Attendance::Unattended,
            _ => false,
        }
    }

    pub fn is_being_emptied(&self) -> bool {
        self.is_active() && self.cordon == Cordon::Seen
    }

    pub fn start(&mut self, now: Timestamp) {
        if self.phase == DrainPhase::Queued {
            self.phase = DrainPhase::Draining;
            self.since = now;
        }
    }

    fn enter(&mut self, phase: DrainPhase, now: Timestamp, outbox: &mut Outbox) {
        if self.phase != phase {
            self.phase = phase;
            self.since = now;
            outbox.wake_by(now);
        }
    }

    pub fn block(&mut self, findings: Vec<Finding>, now: Timestamp, outbox: &mut Outbox) {
        self.findings = findings;
        self.enter(DrainPhase::Blocked, now, outbox);
    }

    /// A node that is gone takes no pods either.
    pub fn observe_cordon(&mut self, cluster: &ClusterState) -> Cordon {
        let is_cordoned = cluster.node(&self.name).is_none_or(|node| node.cordoned);
        self.cordon = match (self.cordon, is_cordoned) {
            (_, true) => Cordon::Seen,
            (Cordon::NotYetSeen, false) => Cordon::NotYetSeen,
            (Cordon::Seen | Cordon::Lifted, false) => Cordon::Lifted,
        };
        self.cordon
    }

    /// Why the whole drain stopped, with how to go on.
    pub fn stop_finding(&self, code: Code, message: &str) -> Finding {
        let remedy = match self.attendance {
            Attendance::Attended | Attendance::InRoll => Remedy::drain_again(&self.name),
            Attendance::Unattended => Remedy::advice("edit the NodeDrain's spec to go on, or delete it"),
        };
        Finding::new(code, Severity::Blocking, ObjectRef::node(&self.name), message, remedy)
    }

    pub fn timed_out(&self, progress: &[MoveProgress]) -> Finding {
        const MOST_NAMED: usize = 5;
        let own: Vec<_> =
            progress.iter().filter(|it| it.node == self.name).sorted_by_key(|it| it.stage).collect();
        let named = own.iter().take(MOST_NAMED).map(|it| format!("{} ({})", it.object, it.reason)).join(", ");
        let awaited = match own.len() {
            0 => "before it was empty".to_owned(),
            1..=MOST_NAMED => format!("while it waited for {named}"),
            all => format!("while it waited for {named} and {} more", all - MOST_NAMED),
        };
        self.stop_finding(Code::TimedOut, &format!("--timeout ran out {awaited}"))
    }

    /// Returns a warning for each pod that has been put back, and is from now on left where it is.
    pub fn note_recreated(&mut self, view: &ClusterView<'_>, options: &DrainOptions) -> Vec<Finding> {
        let pods = self.pods_to_move(view, options);
        self.recreated.observe(view.cluster, &pods)
    }

    fn pods_to_move<'a>(&self, view: &ClusterView<'a>, options: &DrainOptions) -> Vec<&'a Pod> {
        let is_taken = |pod: &&Pod| {
            if self.evicted.contains(&pod.meta.uid) {
                !filters::is_waited_out(pod, &options.filters, view.now)
            } else {
                !self.recreated.includes(pod) && filters::skip_reason(view, pod, &options.filters).is_none()
            }
        };
        view.cluster.pods_on(&self.name).filter(is_taken).collect()
    }

    /// Each pod that the drain takes, with why it is not asked for yet.
    pub fn turns<'a>(
        &self,
        view: &ClusterView<'a>,
        options: &DrainOptions,
        last_rung_at: Option<Timestamp>,
        is_paused: bool,
    ) -> Vec<(&'a Pod, Option<Withheld>)> {
        let pods = self.pods_to_move(view, options);
        let is_blocked = self.phase == DrainPhase::Blocked;
        let withholding = Withholding {
            view,
            options,
            pods: &pods,
            deadline: self.deadline,
            last_rung_at,
            patience_ends: if is_blocked {
                self.since
            } else {
                options.policy.ready_timeout.after(self.since)
            },
            is_paused,
            is_down_to_critical: self.is_down_to_critical,
        };
        let is_going = |pod: &Pod| pod.is_terminating() || self.evicted.contains(&pod.meta.uid);
        pods.iter().map(|&pod| (pod, if is_going(pod) { None } else { withholding.of(pod) })).collect()
    }

    /// Moves the node on to its next phase, by where its moves stand.
    pub fn review(
        &mut self,
        context: &Context<'_, '_>,
        options: &DrainOptions,
        progress: &[MoveProgress],
        outbox: &mut Outbox,
    ) {
        let view = context.view;
        let now = view.now;
        if !view.need(Kind::Pod, Scope::Node(self.name.clone())) {
            return;
        }
        let moves: Vec<_> = progress.iter().filter(|progress| progress.node == self.name).collect();
        self.findings = ranked(moves.iter().flat_map(|progress| &progress.findings));
        self.note_evictions(view, options, &moves, outbox);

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
        match self.remaining(view, options, &moves) {
            Remaining::Exclusion(action) => {
                if let Err(failure) = outbox.write_with_retry(*action) {
                    self.block(vec![failure], now, outbox);
                }
            }
            Remaining::NoPods => self.await_volumes(context, options, outbox),
            Remaining::BlockedPods => self.enter(DrainPhase::Blocked, now, outbox),
            Remaining::MovingPods => self.enter(DrainPhase::Draining, now, outbox),
        }
    }

    fn remaining(
        &self,
        view: &ClusterView<'_>,
        options: &DrainOptions,
        moves: &[&MoveProgress],
    ) -> Remaining {
        let has_running_pods = moves.iter().any(|progress| progress.stage != Stage::Terminating);
        if options.exclude_from_load_balancers
            && !has_running_pods
            && let Some(action) =
                view.cluster.node(&self.name).and_then(node_writes::exclude_from_load_balancers)
        {
            return Remaining::Exclusion(Box::new(action));
        }
        // Asking again for a blocked pod is no progress.
        let is_still_blocked = self.phase == DrainPhase::Blocked && self.findings.iter().any(Finding::blocks);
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

    fn note_evictions(
        &mut self,
        view: &ClusterView<'_>,
        options: &DrainOptions,
        moves: &[&MoveProgress],
        outbox: &mut Outbox,
    ) {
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
            if let Some(time) = filters::waited_out_at(pod, &options.filters) {
                outbox.wake_if_due_later(time);
            }
        }
    }

    /// The node's pods have left. It is drained once their volumes are detached too.
    fn await_volumes(&mut self, context: &Context<'_, '_>, options: &DrainOptions, outbox: &mut Outbox) {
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
            return match self.load_balancers_let_go_at(options).filter(|time| *time > now) {
                Some(time) => outbox.wake_by(time),
                None => self.confirm_drained(context, outbox),
            };
        }
        self.findings = attached;
        if self.phase == DrainPhase::Blocked {
            return;
        }
        self.enter(DrainPhase::Detaching, now, outbox);
        let deadline = options.policy.ready_timeout.after(self.since);
        if deadline <= now {
            self.enter(DrainPhase::Blocked, now, outbox);
        }
        outbox.wake_if_due_later(deadline);
    }

    fn load_balancers_let_go_at(&self, options: &DrainOptions) -> Option<Timestamp> {
        let since = self.excluded_since.filter(|_| options.exclude_from_load_balancers)?;
        let gone_at = self.deadline.map_or(Timestamp::MAX, |deadline| deadline.at);
        Some(options.load_balancer_delay.after(since).min(gone_at))
    }

    /// The wait for `--load-balancer-delay`, while it runs.
    pub fn awaited_load_balancers(&self, options: &DrainOptions, now: Timestamp) -> Option<MoveProgress> {
        self.load_balancers_let_go_at(options).filter(|time| *time > now && self.is_active())?;
        let reason = format!("load balancers get {} to drop it", options.load_balancer_delay);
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
                    self.block(vec![failure], view.now, outbox);
                }
            }
            _ => self.enter(DrainPhase::Drained, view.now, outbox),
        }
    }
}
