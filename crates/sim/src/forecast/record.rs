//! What a play has shown so far. Outages are taken from what happens to pods, whatever the drainer believes.

use std::sync::Arc;

use decant_engine::Output;
use decant_engine::action::ActionKind;
use decant_engine::moves::{MoveProgress, extra_pods};
use decant_model::objects::{Kind, Object, ObjectRef, Pod, Stored};
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::harm::outage::{self, Cause, Outage};
use decant_rules::room::bystanders::is_placeholder;
use decant_rules::spread;
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use decant_rules::workload::per_node;
use foldhash::HashMap;
use itertools::Itertools;

use super::history::{self, History};
use super::options::Drainer;
use super::owners::workload_of;
use super::shortage::{Shortages, Stranded};
use super::timeline::Timeline;
use super::{causes, findings};
use crate::cluster::{Change, SimCluster};

pub(crate) struct Record {
    /// The cluster as it was read.
    pub start: ClusterState,
    pub started: Timestamp,
    pub ended: Timestamp,
    pub(super) workloads: Vec<History>,
    /// Those that are about no workload.
    pub findings: Vec<Finding>,
    pub(super) timeline: Timeline,
    pub(super) shortages: Shortages,
    pub peak_extra_pods: i32,
    /// How many pods have been evicted from each node.
    pub evictions: HashMap<Name, usize>,
    drainer: Drainer,
    /// Where in `workloads` each workload is, under its own name and under that of each pod that it has had.
    positions: HashMap<ObjectRef, usize>,
    /// The workloads whose moves each blocker has held up.
    held_up: HashMap<Finding, Vec<usize>>,
}

impl Record {
    pub fn new(cluster: &ClusterState, now: Timestamp, drainer: Drainer) -> Self {
        let mut record = Self {
            start: cluster.overlay(),
            started: now,
            ended: now,
            workloads: Vec::new(),
            findings: Vec::new(),
            timeline: Timeline::default(),
            shortages: Shortages::default(),
            peak_extra_pods: 0,
            evictions: HashMap::default(),
            drainer,
            positions: HashMap::default(),
            held_up: HashMap::default(),
        };
        for pod in cluster.all::<Pod>() {
            if let Some(history) = record.enrol(cluster, pod).filter(|_| pod.has_ready_condition()) {
                history.count_ready_at_start();
            }
        }
        record
    }

    /// `None` for a pod that is part of its node.
    fn enrol(&mut self, cluster: &ClusterState, pod: &Pod) -> Option<&mut History> {
        if pod.belongs_to_node() {
            return None;
        }
        let position = self.positions.get(&pod.reference()).copied().unwrap_or_else(|| {
            let object = workload_of(cluster, pod);
            let position = *self.positions.entry(object.clone()).or_insert(self.workloads.len());
            if position == self.workloads.len() {
                let is_a_service = cluster.top_owner(pod).is_none_or(|owner| owner.workload_kind().is_some());
                let is_exempt = is_placeholder(cluster, pod) || per_node::is_a_nodes_agent(cluster, pod);
                let history = History::new(object, pod, is_a_service && !is_exempt);
                let is_unprobed =
                    history.can_go_down && pod.lacks_readiness_probe && !cluster.services_of(pod).is_empty();
                self.workloads.push(History { is_unprobed, ..history });
            }
            self.positions.insert(pod.reference(), position);
            position
        });
        self.workloads.get_mut(position)
    }

    /// `object` is the workload itself, or one of its pods.
    pub(super) fn history_of(&self, object: &ObjectRef) -> Option<&History> {
        self.workloads.get(*self.positions.get(object)?)
    }

