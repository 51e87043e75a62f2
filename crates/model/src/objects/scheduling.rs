//! What a pod asks of the scheduler.

use serde::{Deserialize, Serialize};

use super::footprint::Footprint;
use super::meta::Meta;
use super::node::{Node, Taint};
use super::security::SecurityLevel;
use crate::labels::{Labels, Operator, Requirement, Selector};
use crate::quantity::Resources;
use crate::{Name, keys};

/// What a pod needs of a node and of admission. Pods of one template share one copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Needs {
    pub requests: Resources,
    pub limits: Resources,
    /// What `requests` and `limits` are the totals of.
    pub footprint: Footprint,
    pub empty_dirs: Vec<EmptyDir>,
    /// It mounts storage with no claim, such as a `hostPath` or an NFS share.
    pub has_inline_storage: bool,
    pub tolerations: Vec<Toleration>,
    pub node_selector: Labels,
    pub node_affinity: Option<NodeSelector>,
    pub host_ports: Vec<HostPort>,
    /// Its topology spread constraints with `whenUnsatisfiable: ScheduleAnyway`.
    pub preferred_spread: Vec<Spread>,
    pub service_account: Option<Name>,
    pub runtime_class: Option<Name>,
    pub priority_class: Option<Name>,
    pub priority: i32,
    /// The scheduler may delete pods of a lower priority to make room for it.
    pub may_preempt: bool,
    pub has_deadline: bool,
    /// Its `restartPolicy` is not `Always`, so it ends when its containers do.
    pub runs_to_completion: bool,
    /// The strictest Pod Security level that it meets, if that is known.
    pub security_level: Option<SecurityLevel>,
    /// What keeps us from predicting its placement, such as another scheduler.
    pub unpredictable: Option<&'static str>,
}

impl Needs {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.covers(taint))
    }

    pub fn tolerates_taints_of(&self, node: &Node) -> bool {
        node.taints.iter().all(|taint| !taint.bars_scheduling() || self.tolerates(taint))
            && (!node.cordoned || self.tolerates(&Taint::cordon()))
    }

    pub fn selects(&self, node: &Node) -> bool {
        node.meta.labels.contains_all(&self.node_selector)
            && self.node_affinity.as_ref().is_none_or(|affinity| affinity.matches(node))
    }

    /// Whether it names one node as the only one that it may run on.
    pub fn names_one_node(&self) -> bool {
        let by_affinity =
            |affinity: &NodeSelector| affinity.only_node().is_some() || affinity.names_one_by_field();
        self.node_selector.has(keys::HOSTNAME) || self.node_affinity.as_ref().is_some_and(by_affinity)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct EmptyDir {
    /// Empty in a snapshot that did not keep it.
    pub name: Name,
    /// Its medium is memory, and not the node's disk.
    pub is_in_memory: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: Name,
    pub operator: Name,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub value: Name,
    pub effect: Name,
}

impl Toleration {
    fn covers(&self, taint: &Taint) -> bool {
        let order = || Some(taint.value.parse::<i64>().ok()?.cmp(&self.value.parse().ok()?));
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && match self.operator.as_str() {
                "Exists" => true,
                "" | "Equal" => self.value == taint.value,
                "Gt" => order().is_some_and(|order| order.is_gt()),
                "Lt" => order().is_some_and(|order| order.is_lt()),
                _ => false,
            }
    }
}

/// Terms of which one must match. An empty term matches nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    pub node_selector_terms: Vec<NodeTerm>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    pub match_expressions: Vec<Requirement>,
    pub match_fields: Vec<Requirement>,
}

impl NodeSelector {
    pub fn matches(&self, node: &Node) -> bool {
        self.any_term(&node.meta.labels, |field| field.accepts(Some(&node.meta.name)))
    }

    /// As the scheduler matches a volume's affinity: on labels, ignoring the node's name.
    pub fn matches_labels(&self, labels: &Labels) -> bool {
        self.any_term(labels, |_| true)
    }

    /// Each label and value that some term asks for.
    pub fn wanted_labels(&self) -> impl Iterator<Item = (Name, Name)> {
        let requirements = self.node_selector_terms.iter().flat_map(|term| &term.match_expressions);
        let listing = requirements.filter(|it| it.operator == Operator::In);
        listing.flat_map(|it| it.values.iter().map(|value| (it.key.clone(), value.clone())))
    }

    /// The one node that every term names, by a label such as `kubernetes.io/hostname` or a CSI driver's like it.
    pub fn only_node(&self) -> Option<&Name> {
        const NAMING: [&str; 6] = ["hostname", "node", "nodename", "node-name", "nodeid", "node-id"];
        let names_a_node = |it: &&Requirement| {
            let word = it.key.rsplit('/').next().unwrap_or_default();
            it.operator == Operator::In
                && it.values.len() == 1
                && NAMING.iter().any(|naming| naming.eq_ignore_ascii_case(word))
        };
        let mut named = self
            .node_selector_terms
            .iter()
            .map(|term| term.match_expressions.iter().find(names_a_node)?.values.first());
        let first = named.next()??;
        named.all(|other| other == Some(first)).then_some(first)
    }

    fn names_one_by_field(&self) -> bool {
        let [term] = &self.node_selector_terms[..] else { return false };
        term.match_fields.iter().any(|field| field.operator == Operator::In && field.values.len() == 1)
    }

    fn any_term(&self, labels: &Labels, field_matches: impl Fn(&Requirement) -> bool) -> bool {
        self.node_selector_terms.iter().any(|term| {
            !(term.match_expressions.is_empty() && term.match_fields.is_empty())
                && term.match_expressions.iter().all(|requirement| requirement.matches(labels))
                && term.match_fields.iter().all(&field_matches)
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub port: i32,
    pub protocol: Name,
    /// `None` binds every address.
    pub address: Option<Name>,
}

impl HostPort {
    pub fn clashes_with(&self, other: &Self) -> bool {
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

/// A pod's hard rules about other pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Neighbours {
    pub affinity: Vec<PodTerm>,
    pub anti_affinity: Vec<PodTerm>,
    pub spread: Vec<Spread>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodTerm {
    pub label_selector: Option<Selector>,
    pub namespaces: Vec<Name>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Name,
}

impl PodTerm {
    /// Whether it is only about the namespace of the pod that states it.
    pub fn is_local(&self) -> bool {
        self.namespaces.is_empty() && self.namespace_selector.is_none()
    }
}

/// A topology spread constraint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Spread {
    pub selector: Option<Selector>,
    pub topology_key: Name,
    pub max_skew: i32,
    pub min_domains: i32,
    pub honours_affinity: bool,
    pub honours_taints: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quota {
    pub meta: Meta,
    pub hard: Resources,
    pub used: Resources,
    /// Which pods it counts; each key is a scope's name.
    pub scopes: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PriorityClass {
    pub meta: Meta,
    pub value: i32,
    pub may_preempt: bool,
    /// Pods that name no class get this one.
    pub is_default: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuntimeClass {
    pub meta: Meta,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServiceAccount {
    pub meta: Meta,
}

/// Only what it says about single containers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LimitRange {
    pub meta: Meta,
    pub min: Resources,
    pub max: Resources,
    pub default_requests: Resources,
    pub default_limits: Resources,
}

/// A class of devices that the scheduler allocates through dynamic resource allocation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceClass {
    pub meta: Meta,
    /// The extended resource by which pods may ask for its devices.
    pub resource: Option<Name>,
}
