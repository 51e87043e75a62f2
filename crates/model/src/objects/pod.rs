use std::sync::Arc;

use foldhash::HashMap;

use super::meta::Meta;
use super::node::Taint;
use super::scheduling::{Needs, Neighbours};
use crate::time::{Period, Timestamp};
use crate::{Name, keys};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    /// Succeeded or Failed.
    Finished,
}

/// Why a pod is not getting ready by itself.
#[derive(Clone, Debug, PartialEq)]
pub enum Trouble {
    /// With the scheduler's message.
    Unschedulable(Name),
    /// With a container's reason, such as `CrashLoopBackOff`.
    Failing(Name),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub meta: Meta,
    pub node: Option<Name>,
    pub phase: Phase,
    /// Since when its Ready condition has been true, or had been until it was withdrawn.
    pub ready_since: Option<Timestamp>,
    /// Its containers are ready, and Decant has set its Ready condition to false to take it out of its Services.
    pub is_withdrawn: bool,
    /// Boxed, since few pods have any and every pod would pay for its room.
    pub trouble: Option<Box<Trouble>>,
    /// Since when someone other than its kubelet has marked it as a `DisruptionTarget`.
    pub targeted_since: Option<Timestamp>,
    pub finalizers: Box<[Name]>,
    pub claims: Box<[Name]>,
    pub needs: Arc<Needs>,
    pub neighbours: Option<Arc<Neighbours>>,
    /// Its spec has been changed since it was created, as by a resize.
    pub is_edited: bool,
    /// When its kubelet took it on.
    pub started: Option<Timestamp>,
    /// `terminationGracePeriodSeconds`, if that is known.
    pub grace_seconds: Option<u32>,
    /// It is known to be Ready as soon as its containers have started.
    pub lacks_readiness_probe: bool,
    pub has_pre_stop: bool,
    /// The shortest `preStop` sleep action among its containers. Zero if one has none.
    pub pre_stop_sleep_seconds: u32,
    /// A cloud's load balancer sends traffic straight to it.
    pub is_load_balancer_target: bool,
    /// It is the agent of a Cilium that [drops unready endpoints](crate::programs::cilium_drops_unready).
    pub is_old_cilium: bool,
    /// It has the condition [`keys::VOLUME_UNSCHEDULABLE`].
    pub is_flagged_stranded: bool,
    /// A simulation has made it and its name up.
    pub is_made_up: bool,
    /// Set only in a [folded](crate::state::Folding) cluster, and for a manifest. Count pods with [`head_count`].
    pub represents: Option<Arc<Twins>>,
}

/// The siblings that are just like a pod, and that a folded cluster does not list.
#[derive(Debug, PartialEq)]
pub struct Twins {
    pub count: i32,
    /// How many of them run on each node that has any.
    pub by_node: HashMap<Name, i32>,
    /// For twins with anti-affinity by hostname, the nodes that a search for room must still ask, sorted by name:
    /// those with no twin, and those that a twin's selector or tolerations rule out.
    /// It is never set if a twin's node shares its hostname, since the twin then closes other nodes too.
    pub nodes_to_ask: Option<Vec<Name>>,
}

/// How many pods these are, with any that they represent.
pub fn head_count<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> i32 {
    let heads = |pod: &Pod| pod.represents.as_ref().map_or(1, |twins| twins.count.saturating_add(1));
    pods.into_iter().map(heads).fold(0, i32::saturating_add)
}

/// The priority of `system-cluster-critical`; `system-node-critical` is above it.
const SYSTEM_CRITICAL: i32 = 2_000_000_000;

impl Pod {
    /// Empty while it is not scheduled.
    pub fn node_name(&self) -> Name {
        self.node.clone().unwrap_or_default()
    }

    /// Its name in a message. Nobody could look up one that a simulation has made up.
    pub fn called(&self) -> &str {
        if self.is_made_up { "(a new one)" } else { &self.meta.name }
    }

    pub fn is_terminating(&self) -> bool {
        self.meta.deleted.is_some()
    }

    /// Whether its controller counts it as one of its replicas.
    pub fn is_active(&self) -> bool {
        !self.is_terminating() && self.phase != Phase::Finished
    }

    /// A withdrawn pod still counts, so that withdrawing a pod does not change how it is moved.
    pub fn is_ready(&self) -> bool {
        self.ready_since.is_some() && self.is_active()
    }

    /// Ready as Kubernetes' own controllers see it, which a withdrawn pod is not.
    pub fn has_ready_condition(&self) -> bool {
        self.is_ready() && !self.is_withdrawn
    }

    /// When it has been, or will have been, ready for its workload's `minReadySeconds`.
    pub fn available_at(&self, min_ready: Period) -> Option<Timestamp> {
        let since = self.ready_since.filter(|_| self.is_active())?;
        // With nothing to wait for, the kubelet's clock must not matter.
        Some(if min_ready == Period::ZERO { Timestamp::MIN } else { min_ready.after(since) })
    }

    pub fn is_unschedulable(&self) -> bool {
        self.why_unschedulable().is_some()
    }

    /// The scheduler's message, if it has found no node for the pod.
    pub fn why_unschedulable(&self) -> Option<&Name> {
        match self.trouble.as_deref()? {
            Trouble::Unschedulable(message) => Some(message),
            Trouble::Failing(_) => None,
        }
    }

    pub fn is_system_critical(&self) -> bool {
        self.needs.priority >= SYSTEM_CRITICAL
    }

    /// Whether a Deployment controls it directly, as only a handover arranges.
    pub fn is_handed_over(&self) -> bool {
        self.meta.controller.as_ref().is_some_and(|owner| owner.is("apps", "Deployment"))
    }

    /// DaemonSet and mirror pods are part of their node, and no drain moves them.
    pub fn belongs_to_node(&self) -> bool {
        self.meta.annotations.has(keys::MIRROR_POD)
            || self.meta.controller.as_ref().is_some_and(|owner| owner.is("apps", "DaemonSet"))
    }

    pub fn tolerates_cordon(&self) -> bool {
        self.needs.tolerates(&Taint::cordon())
    }
}

/// An Event about a pod, which may be a node autoscaler's promise of room for it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScaleUp {
    pub meta: Meta,
    /// The pod's UID, if the Event is such a promise.
    pub pod: Option<Name>,
}
