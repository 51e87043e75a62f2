//! Steps every workload that has a move under way or asked for, and remembers what must outlast the step.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use decant_model::Name;
use decant_model::marks::Surge;
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use foldhash::HashSet;

use super::ledger::Ledger;
use super::min_replicas;
use super::notes::{Note, WorkloadNotes};
use super::orders::Orders;
use super::progress::MoveProgress;
use super::timers::Timers;
use super::workload::{StepTotals, WorkloadReconciler};
use super::workload_orders::WorkloadOrders;
use crate::action::{Action, ActionKind, Write};
use crate::batch::Lane;
use crate::outbox::Outbox;

#[derive(Debug)]
pub(crate) struct Mover {
    identity: Name,
    timers: Timers,
    /// By the workload's UID.
    notes: BTreeMap<Name, WorkloadNotes>,
    /// The workloads of the last step.
    last_stepped: Vec<Name>,
    /// The nodes whose drains the notes are about.
    noted_nodes: HashSet<Name>,
    /// The last step had a handover to write, or to decide on.
    expects_handover: bool,
}

impl Mover {
    pub fn new(identity: Name) -> Self {
        Self {
            identity,
            timers: Timers::default(),
            notes: BTreeMap::new(),
            last_stepped: Vec::new(),
            noted_nodes: HashSet::default(),
            expects_handover: false,
        }
    }

    /// `made` holds the writes that have turned out to be made since the last step.
    pub fn step<'a>(
        &mut self,
        view: &ClusterView<'a>,
        orders: Orders<'a>,
        made: &[Arc<Action>],
        outbox: &mut Outbox,
    ) -> Vec<MoveProgress> {
        if orders.requests.is_empty() && !orders.watches_anything() {
            self.timers = Timers::default();
            self.expects_handover = false;
            self.prune_notes(view, &orders, &[]);
            return Vec::new();
        }
        let by_workload = WorkloadOrders::all(view, &orders);
        self.prune_notes(view, &orders, &by_workload);
        let mut ledger = Ledger::open(view, &orders, &outbox.writes, made);
        ledger.failures =
            self.notes.values().filter_map(|notes| Some(notes.failure()?.message.clone())).collect();
        ledger.expects_handover = self.expects_handover;
        let mut step =
            StepTotals { ledger, timers: Timers::default(), progress: Vec::new(), expects_handover: false };
        for (replicas, own) in &by_workload {
            let notes = self.notes.entry(replicas.id.clone()).or_default();
            notes.observe(replicas, view.now);
            note_raised_count(notes, replicas, made);
            note_withdrawals(notes, replicas, made);
            let workload = WorkloadReconciler {
                view,
                replicas,
                orders: own,
                identity: &self.identity,
                timers: &self.timers,
                notes,
                outbox: &mut *outbox,
                totals: &mut step,
                lane: Lane::Workload(replicas.id.clone()),
                actions: Vec::new(),
                is_surging: !own.surging.is_empty(),
            };
            workload.run();
            self.noted_nodes.extend(notes.nodes().cloned());
            self.last_stepped.push(replicas.id.clone());
        }
        min_replicas::lower_orphans(view, outbox);
        self.timers = step.timers;
        self.expects_handover = step.expects_handover;
        step.progress
    }

    /// A process that runs for ever must not grow, nor judge a new drain by an old one.
    fn prune_notes(
        &mut self,
        view: &ClusterView<'_>,
        orders: &Orders<'_>,
        by_workload: &[(Rc<WorkloadPods<'_>>, WorkloadOrders<'_>)],
    ) {
        let is_leaving =
            |name: &Name| view.cluster.node(name).is_some_and(|node| view.leaving_marker(node).is_some());
        let is_retried = |name: &Name| orders.nodes_to_retry.contains(name);
        let moving: HashSet<&Name> = by_workload.iter().map(|(replicas, _)| &replicas.id).collect();
        let prune =
            |id: &Name, notes: &mut WorkloadNotes| notes.prune(is_leaving, is_retried) || moving.contains(id);

        // A long drain has notes on many workloads. Most can only go out of date when one of its nodes does.
        let last_stepped = std::mem::take(&mut self.last_stepped);
        if self.noted_nodes.iter().any(|node| !is_leaving(node) || is_retried(node)) {
            self.notes.retain(prune);
            self.noted_nodes.retain(is_leaving);
            return;
        }
        for id in last_stepped {
            if self.notes.get_mut(&id).is_some_and(|notes| !prune(&id, notes)) {
                self.notes.remove(&id);
            }
        }
    }
}

/// Something may put the count back before our view has shown it raised.
fn note_raised_count(notes: &mut WorkloadNotes, replicas: &WorkloadPods<'_>, made: &[Arc<Action>]) {
    for action in
        made.iter().filter(|action| action.kind == ActionKind::ScaledUp && action.uid == replicas.id)
    {
        if let Write::Scale { record, .. } = &action.write
            && let Ok(surge) = serde_json::from_str::<Surge>(record)
        {
            notes.take(Note::Raised { started: surge.started, attempt: surge.attempts });
        }
    }
}

/// The kubelet may restore a pod's readiness before our view has shown it withdrawn.
fn note_withdrawals(notes: &mut WorkloadNotes, replicas: &WorkloadPods<'_>, made: &[Arc<Action>]) {
    for action in made {
        let note = match action.kind {
            ActionKind::Withdrawn => Note::Withdrawn { pod: action.uid.clone() },
            ActionKind::Rejoined => Note::Rejoined { pod: action.uid.clone() },
            _ => continue,
        };
        if replicas.pods.iter().any(|pod| pod.meta.uid == action.uid) {
            notes.take(note);
        }
    }
}
