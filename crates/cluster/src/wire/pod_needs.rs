//! What a pod's spec adds up to for the scheduler.

use decant_model::Name;
use decant_model::labels::{Labels, Operator, Requirement, Selector};
use decant_model::objects::{
    self, ContainerFootprint, EmptyDir, Footprint, HostPort, Needs, Neighbours, PodTerm, Spread,
};
use decant_model::programs;

use super::pod_security;
use super::pod_spec::{
    Affinity, Constraint, Container, PodAffinity, PodSpec, Port, Requirements, Term, Volume,
};

impl Requirements {
    fn project(&self) -> objects::Requirements {
        objects::Requirements {
            requests: self.requests.clone().unwrap_or_default(),
            limits: self.limits.clone().unwrap_or_default(),
        }
    }
}

impl Container {
    fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }

    fn pre_stop_sleep_seconds(&self) -> Option<u32> {
        let sleep = self.lifecycle.as_ref()?.pre_stop.as_ref()?.sleep.as_ref()?;
        sleep.seconds.try_into().ok()
    }
}

impl PodSpec {
    /// Every real container has a name. The first snapshots kept none, and nothing about security or preemption.
    pub fn is_from_early_snapshot(&self) -> bool {
        self.containers.iter().all(|container| container.name.is_none())
    }

    /// Gives a template the defaults that the API server gives only to pods.
    pub fn default_as_a_pod(&mut self) {
        for container in self.containers.iter_mut().chain(&mut self.init_containers) {
            let Requirements { requests, limits } = &mut container.resources;
            if let Some(limits) = limits {
                requests.get_or_insert_default().default_to(limits);
            }
            for port in container.ports.iter_mut().filter(|_| self.host_network) {
                port.host_port = port.container_port;
            }
        }
        // A limit of the whole pod's is its request too, unless some container has one.
        let requested = self.footprint().requests();
        if let Some(Requirements { requests, limits: Some(limits) }) = &mut self.resources {
            let mut unrequested = limits.clone();
            unrequested.0.retain(|resource, _| !requested.0.contains_key(resource));
            requests.get_or_insert_default().default_to(&unrequested);
        }
    }

    /// Keeps only what a snapshot needs.
    pub fn trim(&mut self) {
        self.security_level = pod_security::level(self).map(|level| level.name().into());
        self.cilium_version = self.cilium_version();
        self.volumes.retain(|volume| volume.empty_dir.is_some() || volume.persistent_volume_claim.is_some());
    }

    pub fn claims(&self) -> Box<[Name]> {
        let claims = self.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        claims.map(|claim| claim.claim_name.clone()).collect()
    }

    /// The containers that run for as long as the pod does.
    fn lasting(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(self.init_containers.iter().filter(|container| container.is_sidecar()))
    }

    /// False in a snapshot that kept no probes. Such a snapshot kept no grace period either, which every pod has.
    pub fn lacks_readiness_probe(&self) -> bool {
        let has_probe = self.lasting().any(|it| it.readiness_probe.is_some() || it.startup_probe.is_some());
        self.termination_grace_period_seconds.is_some() && !has_probe && self.readiness_gates.is_empty()
    }

    pub fn is_load_balancer_target(&self) -> bool {
        self.readiness_gates.iter().any(|gate| programs::is_load_balancer_gate(&gate.condition_type))
    }

    /// The tag of the agent's image, if this is Cilium's pod.
    pub fn cilium_version(&self) -> Option<Name> {
        let agent =
            self.containers.iter().find(|it| it.name.as_deref() == Some(programs::CILIUM_CONTAINER))?;
        let name_and_tag = agent.image.split('@').next()?.rsplit('/').next()?;
        name_and_tag.split_once(':').map(|(_, tag)| tag.into()).or(self.cilium_version.clone())
    }

    pub fn has_pre_stop(&self) -> bool {
        self.lasting().any(|container| container.lifecycle.as_ref().is_some_and(|it| it.pre_stop.is_some()))
    }

    /// Sidecars are left out, since they are stopped only after the other containers.
    pub fn pre_stop_sleep_seconds(&self) -> u32 {
        let sleeps = self.containers.iter().map(|container| container.pre_stop_sleep_seconds().unwrap_or(0));
        sleeps.min().unwrap_or(0)
    }

