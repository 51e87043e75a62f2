//! The fields of a pod's spec that are read.

use decant_model::Name;
use decant_model::labels::{Labels, Selector};
use decant_model::objects::{NodeSelector, Toleration};
use decant_model::quantity::Resources;

use super::meta::Present;
use super::shape::shapes;

shapes! {
    pub(super) struct PodSpec {
        node_name: Option<Name>,
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        resources: Option<Requirements>,
        overhead: Option<Resources>,
        volumes: Vec<Volume>,
        tolerations: Vec<Toleration>,
        node_selector: Option<Labels>,
        affinity: Option<Affinity>,
        topology_spread_constraints: Vec<Constraint>,
        priority: Option<i32>,
        priority_class_name: Option<Name>,
        preemption_policy: Option<Name>,
        restart_policy: Option<Name>,
        service_account_name: Option<Name>,
        runtime_class_name: Option<Name>,
        active_deadline_seconds: Option<Present>,
        termination_grace_period_seconds: Option<i64>,
        scheduler_name: Option<Name>,
        scheduling_gates: Vec<Present>,
        readiness_gates: Vec<ReadinessGate>,
        resource_claims: Vec<Present>,
        /// Only in a snapshot, which holds it in place of every field here that is not serialized.
        security_level: Option<Name>,
        /// Only in a snapshot, which holds no images.
        cilium_version: Option<Name>,
        #[serde(skip_serializing)] security_context: Option<Box<SecurityContext>>,
        #[serde(skip_serializing)] host_network: bool,
        #[serde(rename = "hostPID", skip_serializing)] host_pid: bool,
        #[serde(rename = "hostIPC", skip_serializing)] host_ipc: bool,
        #[serde(skip_serializing)] host_users: Option<bool>,
        #[serde(skip_serializing)] os: Named,
    }
    pub(super) struct ReadinessGate { condition_type: Name }
    pub(super) struct Container {
        name: Option<Name>,
        #[serde(skip_serializing)] image: Name,
        resources: Requirements,
        ports: Vec<Port>,
        restart_policy: Option<Name>,
        lifecycle: Option<Lifecycle>,
        readiness_probe: Option<Present>,
        startup_probe: Option<Present>,
        #[serde(skip_serializing)] security_context: Option<Box<SecurityContext>>,
    }
    pub(super) struct Requirements { requests: Option<Resources>, limits: Option<Resources> }
    pub(super) struct Port {
        #[serde(skip_serializing)] container_port: Option<i32>,
        host_port: Option<i32>,
        protocol: Option<Name>,
        #[serde(rename = "hostIP")]
        host_ip: Option<Name>,
    }
    pub(super) struct Lifecycle { pre_stop: Option<Hook> }
    pub(super) struct Hook { sleep: Option<Sleep> }
    pub(super) struct Sleep { seconds: i64 }
    pub(super) struct Volume {
        name: Option<Name>,
        empty_dir: Option<EmptyDirSource>,
        persistent_volume_claim: Option<ClaimSource>,
        #[serde(skip_serializing)] config_map: Option<Present>,
        #[serde(skip_serializing)] csi: Option<Present>,
        #[serde(rename = "downwardAPI", skip_serializing)] downward_api: Option<Present>,
        #[serde(skip_serializing)] ephemeral: Option<Present>,
        #[serde(skip_serializing)] host_path: Option<Present>,
        #[serde(skip_serializing)] image: Option<Present>,
        #[serde(skip_serializing)] projected: Option<Present>,
        #[serde(skip_serializing)] secret: Option<Present>,
    }
    pub(super) struct EmptyDirSource { medium: Option<Name> }
    pub(super) struct ClaimSource { claim_name: Name }
    pub(super) struct Affinity {
        node_affinity: Option<NodeAffinity>,
        pod_affinity: Option<PodAffinity>,
        pod_anti_affinity: Option<PodAffinity>,
    }
    pub(super) struct NodeAffinity { required_during_scheduling_ignored_during_execution: Option<NodeSelector> }
    pub(super) struct PodAffinity { required_during_scheduling_ignored_during_execution: Vec<Term> }
    pub(super) struct Term {
        label_selector: Option<Selector>,
        namespaces: Vec<Name>,
        namespace_selector: Option<Selector>,
        topology_key: Name,
        match_label_keys: Vec<Name>,
        mismatch_label_keys: Vec<Name>,
    }
    pub(super) struct Constraint {
        max_skew: i32,
        topology_key: Name,
        when_unsatisfiable: Name,
        label_selector: Option<Selector>,
        match_label_keys: Vec<Name>,
        min_domains: Option<i32>,
        node_affinity_policy: Option<Name>,
        node_taints_policy: Option<Name>,
    }
}

shapes! {
    /// A pod's or a container's. Each has only some of these fields.
    pub(super) struct SecurityContext {
        privileged: bool,
        allow_privilege_escalation: Option<bool>,
        run_as_non_root: Option<bool>,
        run_as_user: Option<i64>,
        proc_mount: Option<Name>,
        capabilities: Capabilities,
        seccomp_profile: Option<Profile>,
        app_armor_profile: Option<Profile>,
        se_linux_options: SeLinuxOptions,
        windows_options: WindowsOptions,
        sysctls: Vec<Named>,
    }
    pub(super) struct Capabilities { add: Vec<Name>, drop: Vec<Name> }
    pub(super) struct Profile { r#type: Name }
    pub(super) struct SeLinuxOptions { r#type: Name, user: Name, role: Name }
    pub(super) struct WindowsOptions { host_process: bool }
    pub(super) struct Named { name: Name }
}
