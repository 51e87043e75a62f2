use std::fmt;

/// Where the API serves a kind.
#[derive(Clone, Copy, Debug)]
pub struct ApiResource {
    pub version: &'static str,
    pub name: &'static str,
    pub resource: &'static str,
    pub namespaced: bool,
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident: $version:literal, $name:literal, $resource:literal, $namespaced:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($(#[$doc])* $kind),*
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub const fn api(self) -> ApiResource {
                match self {
                    $(Self::$kind => ApiResource { version: $version, name: $name, resource: $resource, namespaced: $namespaced }),*
                }
            }
        }
    };
}

kinds! {
    Node: "v1", "Node", "nodes", false;
    Namespace: "v1", "Namespace", "namespaces", false;
    Pod: "v1", "Pod", "pods", true;
    Deployment: "apps/v1", "Deployment", "deployments", true;
    ReplicaSet: "apps/v1", "ReplicaSet", "replicasets", true;
    StatefulSet: "apps/v1", "StatefulSet", "statefulsets", true;
    ReplicationController: "v1", "ReplicationController", "replicationcontrollers", true;
    DaemonSet: "apps/v1", "DaemonSet", "daemonsets", true;
    Job: "batch/v1", "Job", "jobs", true;
    /// An owner of any other kind, read through its `/scale` subresource and filed by UID.
    CustomOwner: "decant.dev/v1alpha1", "CustomOwner", "*/scale", true;
    Budget: "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true;
    Service: "v1", "Service", "services", true;
    EndpointSlice: "discovery.k8s.io/v1", "EndpointSlice", "endpointslices", true;
    Claim: "v1", "PersistentVolumeClaim", "persistentvolumeclaims", true;
    Volume: "v1", "PersistentVolume", "persistentvolumes", false;
    Attachment: "storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", false;
    StorageClass: "storage.k8s.io/v1", "StorageClass", "storageclasses", false;
    Quota: "v1", "ResourceQuota", "resourcequotas", true;
    LimitRange: "v1", "LimitRange", "limitranges", true;
    PriorityClass: "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", false;
    RuntimeClass: "node.k8s.io/v1", "RuntimeClass", "runtimeclasses", false;
    ServiceAccount: "v1", "ServiceAccount", "serviceaccounts", true;
    DeviceClass: "resource.k8s.io/v1", "DeviceClass", "deviceclasses", false;
    MutatingWebhooks: "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", false;
    ValidatingWebhooks: "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", false;
    ScaleUp: "v1", "Event", "events", true;
    Hpa: "autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", true;
    ScaledObject: "keda.sh/v1alpha1", "ScaledObject", "scaledobjects", true;
    NodeClaim: "karpenter.sh/v1", "NodeClaim", "nodeclaims", false;
    Scaler: "decant.dev/v1alpha1", "EvictionAutoScaler", "evictionautoscalers", true;
    NodeDrain: "decant.dev/v1alpha1", "NodeDrain", "nodedrains", false;
    MaintenancePolicy: "decant.dev/v1alpha1", "MaintenancePolicy", "maintenancepolicies", false;
    /// Only the one that holds the baseline is read.
    ConfigMap: "v1", "ConfigMap", "configmaps", true;
}

/// The group in an `apiVersion`; empty for the core group.
pub fn group_of(api_version: &str) -> &str {
    api_version.bytes().position(|byte| byte == b'/').map_or("", |end| &api_version[..end])
}

impl Kind {
    pub const WEBHOOKS: [Self; 2] = [Self::MutatingWebhooks, Self::ValidatingWebhooks];

    pub const fn name(self) -> &'static str {
        self.api().name
    }

    pub fn group(self) -> &'static str {
        group_of(self.api().version)
    }

    pub fn find(api_version: &str, name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name && kind.group() == group_of(api_version))
    }

    /// The kind under which an owner of pods is filed.
    pub fn of_workload(api_version: &str, name: &str) -> Self {
        match (group_of(api_version), name) {
            ("apps", "Deployment") => Self::Deployment,
            ("apps", "ReplicaSet") => Self::ReplicaSet,
            ("apps", "StatefulSet") => Self::StatefulSet,
            ("", "ReplicationController") => Self::ReplicationController,
            _ => Self::CustomOwner,
        }
    }

    pub fn is_workload(self) -> bool {
        use Kind::*;
        matches!(self, Deployment | ReplicaSet | StatefulSet | ReplicationController | CustomOwner)
    }
}

impl fmt::Display for Kind {
    /// As RBAC and kubectl name the resource: `pods`, `deployments.apps`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group() {
            group if group.is_empty() || *self == Self::CustomOwner => f.write_str(self.api().resource),
            group => write!(f, "{}.{group}", self.api().resource),
        }
    }
}
