//! Where a move stands, for whoever tells the user.

use decant_model::Name;
use decant_model::objects::{ObjectRef, Pod, Stored};
use decant_rules::finding::Finding;
use decant_rules::maintenance::not_back::NotBack;
use decant_rules::view::ClusterView;

#[derive(Clone, Debug, PartialEq)]
pub struct MoveProgress {
    /// The pod or, for a scale surge, its workload.
    pub object: ObjectRef,
    pub node: Name,
    pub workload: ObjectRef,
    /// `None` until one is chosen.
    pub method: Option<MoveMethod>,
    pub state: MoveState,
    pub stage: Stage,
    /// What it waits for, in words.
    pub reason: String,
    pub findings: Vec<Finding>,
    /// The pod is running, and carries this process's intent.
    pub has_our_intent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MoveMethod {
    Handover,
    Scale,
    Evict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MoveState {
    /// It waits for its turn, or for something to clear.
    Queued,
    /// An extra pod has been asked for, and does not serve yet.
    Starting,
    /// The extra pod serves, and `--settle` is running.
    Settling,
    /// The intent to evict is being written, or waits for other intents.
    Declaring,
    /// Its hooks are running or are to be tried again, or its role has yet to pass on.
    RunningHooks,
    /// It is being taken out of its Services, and `--withdraw` is running.
    Withdrawing,
    Evicting,
    Terminating,
    /// It is ending without having moved the pod as planned.
    GivingUp,
    /// The count is being put back, or marks are being removed.
    CleaningUp,
    /// It cannot end: either way would lose a ready pod, the write is refused, or its record cannot be read.
    Held,
}

impl MoveState {
    pub const ALL: [Self; 11] = [
        Self::Queued,
        Self::Starting,
        Self::Settling,
        Self::Declaring,
        Self::RunningHooks,
        Self::Withdrawing,
        Self::Evicting,
        Self::Terminating,
        Self::GivingUp,
        Self::CleaningUp,
        Self::Held,
    ];
}

/// What a move means for its node's drain, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// A person is needed, and nothing more will be tried. A node is blocked once all its moves are stuck.
    Stuck,
    /// A person is needed. Writes are still being made, so the drain does not end yet.
    BlockedButRetrying,
    /// Handed over, or being written to.
    Moving,
    Waiting,
    /// Not asked for until the others have gone.
    Deferred,
    Terminating,
}

impl Stage {
    pub fn needs_a_person(self) -> bool {
        matches!(self, Self::Stuck | Self::BlockedButRetrying)
    }
}

impl MoveProgress {
    /// For a wait that concerns a node itself.
    pub(crate) fn of_node(node: &Name, reason: String) -> Self {
        Self::awaiting(&ObjectRef::node(node), node, reason, Vec::new())
    }

    /// For a node that this finding holds back.
    pub(crate) fn held_by(node: &Name, finding: Finding) -> Self {
        Self::awaiting(&finding.object.clone(), node, finding.message.clone(), vec![finding])
    }

    /// For a workload that has been moved, and is not back yet.
    pub(crate) fn of_workload(it: &NotBack) -> Self {
        let reason = format!("waiting for it to come back: {} of {} pods are ready", it.ready, it.wanted);
        Self::awaiting(&it.workload, &it.node, reason, it.findings.clone())
    }

    fn awaiting(object: &ObjectRef, node: &Name, reason: String, findings: Vec<Finding>) -> Self {
        Self {
            object: object.clone(),
            node: node.clone(),
            workload: object.clone(),
            method: None,
            state: MoveState::Starting,
            stage: Stage::Waiting,
            reason,
            findings,
            has_our_intent: false,
        }
    }

    /// For a pod that a controller does not ask to have moved, for this reason.
    pub(crate) fn withheld<'a>(
        view: &ClusterView<'a>,
        pod: &'a Pod,
        stage: Stage,
        reason: &str,
        findings: Vec<Finding>,
    ) -> Self {
        Self {
            object: pod.reference(),
            node: pod.node_name(),
            workload: view.workload_pods(pod).object.clone(),
            method: None,
            state: MoveState::Queued,
            stage,
            reason: reason.to_owned(),
            findings,
            has_our_intent: false,
        }
    }
}
