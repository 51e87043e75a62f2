//! The outages that a run has led to, and how long each was seen to last.

use std::collections::BTreeSet;

use decant_model::filters::Filters;
use decant_model::objects::{Node, ObjectRef, Pod, Stored};
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::harm::outage::{self, Outage};
use decant_rules::maintenance::going_down;
use decant_rules::remedy::Remedy;
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use foldhash::HashSet;
use serde::Serialize;

use crate::action::{Action, ActionKind};
use crate::controller::Context;
use crate::write_log::WriteLog;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SeenOutage {
    #[serde(flatten)]
    pub workload: ObjectRef,
    pub cause: Code,
    /// Until its end, or until the run's.
    pub seconds: u64,
    pub is_over: bool,
}

#[derive(Default)]
pub(crate) struct Outages {
    started: Timestamp,
    /// The UIDs of the pods whose eviction is accounted for.
    evicted: HashSet<Name>,
    /// One for each workload that something else has taken pods from.
    pub by_others: Vec<Finding>,
    /// Each begins if a pod that Decant does not evict itself goes down, with its node or to make room.
    expected: Vec<Outage>,
    begun: Vec<Begun>,
}

struct Begun {
    outage: Outage,
    /// The pod that was evicted, which the view may still show as ready.
    evicted: Option<Name>,
    since: Timestamp,
    last_seen: Timestamp,
    is_over: bool,
}

impl Outages {
    pub fn since(started: Timestamp) -> Self {
        Self { started, ..Self::default() }
    }

    pub fn follow(
        &mut self,
        context: &Context<'_, '_>,
        nodes: &BTreeSet<Name>,
        filters: &Filters,
        writes: &WriteLog,
    ) {
        let view = context.view;
        for action in context.made.iter().filter(|action| nodes.contains(&action.node)) {
            self.note_write(view, action);
            if action.kind == ActionKind::ClearedToGoDown {
                let staying = going_down::staying_replicas(view, &action.node, filters);
                let stays_up = |pod: &Pod| pod.is_ready() && pod.node.as_ref() != Some(&action.node);
                staying
                    .into_iter()
                    .filter_map(|pod| outage::of(view, pod, stays_up))
                    .for_each(|it| self.expect(it));
            }
        }
        // The watch can show an eviction before its answer comes.
        let sent = writes.pending().filter(|action| action.kind == ActionKind::Evicted);
        let sent: HashSet<&Name> = sent.map(|action| &action.uid).collect();
        for pod in context.changed.iter().filter_map(Pod::within) {
            let is_ours = sent.contains(&pod.meta.uid) || pod.meta.annotations.has(keys::EVICTING);
            if !is_ours && nodes.contains(&pod.node_name()) && self.was_taken(view, pod) {
                self.note_eviction_by_another(view, pod);
            }
        }
        self.observe(view);
    }

    /// Whether it has been evicted during the run from a node that is leaving or queued. A deletion may be its own
    /// controller's, so that counts only in mid-handover, or if it leaves the workload with no ready pod.
    fn was_taken(&self, view: &ClusterView<'_>, pod: &Pod) -> bool {
        let was_evicted = pod.targeted_since.is_some_and(|time| time.as_second() >= self.started.as_second());
        let is_marked = |node: &Node| node.cordoned || node.has_taint(keys::QUEUED);
        let was_the_last = || {
            let replicas =
                WorkloadPods::named(view.cluster, &WorkloadPods::object_of(view.cluster, pod), view.now);
            let is_down = |it: WorkloadPods<'_>| it.desired() > Some(0) && it.count(Pod::is_ready) == 0;
            pod.ready_since.is_some() && pod.targeted_since.is_none() && replicas.is_some_and(is_down)
        };
        pod.is_terminating()
            && (was_evicted || pod.is_handed_over() || was_the_last())
            && !pod.belongs_to_node()
            && view.cluster.node_of(pod).is_some_and(is_marked)
    }

