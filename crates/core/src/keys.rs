//! Every label, annotation and taint key that Decant reads or writes.

/// The name under which the API server records Decant's writes.
pub const FIELD_MANAGER: &str = "decant";

/// The namespace and name of the ConfigMap that holds the baseline, and its key there.
pub const BASELINE: (&str, &str, &str) = ("kube-system", "decant-baseline", "baseline.json");
/// The reason of the conditions that we set on nodes.
pub const NODE_DRAIN_REASON: &str = "DecantNodeDrain";

// Set by users.
pub const ENABLED: &str = "decant.dev/enabled";
pub const SURGE: &str = "decant.dev/surge";
pub const MAX_SURGE: &str = "decant.dev/max-surge";
pub const SKIP: &str = "decant.dev/skip";
pub const PROTECT: &str = "decant.dev/protect";
pub const RECOVER_VOLUMES: &str = "decant.dev/recover-volumes";
pub const LEADER_SELECTOR: &str = "decant.dev/leader-selector";

// Set by Decant.
pub const MOVE: &str = "decant.dev/move";
pub const SCALE: &str = "decant.dev/scale";
pub const FLOOR: &str = "decant.dev/floor";
pub const DISCOVERED: &str = "decant.dev/discovered";
/// Followed by a namespace in which a drain of this node has raised a count.
pub const SCALING_IN: &str = "scaling.decant.dev/";
pub const RETRY_AFTER: &str = "decant.dev/retry-after";
pub const CORDONED: &str = "decant.dev/cordoned";
pub const EXCLUDED: &str = "decant.dev/excluded-from-load-balancers";
pub const QUEUED: &str = "decant.dev/queued";
/// A NodeDrain's finalizer.
pub const RESTORE: &str = "decant.dev/restore";
/// The label of a NodeDrain that the `idle` controller made.
pub const IDLE: &str = "decant.dev/idle";
pub const EVICTION_REQUESTED: &str = "decant.dev/eviction-requested";
/// On an Eviction of our own, which the gate lets through.
pub const OWN_EVICTION: &str = "decant.dev/own-eviction";
/// The label of a budget that the `protect` controller made.
pub const STANDING_BUDGET: &str = "decant.dev/standing-budget";
pub const MISSING: &str = "decant.dev/node-missing";
pub const LEADERSHIP: &str = "decant.dev/leadership";
pub const RECOVERY: &str = "decant.dev/recovery";
pub const RECOVERED: &str = "decant.dev/recovered";
/// The type of a pod's condition.
pub const VOLUME_UNSCHEDULABLE: &str = "decant.dev/VolumeUnschedulable";

// Defined by others.
pub const APP_NAME: &str = "app.kubernetes.io/name";
pub const CONTROL_PLANE: [&str; 2] =
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
pub const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const KEDA_PAUSED: &str = "autoscaling.keda.sh/paused";
pub const KEDA_PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";
pub const MIRROR_POD: &str = "kubernetes.io/config.mirror";
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const SERVICE_NAME: &str = "kubernetes.io/service-name";
pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";

/// Taints with which other tools say that a node is about to go. A trailing `*` matches any rest.
pub const LEAVING_TAINTS: [&str; 6] = [
    "karpenter.sh/disrupted",
    "ToBeDeletedByClusterAutoscaler",
    "cloud.google.com/impending-node-termination",
    "remediator.kubernetes.azure.com/unschedulable",
    "aws-node-termination-handler/*",
    "medik8s.io/drain",
];

/// Whether any decision reads this annotation. The others are dropped while decoding.
pub fn is_read(annotation: &str) -> bool {
    annotation.starts_with("decant.dev/")
        || annotation.starts_with(SCALING_IN)
        || [
            DELETION_COST,
            DO_NOT_DISRUPT,
            KEDA_PAUSED,
            KEDA_PAUSED_REPLICAS,
            MIRROR_POD,
            SAFE_TO_EVICT,
            SCALE_DOWN_DISABLED,
            SELECTED_NODE,
        ]
        .contains(&annotation)
}

pub fn scaling_in(namespace: &str) -> String {
    format!("{SCALING_IN}{namespace}")
}
