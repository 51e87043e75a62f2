use std::sync::Arc;

use decant_model::objects::{self, Kind, Object, Phase, Trouble};
use decant_model::{Name, keys};

use super::meta::{Condition, Metadata};
use super::pod_security;
use super::pod_spec::PodSpec;
use super::shape::{Wire, shapes};

shapes! {
    pub(super) struct Pod { metadata: Metadata, spec: PodSpec, status: Status }
    pub(super) struct Status {
        phase: Name,
        conditions: Vec<Condition>,
        init_container_statuses: Vec<ContainerStatus>,
        container_statuses: Vec<ContainerStatus>,
    }
    pub(super) struct ContainerStatus { state: State, last_state: State }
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

impl Wire for Pod {
    fn project(mut self, _: Kind) -> Object {
        let (spec, status) = (&self.spec, &self.status);
        let withdrawal = status.withdrawal();
        let ready_since = match withdrawal {
            Some(withdrawal) => Some(withdrawal.last_probe_time),
            None => Condition::find(&status.conditions, "Ready", "True").map(|it| it.last_transition_time),
        };
        let unschedulable = Condition::find(&status.conditions, "PodScheduled", "False")
            .filter(|it| spec.node_name.is_none() && it.reason.as_deref() == Some("Unschedulable"))
            .map(|it| Trouble::Unschedulable(it.message.clone().unwrap_or_default()));
        let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses);
        let failing = containers.find_map(ContainerStatus::failure).filter(|_| ready_since.is_none());
        let claims = spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        objects::Pod {
            node: spec.node_name.clone().filter(|name| !name.is_empty()),
            phase: match status.phase.as_str() {
                "Pending" => Phase::Pending,
                "Succeeded" | "Failed" => Phase::Finished,
                _ => Phase::Running,
            },
            ready_since: ready_since.map(|time| time.unwrap_or_default().0),
            is_withdrawn: withdrawal.is_some(),
            trouble: unschedulable.or(failing.cloned().map(Trouble::Failing)),
            targeted_since: Condition::find(&status.conditions, "DisruptionTarget", "True")
                .filter(|it| it.reason.as_deref() != Some("TerminationByKubelet"))
                .map(|it| it.last_transition_time.unwrap_or_default().0),
            claims: claims.map(|claim| claim.claim_name.clone()).collect(),
            needs: Arc::new(spec.needs()),
            neighbours: spec.neighbours(&self.metadata.labels).map(Arc::new),
            priority: spec.priority.unwrap_or(0),
            has_empty_dir: spec.volumes.iter().any(|volume| volume.empty_dir.is_some()),
            has_pre_stop: spec.has_pre_stop(),
            pre_stop_sleep_seconds: spec.pre_stop_sleep_seconds(),
            is_flagged_stranded: Condition::find(&status.conditions, keys::VOLUME_UNSCHEDULABLE, "True")
                .is_some(),
            finalizers: std::mem::take(&mut self.metadata.finalizers).into(),
            meta: self.metadata.into(),
        }
        .into()
    }

    fn trim(&mut self) {
        self.spec.security_level = pod_security::level(&self.spec).map(|level| level.name().into());
        let status = &mut self.status;
        let is_withdrawn = status.withdrawal().is_some();
        status.conditions.retain(|it| match (&*it.r#type, &*it.status) {
            ("Ready", "True") | ("PodScheduled", "False") => true,
            ("Ready" | "ContainersReady", _) => is_withdrawn,
            _ => false,
        });
        status.init_container_statuses.retain(|container| container.failure().is_some());
        status.container_statuses.retain(|container| container.failure().is_some());
        self.spec
            .volumes
            .retain(|volume| volume.empty_dir.is_some() || volume.persistent_volume_claim.is_some());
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
