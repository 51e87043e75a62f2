use decant_model::objects::{self, AgentReport, DrainState, Kind, NodeCondition, Object, Taint};
use decant_model::quantity::Resources;
use decant_model::{Name, keys};

use super::managers::ManagedMetadata;
use super::meta::{Condition, Metadata};
use super::shape::{Wire, shapes};

shapes! {
    pub(super) struct Namespace { metadata: Metadata }

    pub(super) struct Node { metadata: ManagedMetadata, spec: Spec, status: Status }
    pub(super) struct Spec { unschedulable: bool, taints: Vec<Taint> }
    pub(super) struct Status {
        allocatable: Resources,
        conditions: Vec<Condition>,
        #[serde(skip_serializing)]
        node_info: NodeInfo,
    }
    pub(super) struct NodeInfo {
        #[serde(rename = "bootID")]
        boot_id: Name,
    }

    pub(super) struct NodeClaim { metadata: Metadata, status: ClaimStatus }
    pub(super) struct ClaimStatus { node_name: Name, conditions: Vec<Condition> }
}

impl Node {
    /// A kubelet sets the Ready condition before it registers, so a later time means that it has changed since.
    fn is_as_it_registered(&self) -> bool {
        let Some(ready) = self.status.conditions.iter().find(|it| it.r#type == "Ready") else { return true };
        let times = ready.last_transition_time.as_ref().zip(self.metadata.common.creation_timestamp.as_ref());
        ready.status == "False" && times.is_some_and(|(changed, created)| changed.0 <= created.0)
    }
}

impl Wire for Node {
    fn project(self, _: Kind) -> Object {
        let says = |name| {
            Condition::find(&self.status.conditions, name, "True")
                .is_some_and(|it| it.reason.as_deref() == Some(keys::NODE_DRAIN_REASON))
        };
        let ready = Condition::find(&self.status.conditions, "Ready", "True").is_some();
        let is_joining = !ready && self.is_as_it_registered();
        let report = self.status.conditions.iter().find(|it| it.r#type == keys::REBOOT_REQUIRED);
        let condition = |it: &Condition| NodeCondition {
            name: it.r#type.clone(),
            status: it.status.clone(),
            since: it.last_transition_time.unwrap_or_default().0,
        };
        objects::Node {
            conditions: self.status.conditions.iter().map(condition).collect(),
            agent: report.and_then(|it| AgentReport::in_condition(it.reason.as_ref()?, it.message.as_ref()?)),
            drain_state: says("DrainInProgress")
                .then_some(DrainState::InProgress)
                .or(says("Drained").then_some(DrainState::Drained)),
            cordoned: self.spec.unschedulable,
            ready,
            is_joining,
            tainted_at: self.metadata.last_write_of(|it| &it.spec.taints),
            boot_id: self.status.node_info.boot_id,
            taints: self.spec.taints,
            allocatable: self.status.allocatable,
            cordoned_by: self
                .metadata
                .other_manager(|it| &it.spec.unschedulable)
                .cloned()
                .zip(self.metadata.last_write_of(|it| &it.spec.unschedulable)),
            foreign_cordon: self.metadata.other_manager(|it| &it.spec.unschedulable).is_some(),
            foreign_exclusion: self.metadata.other_manager(|it| &it.metadata.labels.exclusion).is_some(),
            meta: self.metadata.common.into(),
        }
        .into()
    }

    fn trim(&mut self) {
        // A detector's message can quote the machine's logs.
        for condition in self.status.conditions.iter_mut().filter(|it| it.r#type != "Ready") {
            (condition.reason, condition.message) = (None, None);
        }
    }
}

impl Wire for Namespace {
    fn project(self, _: Kind) -> Object {
        objects::Namespace { meta: self.metadata.into() }.into()
    }
}

impl Wire for NodeClaim {
    fn project(self, _: Kind) -> Object {
        let reason = Condition::find(&self.status.conditions, "DisruptionReason", "True");
        let is_disrupted_by_choice = reason.is_some();
        objects::NodeClaim { meta: self.metadata.into(), node: self.status.node_name, is_disrupted_by_choice }
            .into()
    }
}
