//! A NodeDrain. The doc comments on its spec and status become the CRD's descriptions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::kind::Kind;
use super::meta::Meta;
use crate::condition::Condition;
use crate::labels::Selector;
use crate::parallel::Parallel;
use crate::policy::{Downtime, OnDeadline, Until};
use crate::time::Period;
use crate::{Name, keys};

const FIXED: &str = "the nodes are fixed at the start; create another NodeDrain";
pub(super) const DURATION: &str = r"^([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$";

#[derive(Clone, Debug, PartialEq)]
pub struct NodeDrain {
    pub meta: Meta,
    pub generation: i64,
    pub finalizers: Vec<Name>,
    /// Or why it cannot be read.
    pub spec: Result<DrainSpec, String>,
    pub status: DrainStatus,
}

impl NodeDrain {
    /// The name of the MaintenancePolicy that made it.
    pub fn policy(&self) -> Option<&Name> {
        self.meta.annotations.get(keys::POLICY)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DrainSpec {
    /// The nodes to drain, in this order.
    #[schemars(with = "Option<Vec<String>>", length(min = 1, max = 5000), inner(length(min = 1, max = 253)))]
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": FIXED}]))]
    pub node_names: Option<Vec<Name>>,
    /// Drain the nodes that match at the start. It may not be empty.
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": FIXED}]))]
    pub node_selector: Option<Selector>,
    /// How many nodes may be unavailable at once. Other nodes count if they are not Ready or are leaving or, with returnWhen, if they are down and share a workload or the control plane. A number, a share such as 25%, or auto. Default 1.
    #[serde(default)]
    #[schemars(schema_with = "parallel_schema")]
    pub max_parallel: Option<Parallel>,
    /// With returnWhen, as --ahead. Default: as many as may be down.
    #[schemars(with = "Option<i32>", range(min = 0))]
    pub ahead: Option<usize>,
    /// With returnWhen, as --soak.
    #[schemars(with = "Option<String>", regex(pattern = DURATION))]
    pub soak: Option<Period>,
    /// Give each node back once it has rebooted, or once someone has annotated it decant.dev/released. Until it and its workloads are back, it keeps its slot.
    pub return_when: Option<ReturnWhen>,
    /// With returnWhen, how long a node may wait to go down, or take to return, before it counts as blocked. Default 30m.
    #[schemars(with = "Option<String>", regex(pattern = DURATION))]
    pub node_timeout: Option<Period>,
    /// A node label. Only nodes with the same value of it are out at once.
    #[schemars(with = "Option<String>", length(min = 1, max = 317))]
    pub by: Option<Name>,
    /// A node starts only inside one of these. Without any, at any time.
    #[schemars(length(max = 32))]
    pub windows: Option<Vec<Window>>,
    /// A node starts, and goes down, only while all of these pass.
    #[schemars(length(max = 16))]
    pub checks: Option<Vec<Check>>,
    /// Start no node and no move. The moves in flight finish.
    pub suspend: Option<bool>,
    /// Why, for whoever finds the nodes cordoned.
    #[schemars(length(max = 256))]
    pub reason: Option<String>,
    /// As --downtime. This and the other policy fields default to the operator's flags.
    #[schemars(with = "Option<String>", extend("enum" = ["never", "brief", "any"]))]
    pub downtime: Option<Downtime>,
    /// As --until. With replaced, no ready pod is evicted that cannot come back.
    #[schemars(with = "Option<String>", extend("enum" = ["empty", "replaced"]))]
    pub until: Option<Until>,
    /// As --allow-zero-budgets.
    pub allow_zero_budgets: Option<bool>,
    /// As --settle.
    #[schemars(with = "Option<String>", regex(pattern = DURATION))]
    pub settle: Option<Period>,
    /// As --withdraw. More than 8s is taken as 8s.
    #[schemars(with = "Option<String>", regex(pattern = DURATION))]
    pub withdraw: Option<Period>,
    /// As --ready-timeout.
    #[schemars(with = "Option<String>", regex(pattern = DURATION))]
    pub ready_timeout: Option<Period>,
    /// As --wait-timeout.
    #[schemars(with = "Option<String>", regex(pattern = DURATION))]
    pub wait_timeout: Option<Period>,
    /// As --room-timeout.
    #[schemars(with = "Option<String>", regex(pattern = DURATION))]
    pub room_timeout: Option<Period>,
    /// As --max-extra-pods, which it cannot exceed.
    #[schemars(range(min = 1))]
    pub max_extra_pods: Option<i32>,
    /// As --force.
    pub force: Option<bool>,
    /// As --delete-emptydir-data.
    pub delete_empty_dir_data: Option<bool>,
    /// As --hooks.
    pub hooks: Option<bool>,
    /// As --grace-period.
    #[schemars(range(min = 0))]
    pub grace_period_seconds: Option<i64>,
    /// As --pod-selector.
    pub pod_selector: Option<Selector>,
    /// As --disable-eviction.
    pub disable_eviction: Option<bool>,
    /// As --skip-wait-for-delete-timeout, but a duration.
    #[schemars(with = "Option<String>", regex(pattern = DURATION))]
    pub skip_wait_for_delete_timeout: Option<Period>,
    /// As --exclude-from-load-balancers.
    pub exclude_from_load_balancers: Option<bool>,
    /// As --load-balancer-delay.
    #[schemars(with = "Option<String>", regex(pattern = DURATION))]
    pub load_balancer_delay: Option<Period>,
    /// As --wait-for.
    #[schemars(length(max = 32))]
    pub wait_for: Option<Vec<Selector>>,
    /// As --last.
    #[schemars(length(max = 32))]
    pub last: Option<Vec<Selector>>,
    /// As --deadline, from status.startedAt. Every node starts at once, whatever the windows and maxParallel say. Not with returnWhen.
    #[schemars(with = "Option<String>", regex(pattern = DURATION))]
    pub deadline: Option<Period>,
    /// As --on-deadline.
    #[schemars(with = "Option<String>", extend("enum" = ["evict", "delete"]))]
    pub on_deadline: Option<OnDeadline>,
}

fn parallel_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"x-kubernetes-int-or-string": true, "minimum": 1, "pattern": "^(auto|100%|[1-9][0-9]?%)$"})
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ReturnWhen {
    Rebooted,
    Released,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    /// Passes while the query returns no series. No answer is a failure.
    pub prometheus: PrometheusQuery,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct PrometheusQuery {
    /// The server's address, such as http://prometheus.monitoring:9090.
    #[schemars(length(max = 2048), regex(pattern = "^https?://[^@?#\\s]+$"))]
    pub url: String,
    /// PromQL, such as ALERTS{alertstate="firing",severity="critical"}.
    #[schemars(length(min = 1, max = 4096))]
    pub query: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// When it opens, in five cron fields.
    #[schemars(length(min = 1, max = 256))]
    pub cron: String,
    /// How long it stays open, in elapsed time. Durations are in h, m, s and ms, such as 1h30m.
    #[schemars(with = "String", regex(pattern = DURATION))]
    pub duration: Period,
    /// An IANA name such as Europe/Berlin. Default UTC.
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DrainStatus {
    pub observed_generation: i64,
    /// When the nodes were chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub started_at: Option<String>,
    /// What stands for spec.downtime where that is not set. It no longer follows the operator's flag once a node has started.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("enum" = ["never", "brief", "any"]))]
    pub downtime: Option<Downtime>,
    /// Nodes drained, out of all.
    pub progress: String,
    /// While it is blocked, the code of the finding and the object at fault, or what is wrong with the spec.
    pub blocked_by: String,
    /// In the order in which they start.
    pub nodes: Vec<NodeStatus>,
    /// With returnWhen, the nodes that get no turn: someone else had cordoned them, or they were deleted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<StoredFinding>,
    /// The workloads that have been moved, and have fewer ready pods than before.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_back: Vec<StoredNotBack>,
    /// Drained, Replaced, Progressing and Blocked.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeStatus {
    #[schemars(with = "String")]
    pub name: Name,
    pub phase: NodePhase,
    /// It has been uncordoned since it was drained, and is no longer this NodeDrain's concern.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reopened: bool,
    /// With returnWhen, from the start of its turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maintenance: Option<Maintenance>,
    /// The pods that have still to leave, while it is being drained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods_left: Option<i32>,
    /// What it waits for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The gravest few.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<StoredFinding>,
}

impl NodeStatus {
    /// Whether it takes up a slot.
    pub fn is_out(&self) -> bool {
        self.phase.is_active() || (self.phase == NodePhase::Drained && self.is_awaited())
    }

    pub fn blocker(&self) -> Option<&StoredFinding> {
        self.findings.iter().find(|finding| finding.severity == "blocking")
    }

    /// Whether it, or its workloads, have yet to come back.
    pub fn is_awaited(&self) -> bool {
        self.maintenance.as_ref().is_some_and(|it| it.stage != MaintenanceStage::Done)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Maintenance {
    pub stage: MaintenanceStage,
    /// When it entered that stage.
    #[schemars(extend("format" = "date-time"))]
    pub since: String,
    /// The node's, when it was drained.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    #[schemars(with = "String")]
    pub boot_id: Name,
    /// Someone else had cordoned it, so it is not uncordoned.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_cordon: bool,
    /// What must be as ready as before, once the node is back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<Held>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum MaintenanceStage {
    #[default]
    Draining,
    AwaitingReturn,
    Recovering,
    Done,
}

/// A workload, a DaemonSet or a static pod that had ready pods on a node before its maintenance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Held {
    #[serde(flatten)]
    pub workload: super::ObjectRef,
    /// How many pods were ready. For a DaemonSet, on this node.
    pub wanted: i32,
    /// One of its pods could start on no other node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub parked: bool,
    /// The cordon does not keep its pods off the node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tolerates_cordon: bool,
    /// It met its spread constraints, and this many of its pods may be moved to restore them.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub spread_moves: i32,
}

fn is_zero(count: &i32) -> bool {
    *count == 0
}

impl Held {
    /// Whether its pods can run elsewhere, which a DaemonSet's pod or a static pod cannot.
    pub fn is_replicated(&self) -> bool {
        ![Kind::DaemonSet.name(), Kind::Pod.name()].contains(&self.workload.kind.as_str())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum NodePhase {
    #[default]
    Queued,
    Draining,
    Detaching,
    Blocked,
    Drained,
    Stopped,
}

impl NodePhase {
    /// Whether the node is being emptied.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Draining | Self::Detaching | Self::Blocked)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StoredFinding {
    pub code: String,
    pub severity: String,
    pub object: super::ObjectRef,
    pub message: String,
    pub remedy: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StoredNotBack {
    #[serde(flatten)]
    pub workload: super::ObjectRef,
    pub ready: i32,
    /// How many were ready before it was moved.
    pub wanted: i32,
    pub findings: Vec<StoredFinding>,
}