    pub fn needs(&self, labels: &Labels) -> Needs {
        let host_port = |port: &Port| {
            Some(HostPort {
                port: port.host_port.filter(|number| *number > 0)?,
                protocol: port.protocol.clone().unwrap_or_else(|| "TCP".into()),
                address: port.host_ip.clone().filter(|address| !matches!(address.as_str(), "" | "0.0.0.0")),
            })
        };
        let unpredictable = if self.scheduler_name.as_deref().is_some_and(|name| name != "default-scheduler")
        {
            Some("it uses another scheduler")
        } else if !self.scheduling_gates.is_empty() {
            Some("it has scheduling gates")
        } else {
            (!self.resource_claims.is_empty()).then_some("it claims devices")
        };
        let node_affinity = self.affinity.as_ref().and_then(|it| it.node_affinity.as_ref());
        let empty_dir = |volume: &Volume| {
            let medium = volume.empty_dir.as_ref()?.medium.as_deref().unwrap_or_default();
            Some(EmptyDir { name: volume.name.clone().unwrap_or_default(), is_in_memory: !medium.is_empty() })
        };
        let footprint = self.footprint();
        Needs {
            requests: footprint.requests(),
            limits: footprint.limits(),
            footprint,
            empty_dirs: self.volumes.iter().filter_map(empty_dir).collect(),
            has_inline_storage: self.volumes.iter().any(Volume::is_inline_storage),
            tolerations: self.tolerations.clone(),
            node_selector: self.node_selector.clone().unwrap_or_default(),
            node_affinity: node_affinity
                .and_then(|it| it.required_during_scheduling_ignored_during_execution.clone()),
            host_ports: self.lasting().flat_map(|container| &container.ports).filter_map(host_port).collect(),
            preferred_spread: self.spread("ScheduleAnyway", labels),
            service_account: self.service_account_name.clone().filter(|name| !name.is_empty()),
            runtime_class: self.runtime_class_name.clone().filter(|name| !name.is_empty()),
            priority_class: self.priority_class_name.clone(),
            priority: self.priority.unwrap_or(0),
            may_preempt: self.preemption_policy.as_deref() != Some("Never") && !self.is_from_early_snapshot(),
            has_deadline: self.active_deadline_seconds.is_some(),
            runs_to_completion: matches!(self.restart_policy.as_deref(), Some("Never" | "OnFailure")),
            security_level: pod_security::level(self),
            unpredictable,
        }
    }

    fn footprint(&self) -> Footprint {
        let project = |container: &Container, is_transient| ContainerFootprint {
            name: container.name.clone().unwrap_or_default(),
            is_transient,
            resources: container.resources.project(),
        };
        let init = self.init_containers.iter().map(|container| project(container, !container.is_sidecar()));
        let main = self.containers.iter().map(|container| project(container, false));
        Footprint {
            containers: init.chain(main).collect(),
            pod_level: self.resources.as_ref().map(Requirements::project).unwrap_or_default(),
            overhead: self.overhead.clone().unwrap_or_default(),
        }
    }

    fn spread(&self, when_unsatisfiable: &str, labels: &Labels) -> Vec<Spread> {
        let all = self.topology_spread_constraints.iter();
        all.filter(|it| it.when_unsatisfiable == when_unsatisfiable).map(|it| it.project(labels)).collect()
    }

    pub fn neighbours(&self, labels: &Labels) -> Option<Neighbours> {
        let terms = |pick: fn(&Affinity) -> &Option<PodAffinity>| {
            let affinity = self.affinity.as_ref().and_then(|affinity| pick(affinity).as_ref());
            let terms =
                affinity.into_iter().flat_map(|it| &it.required_during_scheduling_ignored_during_execution);
            terms.map(|term| term.project(labels)).collect()
        };
        let neighbours = Neighbours {
            affinity: terms(|affinity| &affinity.pod_affinity),
            anti_affinity: terms(|affinity| &affinity.pod_anti_affinity),
            spread: self.spread("DoNotSchedule", labels),
        };
        Some(neighbours).filter(|neighbours| *neighbours != Neighbours::default())
    }
}

/// Adds the pod's own values of these keys to a selector. The API server has done so for a pod, but not for a template.
fn narrow(selector: &mut Option<Selector>, keys: &[Name], operator: Operator, labels: &Labels) {
    let Some(selector) = selector else { return };
    for key in keys {
        let is_merged = selector.match_expressions.iter().any(|it| it.key == *key && it.operator == operator);
        let own = labels.get(key).filter(|_| !is_merged);
        selector
            .match_expressions
            .extend(own.map(|value| Requirement { operator, ..Requirement::equals(key, value) }));
    }
}

impl Term {
    fn project(&self, labels: &Labels) -> PodTerm {
        let mut label_selector = self.label_selector.clone();
        narrow(&mut label_selector, &self.match_label_keys, Operator::In, labels);
        narrow(&mut label_selector, &self.mismatch_label_keys, Operator::NotIn, labels);
        PodTerm {
            label_selector,
            namespaces: self.namespaces.clone(),
            namespace_selector: self.namespace_selector.clone(),
            topology_key: self.topology_key.clone(),
        }
    }
}

impl Constraint {
    fn project(&self, labels: &Labels) -> Spread {
        let mut selector = self.label_selector.clone();
        narrow(&mut selector, &self.match_label_keys, Operator::In, labels);
        Spread {
            selector,
            topology_key: self.topology_key.clone(),
            max_skew: self.max_skew,
            min_domains: self.min_domains.unwrap_or(1),
            honours_affinity: self.node_affinity_policy.as_deref() != Some("Ignore"),
            honours_taints: self.node_taints_policy.as_deref() == Some("Honor"),
        }
    }
}

impl Volume {
    /// Every source that is not named here is a host path, a disk or a share.
    fn is_inline_storage(&self) -> bool {
        let holds_no_data = [
            &self.config_map,
            &self.csi,
            &self.downward_api,
            &self.ephemeral,
            &self.image,
            &self.projected,
            &self.secret,
        ];
        self.empty_dir.is_none()
            && self.persistent_volume_claim.is_none()
            && holds_no_data.iter().all(|source| source.is_none())
    }
}
