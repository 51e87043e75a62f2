//! A workload that has fewer ready pods than before it was moved, and why.

use decant_model::Name;
use decant_model::objects::{ObjectRef, Pod, Stored};
use decant_model::policy::Policy;
use itertools::Itertools;
use serde::Serialize;

use crate::finding::{Code, Finding, Severity, ranked};
use crate::room::lack;
use crate::view::ClusterView;
use crate::workload::settled;
use crate::workload::{WorkloadPods, not_ready_reason};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NotBack {
    #[serde(flatten)]
    pub workload: ObjectRef,
    pub ready: i32,
    /// How many were ready before it was moved.
    pub wanted: i32,
    /// Only `info` while its pods are on their way.
    pub findings: Vec<Finding>,
    /// The node off which it was first moved.
    #[serde(skip)]
    pub node: Name,
    /// A pod is still to be created or scheduled, so it is too early to say whether it is on its way.
    #[serde(skip)]
    pub is_undecided: bool,
}

impl NotBack {
    /// `None` if it is back. `foreseen` holds the obstacles that were known when its pods were evicted.
    pub fn of<'a>(
        view: &ClusterView<'a>,
        replicas: &WorkloadPods<'a>,
        wanted: i32,
        node: &Name,
        foreseen: &[Finding],
    ) -> Option<Self> {
        let wanted = replicas.desired().map_or(wanted, |desired| desired.min(wanted));
        let ready = replicas.count(Pod::is_ready);
        if ready >= wanted {
            return None;
        }
        let unready = || replicas.pods.iter().copied().filter(|pod| pod.is_active() && !pod.is_ready());
        let mut findings: Vec<Finding> = unready().map(|pod| about_pod(view, replicas, pod)).collect();
        let is_short = replicas.active() < wanted;
        if is_short {
            findings.push(about_missing_pod(replicas));
        }
        // A StatefulSet's status does not say why it creates no pod, and a scheduler's message names no volume.
        if is_short || unready().any(Pod::is_unschedulable) {
            findings.extend_from_slice(foreseen);
        }
        let findings = ranked(&findings).into_iter().unique_by(|it| (it.code, it.severity)).collect();
        let mut not_back = Self {
            workload: replicas.object.clone(),
            ready,
            wanted,
            findings,
            node: node.clone(),
            is_undecided: unready().any(|pod| pod.node.is_none() && pod.trouble.is_none()),
        };
        not_back.is_undecided |= is_short && not_back.is_on_its_way();
        Some(not_back)
    }

    /// For a DaemonSet or a static pod that has no ready pod on this node.
    pub(crate) fn of_daemon<'a>(
        view: &ClusterView<'a>,
        daemon: &ObjectRef,
        node: &Name,
        pod: Option<&'a Pod>,
    ) -> Self {
        let finding = match pod {
            Some(pod) => about_pod(view, &view.workload_pods(pod), pod),
            None => {
                let message = format!("it has no pod on node {node} yet");
                Finding::about(Code::ReplacementNotReady, Severity::Info, daemon.clone(), message)
            }
        };
        Self {
            workload: daemon.clone(),
            ready: 0,
            wanted: 1,
            findings: vec![finding],
            node: node.clone(),
            is_undecided: false,
        }
    }

    pub fn is_on_its_way(&self) -> bool {
        self.findings.iter().all(|finding| finding.severity == Severity::Info)
    }

    pub fn overdue(&self) -> Finding {
        let message = format!("the wait for it ran out with {} of {} pods ready", self.ready, self.wanted);
        Finding::about(Code::TimedOut, Severity::Blocking, self.workload.clone(), message)
    }

    /// "statefulset shop/db (1 of 2 ready: no-room)".
    pub fn summary(&self) -> String {
        let cause = match self.findings.first() {
            Some(finding) if !self.is_on_its_way() => finding.code.entry().name,
            _ if self.is_undecided => "no pod has a node yet",
            _ => "starting",
        };
        format!("{} ({} of {} ready: {cause})", self.workload, self.ready, self.wanted)
    }
}

fn about_pod<'a>(view: &ClusterView<'a>, replicas: &WorkloadPods<'a>, pod: &'a Pod) -> Finding {
    if let Some(message) = pod.why_unschedulable() {
        return lack::no_room(view, pod, message);
    }
    let is_starting =
        settled::is_starting(replicas, pod, settled::start_patience(&Policy::default()), view.now);
    let severity = if is_starting { Severity::Info } else { Severity::Warning };
    Finding::about(
        Code::ReplacementNotReady,
        severity,
        pod.reference(),
        format!("it {}", not_ready_reason(pod)),
    )
}

fn about_missing_pod(replicas: &WorkloadPods<'_>) -> Finding {
    let workload = replicas.object.clone();
    match replicas.create_failure() {
        Some(failure) => {
            let code = if failure.contains("exceeded quota") {
                Code::QuotaExceeded
            } else {
                Code::ReplacementRefused
            };
            Finding::about(
                code,
                Severity::Warning,
                workload,
                format!("it is failing to create pods: {failure}"),
            )
        }
        None => Finding::about(
            Code::ReplacementNotReady,
            Severity::Info,
            workload,
            "a pod is still to be created",
        ),
    }
}