    pub fn all_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().chain(self.workloads.iter().flat_map(|history| &history.findings))
    }

    /// The workloads that have had an outage, however short.
    pub fn gone_down(&self) -> impl Iterator<Item = &ObjectRef> {
        self.workloads.iter().filter(|history| history.goes_down()).map(|history| &history.object)
    }

    /// Whether what becomes of the pod is still part of the forecast.
    pub fn follows(&self, pod: &Pod) -> bool {
        !pod.belongs_to_node() && self.history_of(&pod.reference()).is_none_or(|it| !it.is_set_aside)
    }

    pub fn observe(&mut self, cluster: &SimCluster, changes: &[Change]) {
        for change in changes.iter().filter(|change| change.key.kind == Kind::Pod) {
            let old = change.old.as_ref().and_then(Pod::within);
            let new = change.new.as_ref().and_then(Pod::within);
            self.observe_pod(cluster, old, new);
            self.shortages.observe(cluster, change.old.as_ref(), new);
        }
    }

    fn observe_pod(&mut self, cluster: &SimCluster, old: Option<&Pod>, new: Option<&Pod>) {
        let view = ClusterView::new(cluster.state(), cluster.now());
        let drainer = self.drainer;
        let Some(pod) = new.or(old) else { return };
        let Some(history) = self.enrol(cluster.state(), pod) else { return };
        let is_evicted = old.is_some_and(Pod::is_active) && new.is_some_and(Pod::is_terminating);
        if is_evicted && cluster.state().node_of(pod).is_some_and(|node| node.cordoned) {
            history.moves += 1;
        }
        match (old.is_some_and(Pod::has_ready_condition), new.is_some_and(Pod::has_ready_condition)) {
            (false, true) => history.ready += 1,
            (true, false) => {
                history.lose_ready_pod();
                if history.can_go_down && !history.is_set_aside {
                    note_loss(history, &view, pod, drainer);
                }
            }
            _ => {}
        }
        let is_over = |outage: &Outage| outage.is_over(&view, Pod::has_ready_condition);
        if history.is_down() && history.ready > 0 && history.short_of.as_ref().is_none_or(is_over) {
            history.come_back(view.now);
        }
    }

    pub fn note_elections(&mut self, cluster: &SimCluster) {
        for election in cluster.elections() {
            if let Some(history) =
                self.positions.get(&election.leader).and_then(|at| self.workloads.get_mut(*at))
            {
                history.elections += 1;
            }
        }
    }

    pub fn elections(&self) -> usize {
        self.workloads.iter().map(|history| history.elections).sum()
    }

    /// Names the spread constraints that were met at the start, and are not at the end.
    pub fn note_broken_spreads(&mut self, cluster: &SimCluster) {
        let (start, end) =
            (ClusterView::new(&self.start, self.started), ClusterView::new(cluster.state(), cluster.now()));
        let breach = |view: &ClusterView<'_>, workload: &ObjectRef| {
            spread::breach(view, &WorkloadPods::named(view.cluster, workload, view.now)?)
        };
        for history in self.workloads.iter_mut().filter(|it| it.moves > 0 && !it.is_set_aside) {
            let had_its_spread = spread::constraints(&history.sample).next().is_some()
                && breach(&start, &history.object).is_none();
            if let Some(finding) = had_its_spread.then(|| breach(&end, &history.object)).flatten() {
                history.note(finding);
            }
        }
    }

    pub fn note_step(&mut self, cluster: &ClusterState, output: &Output) {
        if !output.made.is_empty() {
            self.peak_extra_pods = self.peak_extra_pods.max(extra_pods(cluster));
        }
        for action in &output.made {
            if action.kind == ActionKind::Evicted {
                *self.evictions.entry(action.node.clone()).or_default() += 1;
            }
            // A move that fails need not block its node. What does is known when the node's drain ends.
            let warnings = action.warnings.iter().map(|it| it.clone().at(it.severity.min(Severity::Warning)));
            for warning in warnings.filter(|it| !is_seen_for_ourselves(it)) {
                self.note(warning, &action.object);
            }
        }
    }

    pub fn note_progress(&mut self, progress: &[MoveProgress]) {
        for progress in progress {
            for finding in &progress.findings {
                if finding.blocks() {
                    self.note_hold(&progress.workload, finding);
                } else if matches!(
                    finding.code,
                    Code::PodAwaited | Code::PodDoNotDisrupt | Code::LastEndpoint
                ) {
                    self.note(finding.clone(), &progress.workload);
                }
            }
        }
    }

    /// Takes each pod with what holds it, and returns the latter.
    pub fn note_holds(&mut self, holds: Vec<(ObjectRef, Finding)>) -> Vec<Finding> {
        for (pod, finding) in &holds {
            self.note_hold(pod, finding);
        }
        holds.into_iter().map(|(_, finding)| finding).collect()
    }

    fn note_hold(&mut self, held: &ObjectRef, blocker: &Finding) {
        let Some(&position) = self.positions.get(held) else { return };
        let known = self.held_up.entry(blocker.clone()).or_default();
        if !known.contains(&position) {
            known.push(position);
        }
    }

    /// Those with which a drain or a roll has ended.
    pub fn note_findings(&mut self, findings: Vec<Finding>) {
        for finding in findings.into_iter().filter(|it| !is_seen_for_ourselves(it)) {
            let object = finding.object.clone();
            let is_told = self.workloads.iter().any(|history| history.findings.contains(&finding));
            if !is_told {
                self.note(finding, &object);
            }
        }
    }

    /// It goes to the workload that it is about or, failing that, to the one whose move it came up in.
    pub fn note(&mut self, finding: Finding, context: &ObjectRef) {
        match self.positions.get(&finding.object).or_else(|| self.positions.get(context)) {
            Some(&position) => self.note_at(position, finding),
            None if finding.severity == Severity::Info || self.findings.contains(&finding) => {}
            None => self.findings.push(finding),
        }
    }

    fn note_at(&mut self, position: usize, finding: Finding) {
        let Some(workload) = self.workloads.get(position).map(|history| &history.object) else { return };
        let is_simulated = |it: &ObjectRef| it.kind == Kind::Pod.name() && self.start.named(it).is_none();
        let finding = findings::without_simulated_pods(finding, workload, is_simulated);
        if let Some(history) = self.workloads.get_mut(position) {
            history.note(finding);
        }
    }

    /// Does what a person would about a blocked node. Returns the workloads that are newly set aside.
    pub fn clear_block(
        &mut self,
        cluster: &mut SimCluster,
        node: &Name,
        blockers: Vec<Finding>,
    ) -> Vec<ObjectRef> {
        self.timeline.note_blocked(node);
        let mut blocking = Vec::new();
        for blocker in blockers.into_iter().unique() {
            let own = || Vec::from_iter(self.positions.get(&blocker.object).copied());
            let positions = self.held_up.remove(&blocker).unwrap_or_else(own);
            for &position in &positions {
                self.note_at(position, blocker.clone());
                if matches!(blocker.code, Code::NoRoom | Code::Preemption) {
                    self.note_no_room_to_leave(cluster, node, position);
                }
            }
            if positions.is_empty() {
                self.note(blocker, &ObjectRef::node(node));
            }
            blocking.extend(positions);
        }
        self.note_drain_ended(cluster, node);
        blocking.into_iter().filter_map(|position| self.set_aside(cluster, position)).collect()
    }

    /// No replacement is waiting for a node, since the drain knew better than to ask for one.
    fn note_no_room_to_leave(&mut self, cluster: &SimCluster, node: &Name, position: usize) {
        let is_its = |pod: &&Pod| self.positions.get(&pod.reference()) == Some(&position);
        let pods: Vec<Pod> = cluster.state().pods_on(node).filter(is_its).cloned().collect();
        self.shortages.note_kept(pods);
    }

    fn set_aside(&mut self, cluster: &mut SimCluster, position: usize) -> Option<ObjectRef> {
        let history = self.workloads.get_mut(position).filter(|history| !history.is_set_aside)?;
        history.is_set_aside = true;
        let object = history.object.clone();
        let is_its = |pod: &&Pod| self.positions.get(&pod.reference()) == Some(&position);
        for mut pod in cluster.state().all_in::<Pod>(&object.namespace).filter(is_its).cloned().collect_vec()
        {
            // A move that is halfway would hold up every drain that follows.
            if pod.is_terminating() || pod.is_handed_over() {
                cluster.remove(&pod.key());
            } else {
                let annotations = pod.meta.annotations.with(keys::DRAIN, Some("skip".into()));
                pod.meta.annotations = annotations.with(keys::DOWNTIME, Some("any".into()));
                cluster.put(Object::Pod(Arc::new(pod)));
            }
        }
        Some(object)
    }

    /// The pods that have left this node and found no other are short of room.
    pub fn note_drain_ended(&mut self, cluster: &SimCluster, node: &Name) {
        for Stranded { pod, finding } in self.shortages.take_stock(cluster, &self.start, node) {
            self.note(finding, &pod);
        }
    }

    pub fn end(&mut self, now: Timestamp, is_finished: bool) {
        self.ended = now;
        let unfinished = self.timeline.open_turns().filter(|_| !is_finished).map(|node| {
            let message = "the upgrade would go on waiting for it, and the forecast ends here";
            Finding::about(Code::TimedOut, Severity::Blocking, ObjectRef::node(node), message)
        });
        self.findings.extend(unfinished.collect_vec());
        self.timeline.end_turns_except(now, |_| false);
    }
}

/// `pod` has just stopped being ready.
fn note_loss<'a>(history: &mut History, view: &ClusterView<'a>, pod: &'a Pod, drainer: Drainer) {
    // A pod with no controller is no replica, and is missed all the same.
    let partial = (history.ready > 0).then(|| outage::of(view, pod, Pod::has_ready_condition)).flatten();
    // Several pods can go in one change. The last of them is then still to be counted.
    let partial = partial.filter(|outage| outage.cause != Cause::NoReadyPod);
    if history.is_down() || (history.ready > 0 && partial.is_none()) {
        return;
    }
    history.note(match &partial {
        Some(outage) => outage.warning(pod),
        None => causes::outage(view.cluster, &history.object, pod, drainer),
    });
    history.outages.push(history::Outage { start: view.now, end: None });
    history.short_of = partial;
}

/// A drain's warning of an outage, a lack of room or a broken spread is a guess. The record knows what came of it.
fn is_seen_for_ourselves(finding: &Finding) -> bool {
    !finding.blocks()
        && (finding.code.is_an_outage() || matches!(finding.code, Code::NoRoom | Code::SpreadBroken))
}
