//! Every label, annotation and taint key that Decant reads or writes.

/// The name under which the API server records Decant's writes.
pub const FIELD_MANAGER: &str = "decant";

/// The namespace and name of the ConfigMap that holds the baseline, and its key there.
pub const BASELINE: (&str, &str, &str) = ("kube-system", "decant-baseline", "baseline.json");
/// The reason of the conditions that we set on nodes.
pub const NODE_DRAIN_REASON: &str = "DecantNodeDrain";
/// The reason of a withdrawn pod's Ready condition.
pub const WITHDRAWN_REASON: &str = "DecantWithdrawn";

/// The node condition that the agent sets.
pub const REBOOT_REQUIRED: &str = "RebootRequired";

/// What the manual says about a key.
pub struct Entry {
    pub key: &'static str,
    pub on: &'static str,
    pub meaning: &'static str,
}

macro_rules! keys {
    ($table:ident; $($name:ident = $key:literal on $on:literal: $meaning:literal;)*) => {
        $(#[doc = $meaning] pub const $name: &str = $key;)*
        pub const $table: &[Entry] = &[$(Entry { key: $key, on: $on, meaning: $meaning }),*];
    };
}

keys! {
    SET_BY_USERS;
    ENABLED = "decant.dev/enabled" on "Namespace label":
        "`true` lets the operator act here. `false`, or any other value, beats every other opt-in.";
    SURGE = "decant.dev/surge" on "Workload annotation":
        "How an extra pod is started: `handover` (which also consents under a zero budget), `always` (a handover in spite of `maxSurge: 0`), `scale` or `none`.";
    DOWNTIME = "decant.dev/downtime" on "Workload or pod annotation":
        "`never`, `brief` or `any`: the owner's word on an outage, in place of `--downtime`. `brief` also lets a replica be moved that is marked not to be disrupted. Only `--downtime any` overrides it.";
    DISPOSABLE_VOLUMES = "decant.dev/disposable-volumes" on "Workload or pod annotation":
        "The `emptyDir` volumes that may be lost, separated by commas, or `*` for all.";
    MAX_SURGE = "decant.dev/max-surge" on "Workload annotation":
        "A cap on its extra pods, as a count or a percentage.";
    WITHDRAW = "decant.dev/withdraw" on "Workload or pod annotation":
        "A duration of at most 8s, in place of `--withdraw`; `0s` for no withdrawal. The pod's own value wins.";
    DRAIN = "decant.dev/drain" on "Workload or pod annotation":
        "`wait` for the pod to finish by itself, move it `last`, or `skip` it as a DaemonSet's pod is skipped. The pod's own value wins.";
    IGNORE = "decant.dev/ignore" on "Workload, pod or budget annotation":
        "The finding codes that `lint` does not report for it, separated by commas.";
    RELEASED = "decant.dev/released" on "Node annotation":
        "With any value, ends the node's maintenance under a NodeDrain's `returnWhen: Released`. It is cleared as the node is drained.";
    SKIP = "decant.dev/skip" on "Node annotation":
        "`true` has the `surge`, `gate`, `idle` and `policies` controllers leave the node alone, as for debugging. A roll takes it only by name, and does not count it as down.";
    PROTECT = "decant.dev/protect" on "Deployment annotation, Namespace label":
        "`true` asks for a standing budget. The Deployment's own value wins.";
    RECOVER_VOLUMES = "decant.dev/recover-volumes" on "StatefulSet or StorageClass annotation":
        "`true` lets stranded claims be replaced unattended. The StatefulSet's own value wins.";
    LEADER_SELECTOR = "decant.dev/leader-selector" on "Workload annotation":
        "A label selector for the leader. It leaves last, and if it is stranded, its claims are kept until another member matches.";
    BEFORE_EVICTION = "decant.dev/before-eviction" on "Workload annotation":
        "A command, as a JSON array, that must succeed in a pod before it is withdrawn and evicted.";
    HEALTH_CHECK = "decant.dev/health-check" on "Workload annotation":
        "A command, as a JSON array, that must succeed in every other ready member before one leaves.";
    HOOK_CONTAINER = "decant.dev/hook-container" on "Workload annotation":
        "The container in which both run, if not the default one.";
}

keys! {
    SET_BY_DECANT;
    MOVE = "decant.dev/move" on "Pod annotation":
        "A handover's cause, deadline and policy, which every Decant process obeys.";
    EVICTING = "decant.dev/evicting" on "Pod annotation":
        "One process is about to evict the pod, so every other counts it as gone. It expires after 20 s unless renewed.";
    RETRY_AFTER = "decant.dev/retry-after" on "Pod annotation":
        "A move failed in someone else's drain, and is not tried again yet. `drain` and `restore` clear it.";
    EVICTION_REQUESTED = "decant.dev/eviction-requested" on "Pod annotation":
        "The gate is holding the pod's eviction, until this deadline at most.";
    HOOKS = "decant.dev/hooks" on "Pod annotation":
        "How far its hooks have got, and why they last failed. It goes once the pod is staying.";
    VOLUME_UNSCHEDULABLE = "decant.dev/VolumeUnschedulable" on "Pod condition":
        "One of its claims is stranded on a lost node.";
    OWN_EVICTION = "decant.dev/own-eviction" on "Eviction annotation":
        "Decant sent it, so the gate lets it through.";
    SCALE = "decant.dev/scale" on "Workload annotation":
        "A scale surge: the original and raised counts, the pods to move, and the deadline.";
    FLOOR = "decant.dev/floor" on "HPA or ScaledObject annotation":
        "Its minimum is raised, and what it was.";
    CORDONED = "decant.dev/cordoned" on "Node annotation":
        "The cordon is Decant's to lift.";
    DRAINED_BY = "decant.dev/drained-by" on "Node annotation":
        "Who has drained it, when, and their `--reason`. It goes with the cordon.";
    EXCLUDED = "decant.dev/excluded-from-load-balancers" on "Node annotation":
        "The exclusion label is Decant's to lift.";
    KEPT = "decant.dev/kept-from-autoscalers" on "Node annotation":
        "The annotations that Decant has set to keep autoscalers from removing the node during its turn, and that are Decant's to lift.";
    SCALING_IN = "scaling.decant.dev/" on "Node annotation":
        "Followed by a namespace in which a drain of this node has raised a count, so that `restore` finds it.";
    QUEUED = "decant.dev/queued" on "Node taint":
        "The node is waiting its turn. It goes when the drain ends.";
    ROLL = "decant.dev/roll" on "Node annotation":
        "How far a roll has got with the node, its boot ID before the command, and the workloads that it held.";
    DOWN = "decant.dev/down" on "Node annotation":
        "A roll or a NodeDrain is about to take the node down, which expires after 60 s unless renewed. Without `expires` the node is down, until it is back or `decant uncordon` says so.";
    DRAIN_TURN = "decant.dev/moved" on "Node annotation":
        "The workloads that `decant drain` has moved off the node and has not seen come back, so that a second run waits for them. It goes with the cordon.";
    REBOOT = "decant.dev/reboot" on "Node annotation":
        "The order for the node's agent to reboot it. It names the node's UID and boot ID, and expires after 60 s.";
    HISTORY = "decant.dev/history" on "Node annotation":
        "When policies last rebooted or drained the node, and why one passed it over. Remove it to have a policy try again now.";
    UNHEALTHY = "decant.dev/unhealthy" on "Node taint":
        "The node has a condition for which a policy drains nodes, so the scheduler prefers others.";
    POLICY = "decant.dev/policy" on "NodeDrain annotation":
        "The MaintenancePolicy that made it.";
    POLICY_REVISION = "decant.dev/policy-revision" on "NodeDrain annotation":
        "That policy's UID and generation at the time.";
    DISCOVERED = "decant.dev/discovered" on "EvictionAutoScaler annotation":
        "The target that the operator found. A spec that differs from it is a user's.";
    STANDING_BUDGET = "decant.dev/standing-budget" on "PodDisruptionBudget label":
        "The `protect` controller made it.";
    RESTORE = "decant.dev/restore" on "NodeDrain finalizer":
        "Its nodes are restored before it goes.";
    IDLE = "decant.dev/idle" on "NodeDrain label":
        "The `idle` controller made it.";
    MISSING = "decant.dev/node-missing" on "Claim annotation":
        "Since when its node has been seen missing.";
    LEADERSHIP = "decant.dev/leadership" on "Claim annotation":
        "Whether its member matched the leader selector when it last ran.";
    RECOVERY = "decant.dev/recovery" on "StatefulSet annotation":
        "The recovery that is under way.";
    RECOVERED = "decant.dev/recovered" on "StatefulSet annotation":
        "The recoveries of the last hour, which count against the limit.";
}

// Defined by others.
pub const APP_NAME: &str = "app.kubernetes.io/name";
pub const ARGO_INSTANCE: &str = "argocd.argoproj.io/instance";
pub const ARGO_TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
pub const CLUSTER_API_DRAIN: &str = "cluster.x-k8s.io/drain";
pub const CONTROL_PLANE: [&str; 2] =
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
pub const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// Azure's eviction-autoscaler puts it on what it has scaled up.
pub const EVICTION_SURGE: &str = "evictionSurgeReplicas";
pub const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
pub const FLUX_HELM_RELEASE: &str = "helm.toolkit.fluxcd.io/name";
pub const FLUX_KUSTOMIZATION: &str = "kustomize.toolkit.fluxcd.io/name";
pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
pub const KEDA_PAUSED: &str = "autoscaling.keda.sh/paused";
pub const KEDA_PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";
pub const KEDA_PAUSED_SCALE_OUT: &str = "autoscaling.keda.sh/paused-scale-out";
pub const LINKERD_VERSION: &str = "linkerd.io/proxy-version";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const MIRROR_POD: &str = "kubernetes.io/config.mirror";
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";
pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
pub const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
pub const GATE_WEBHOOK: &str = "gate.decant.dev";
pub const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
pub const TEMPLATE_HASH: &str = "pod-template-hash";
pub const REVISION: &str = "controller-revision-hash";
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const SAFE_TO_EVICT_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
pub const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const SERVICE_NAME: &str = "kubernetes.io/service-name";
pub const TERMINATION_TIME: &str = "karpenter.sh/nodeclaim-termination-timestamp";
pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
/// The Vertical Pod Autoscaler marks the pods whose resources it sets, at their creation or in place.
pub const VPA_MARKS: [&str; 2] = ["vpaUpdates", "vpaInPlaceUpdated"];
pub const ZONE: &str = "topology.kubernetes.io/zone";

/// The labels that keep a volume in a zone or a region, each with the label that has taken its place.
pub const ZONES: [(&str, &str); 4] = [
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

/// Kubernetes lifts these a moment after a node has become Ready, or has been uncordoned.
pub const LAGGING_TAINTS: [&str; 3] =
    [UNSCHEDULABLE, "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// Whether any decision reads this annotation. The others are dropped while decoding.
pub fn is_read(annotation: &str) -> bool {
    annotation.starts_with("decant.dev/")
        || annotation.starts_with(SCALING_IN)
        || VPA_MARKS.contains(&annotation)
        || [
            ARGO_TRACKING_ID,
            DELETION_COST,
            DO_NOT_DISRUPT,
            EVICTION_SURGE,
            HELM_RELEASE,
            INDEX_FAILURES,
            KEDA_PAUSED,
            KEDA_PAUSED_REPLICAS,
            KEDA_PAUSED_SCALE_OUT,
            LINKERD_VERSION,
            MIRROR_POD,
            SAFE_TO_EVICT,
            SAFE_TO_EVICT_VOLUMES,
            SCALE_DOWN_DISABLED,
            SELECTED_NODE,
            TERMINATION_TIME,
        ]
        .contains(&annotation)
}

pub fn scaling_in(namespace: &str) -> String {
    format!("{SCALING_IN}{namespace}")
}