    /// `pod` is as the watch showed it, and may be gone by now.
    fn note_eviction_by_another(&mut self, view: &ClusterView<'_>, pod: &Pod) {
        if !self.evicted.insert(pod.meta.uid.clone()) {
            return;
        }
        let workload = WorkloadPods::object_of(view.cluster, pod);
        let outage = Outage { workload: workload.clone(), cause: outage::Cause::NoReadyPod };
        let replicas = WorkloadPods::named(view.cluster, &workload, view.now);
        // Another drain may take a pod as soon as its replacement serves.
        if replicas
            .as_ref()
            .is_some_and(|it| it.desired().is_some_and(|wanted| it.count(Pod::is_ready) >= wanted))
        {
            return;
        }
        let is_replicated = replicas.is_some_and(|it| it.is_replicated);
        if is_replicated && pod.ready_since.is_some() && !outage.is_over(view, Pod::has_ready_condition) {
            self.begin(outage, Some(pod.meta.uid.clone()), view.now);
        }
        if self.by_others.iter().all(|finding| finding.object != workload) {
            let message = format!(
                "something other than Decant took pod {} from node {}",
                pod.meta.name,
                pod.node_name()
            );
            let remedy = Remedy::advice(format!(
                "if it is the descheduler, add {} and {} to its excludedTaints",
                keys::UNSCHEDULABLE,
                keys::QUEUED
            ));
            self.by_others.push(Finding::new(
                Code::EvictedByAnother,
                Severity::Warning,
                workload,
                message,
                remedy,
            ));
        }
    }

    fn note_write(&mut self, view: &ClusterView<'_>, action: &Action) {
        if action.kind == ActionKind::Evicted {
            self.evicted.insert(action.uid.clone());
        }
        if let Some(outage) = &action.outage {
            self.begin(outage.clone(), Some(action.uid.clone()), view.now);
        }
        let preempted = action.warnings.iter().filter(|it| it.code == Code::Preemption);
        for victim in preempted.filter_map(|it| WorkloadPods::named(view.cluster, &it.object, view.now)) {
            let warning =
                action.warnings.iter().find(|it| it.code.is_an_outage() && it.object == victim.object);
            let majority = victim.pods.first().and_then(|pod| outage::majority(view, pod));
            match (warning.map(|it| it.code), majority) {
                (None, _) => {}
                (Some(Code::NoMajority), Some(majority)) => self
                    .expect(Outage { workload: victim.object, cause: outage::Cause::NoMajority(majority) }),
                _ => self.expect(Outage { workload: victim.object, cause: outage::Cause::NoReadyPod }),
            }
        }
    }

    fn expect(&mut self, outage: Outage) {
        if !self.expected.contains(&outage) {
            self.expected.push(outage);
        }
    }

    fn begin(&mut self, outage: Outage, evicted: Option<Name>, now: Timestamp) {
        if self.begun.iter().all(|it| it.is_over || it.outage.workload != outage.workload) {
            self.begun.push(Begun { outage, evicted, since: now, last_seen: now, is_over: false });
        }
    }

    fn observe(&mut self, view: &ClusterView<'_>) {
        let has_begun = |outage: &mut Outage| !outage.is_over(view, Pod::has_ready_condition);
        for outage in self.expected.extract_if(.., has_begun).collect::<Vec<_>>() {
            self.begin(outage, None, view.now);
        }
        for begun in self.begun.iter_mut().filter(|it| !it.is_over) {
            let is_up =
                |pod: &Pod| pod.has_ready_condition() && begun.evicted.as_ref() != Some(&pod.meta.uid);
            begun.is_over = begun.outage.is_over(view, is_up);
            begun.last_seen = view.now;
        }
    }

    pub fn seen(&self) -> Vec<SeenOutage> {
        let seen = |begun: &Begun| SeenOutage {
            workload: begun.outage.workload.clone(),
            cause: begun.outage.code(),
            seconds: Period::between(begun.since, begun.last_seen).0.as_secs_f64().ceil().max(1.0) as u64,
            is_over: begun.is_over,
        };
        self.begun.iter().map(seen).collect()
    }
}
