//! What a pod's spec adds up to for the scheduler.

use decant_model::labels::{Labels, Requirement};
use decant_model::objects::{HostPort, Needs, Neighbours, Spread};
use decant_model::quantity::Resources;

use super::pod_security;
use super::pod_spec::{Affinity, Constraint, Container, PodAffinity, PodSpec, Port, Requirements};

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
    /// The containers that run for as long as the pod does.
    fn lasting(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(self.init_containers.iter().filter(|container| container.is_sidecar()))
    }

    pub fn has_pre_stop(&self) -> bool {
        self.lasting().any(|container| container.lifecycle.as_ref().is_some_and(|it| it.pre_stop.is_some()))
    }

    /// Sidecars are left out, since they are stopped only after the other containers.
    pub fn pre_stop_sleep_seconds(&self) -> u32 {
        let sleeps = self.containers.iter().map(|container| container.pre_stop_sleep_seconds().unwrap_or(0));
        sleeps.min().unwrap_or(0)
    }

    pub fn needs(&self) -> Needs {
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
        Needs {
            requests: self.total(|resources| resources.requests.as_ref()),
            limits: self.total(|resources| resources.limits.as_ref()),
            tolerations: self.tolerations.clone(),
            node_selector: self.node_selector.clone().unwrap_or_default(),
            node_affinity: node_affinity
                .and_then(|it| it.required_during_scheduling_ignored_during_execution.clone()),
            host_ports: self.lasting().flat_map(|container| &container.ports).filter_map(host_port).collect(),
            priority_class: self.priority_class_name.clone(),
            has_deadline: self.active_deadline_seconds.is_some(),
            security_level: pod_security::level(self),
            unpredictable,
        }
    }

    /// The most that the pod needs at any time in its life.
    fn total(&self, pick: fn(&Requirements) -> Option<&Resources>) -> Resources {
        let (mut running, mut peak) = (Resources::default(), Resources::default());
        for container in &self.init_containers {
            let Some(own) = pick(&container.resources) else { continue };
            let mut during = running.clone();
            during.add(own);
            peak.raise_to(&during);
            if container.is_sidecar() {
                running = during;
            }
        }
        self.containers
            .iter()
            .filter_map(|container| pick(&container.resources))
            .for_each(|own| running.add(own));
        running.raise_to(&peak);
        running.0.extend(self.resources.as_ref().and_then(pick).cloned().unwrap_or_default().0);
        self.overhead.iter().for_each(|overhead| running.add(overhead));
        running
    }

    pub fn neighbours(&self, labels: &Labels) -> Option<Neighbours> {
        let terms = |pick: fn(&Affinity) -> &Option<PodAffinity>| {
            let affinity = self.affinity.as_ref().and_then(|affinity| pick(affinity).as_ref());
            affinity
                .map(|it| it.required_during_scheduling_ignored_during_execution.clone())
                .unwrap_or_default()
        };
        let binding =
            self.topology_spread_constraints.iter().filter(|it| it.when_unsatisfiable == "DoNotSchedule");
        let neighbours = Neighbours {
            affinity: terms(|affinity| &affinity.pod_affinity),
            anti_affinity: terms(|affinity| &affinity.pod_anti_affinity),
            spread: binding.map(|constraint| constraint.project(labels)).collect(),
        };
        Some(neighbours).filter(|neighbours| *neighbours != Neighbours::default())
    }
}

impl Constraint {
    fn project(&self, labels: &Labels) -> Spread {
        let mut selector = self.label_selector.clone();
        if let Some(selector) = &mut selector {
            let own = self
                .match_label_keys
                .iter()
                .filter_map(|key| Some(Requirement::equals(key, labels.get(key)?)));
            selector.match_expressions.extend(own);
        }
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
