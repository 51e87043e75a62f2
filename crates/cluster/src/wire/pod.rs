use std::sync::Arc;

use decant_model::objects::{self, Kind, Object, Phase, Trouble};
use decant_model::quantity::Resources;
use decant_model::{Name, keys, programs};

use super::meta::{Condition, Metadata, Present, Time};
use super::pod_spec::{PodSpec, Requirements};
use super::shape::{Wire, shapes};

shapes! {
    pub(super) struct Pod { metadata: Metadata, spec: PodSpec, status: Status }
    pub(super) struct Status {
        phase: Name,
        conditions: Vec<Condition>,
        init_container_statuses: Vec<ContainerStatus>,
        container_statuses: Vec<ContainerStatus>,
        extended_resource_claim_status: Option<Present>,
        nominated_node_name: Option<Name>,
        start_time: Option<Time>,
    }
    pub(super) struct ContainerStatus {
        state: State,
        last_state: State,
        #[serde(skip_serializing)] name: Name,
        #[serde(skip_serializing)] resources: Option<Requirements>,
        #[serde(skip_serializing)] allocated_resources: Resources,
    }
    pub(super) struct State { waiting: Option<Reason>, terminated: Option<Reason> }
    pub(super) struct Reason { reason: Name }

    pub(super) struct Event { metadata: Metadata, reason: Name, involved_object: Subject }
    pub(super) struct Subject { uid: Name }
}

impl ContainerStatus {
    /// The last state counts too, so that a crash loop does not look cured between two crashes.
    fn failure(&self) -> Option<&Name> {
        let is_starting =
            |it: &&Reason| matches!(it.reason.as_str(), "" | "ContainerCreating" | "PodInitializing");
        let crash = || self.last_state.terminated.as_ref().filter(|it| it.reason != "Completed");
        Some(&self.state.waiting.as_ref().filter(|it| !is_starting(it)).or_else(crash)?.reason)
    }
}

impl Status {
    /// The Ready condition that Decant wrote, unless a container has failed since.
    fn withdrawal(&self) -> Option<&Condition> {
        let is_ours = |it: &&Condition| it.reason.as_deref() == Some(keys::WITHDRAWN_REASON);
        let withdrawal = Condition::find(&self.conditions, "Ready", "False").filter(is_ours)?;
        Condition::find(&self.conditions, "ContainersReady", "True").and(Some(withdrawal))
    }
}

impl Pod {
    /// While a container is resized, the scheduler counts the larger of what it asks for and what it still has.
    /// A resize that its node can never grant counts for nothing.
    fn request_what_is_held(&mut self) {
        let pending = Condition::find(&self.status.conditions, "PodResizePending", "True");
        let is_infeasible = pending.is_some_and(|it| it.reason.as_deref() == Some("Infeasible"));
        for status in self.status.init_container_statuses.iter().chain(&self.status.container_statuses) {
            let mut containers = self.spec.init_containers.iter_mut().chain(&mut self.spec.containers);
            let container = containers.find(|container| container.name.as_ref() == Some(&status.name));
            let (Some(container), Some(actual)) = (container, &status.resources) else { continue };
            let requests = container.resources.requests.get_or_insert_default();
            if is_infeasible {
                requests.0.clear();
            }
            requests.raise_to(&status.allocated_resources);
            actual.requests.iter().for_each(|actual| requests.raise_to(actual));
        }
    }

    /// Each change to the spec raises the generation, and so does a deletion.
    fn is_edited(&self) -> bool {
        let unedited = if self.metadata.deletion_timestamp.is_some() { 2 } else { 1 };
        self.metadata.generation.is_some_and(|generation| generation > unedited)
    }
}

impl Wire for Pod {
    fn project(mut self, _: Kind) -> Object {
        self.request_what_is_held();
        let (spec, status) = (&self.spec, &self.status);
        let withdrawal = status.withdrawal();
        let ready_since = match withdrawal {
            Some(withdrawal) => Some(withdrawal.last_probe_time),
            None => Condition::find(&status.conditions, "Ready", "True").map(|it| it.last_transition_time),
        };
        // A pod with a nominated node has its room, and waits only for the pods that it preempts to stop.
        let has_node =
            spec.node_name.is_some() || status.nominated_node_name.as_ref().is_some_and(|it| !it.is_empty());
        let unschedulable = Condition::find(&status.conditions, "PodScheduled", "False")
            .filter(|it| !has_node && it.reason.as_deref() == Some("Unschedulable"))
            .map(|it| Trouble::Unschedulable(it.message.clone().unwrap_or_default()));
        let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses);
        let failing = containers.find_map(ContainerStatus::failure).filter(|_| ready_since.is_none());
        let mut needs = spec.needs(&self.metadata.labels);
        if status.extended_resource_claim_status.is_some() {
            needs.unpredictable = Some("it claims devices");
        }
        objects::Pod {
            node: spec.node_name.clone().filter(|name| !name.is_empty()),
            phase: match status.phase.as_str() {
                "Pending" => Phase::Pending,
                "Succeeded" | "Failed" => Phase::Finished,
                _ => Phase::Running,
            },
            ready_since: ready_since.map(|time| time.unwrap_or_default().0),
            is_withdrawn: withdrawal.is_some(),
            trouble: unschedulable.or(failing.cloned().map(Trouble::Failing)).map(Box::new),
            targeted_since: Condition::find(&status.conditions, "DisruptionTarget", "True")
                .filter(|it| it.reason.as_deref() != Some("TerminationByKubelet"))
                .map(|it| it.last_transition_time.unwrap_or_default().0),
            claims: spec.claims(),
            needs: Arc::new(needs),
            neighbours: spec.neighbours(&self.metadata.labels).map(Arc::new),
            is_edited: self.is_edited(),
            started: status.start_time.map(|time| time.0),
            grace_seconds: spec
                .termination_grace_period_seconds
                .map(|it| u32::try_from(it.max(0)).unwrap_or(u32::MAX)),
            lacks_readiness_probe: spec.lacks_readiness_probe(),
            has_pre_stop: spec.has_pre_stop(),
            pre_stop_sleep_seconds: spec.pre_stop_sleep_seconds(),
            is_load_balancer_target: spec.is_load_balancer_target(),
            is_old_cilium: spec.cilium_version().is_some_and(|tag| programs::cilium_drops_unready(&tag)),
            is_made_up: false,
            is_flagged_stranded: Condition::find(&status.conditions, keys::VOLUME_UNSCHEDULABLE, "True")
                .is_some(),
            finalizers: std::mem::take(&mut self.metadata.finalizers).into(),
            represents: None,
            meta: self.metadata.into(),
        }
        .into()
    }

    fn trim(&mut self) {
        self.request_what_is_held();
        self.spec.trim();
        let status = &mut self.status;
        let is_withdrawn = status.withdrawal().is_some();
        status.conditions.retain(|it| match (&*it.r#type, &*it.status) {
            ("Ready", "True") | ("PodScheduled", "False") => true,
            ("Ready" | "ContainersReady", _) => is_withdrawn,
            _ => false,
        });
        status.init_container_statuses.retain(|container| container.failure().is_some());
        status.container_statuses.retain(|container| container.failure().is_some());
    }
}

impl Wire for Event {
    fn project(self, _: Kind) -> Object {
        // cluster-autoscaler's word for it, and Karpenter's.
        let is_promise = matches!(self.reason.as_str(), "TriggeredScaleUp" | "Nominated");
        objects::ScaleUp { meta: self.metadata.into(), pod: is_promise.then_some(self.involved_object.uid) }
            .into()
    }
}
