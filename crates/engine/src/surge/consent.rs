//! Where the operator may act in someone else's drain.

use decant_model::filters::Filters;
use decant_model::marks::Requested;
use decant_model::objects::{Namespace, Node, Pod, Scaler, Target};
use decant_model::policy::Policy;
use decant_model::state::ClusterState;
use decant_model::time::Period;
use decant_model::{Name, keys};
use decant_rules::leaving::deadline::Deadline;
use decant_rules::view::ClusterView;

#[derive(Clone, Debug)]
pub struct SurgeOptions {
    /// A namespace counts as enabled unless it says otherwise.
    pub all_namespaces: bool,
    pub policy: Policy,
    pub filters: Filters,
    pub max_extra_pods: i32,
    /// Whether the requests that the gate has held are acted on.
    pub has_gate: bool,
    /// Where the operator's own pods are.
    pub own_namespace: Name,
    /// Taints that say when a node will be gone, each with its notice.
    pub taint_deadlines: Vec<(Name, Period)>,
}

impl SurgeOptions {
    pub(super) fn deadline_of(&self, view: &ClusterView<'_>, pod: &Pod) -> Option<Deadline> {
        let of_request = || {
            let requested = Requested::on(pod)?;
            let policy = Policy { grace_period: requested.grace_period, ..self.policy };
            Some(Deadline::evicting_by(requested.evict_by?, pod, &policy))
        };
        let of_taints = Deadline::from_taints(view.cluster.node_of(pod)?, &self.taint_deadlines);
        let all = [of_taints, Deadline::from_karpenter(view, pod, &self.policy), of_request()];
        all.into_iter().flatten().min_by_key(|deadline| deadline.at)
    }

    /// Whether one of its taints says when the node will be gone.
    pub(super) fn has_notice(&self, node: &Node) -> bool {
        self.taint_deadlines.iter().any(|(key, _)| node.has_taint(key))
    }

    /// Whether holding the pod any longer would cut into its grace period.
    pub(super) fn is_out_of_time(
        &self,
        view: &ClusterView<'_>,
        pod: &Pod,
        grace_period: Option<i64>,
    ) -> bool {
        let policy = Policy { grace_period, ..self.policy };
        self.deadline_of(view, pod).is_some_and(|deadline| deadline.evict_by(pod, &policy) <= view.now)
    }
}

/// What a namespace's label says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Consent {
    Enabled,
    /// Only budgets with an EvictionAutoScaler that a user wrote.
    Silent,
    Disabled,
}

pub(super) fn consent(cluster: &ClusterState, options: &SurgeOptions, namespace: &str) -> Consent {
    match cluster.get::<Namespace>("", namespace).filter(|it| !it.is_disabled()) {
        None => Consent::Disabled,
        Some(namespace) if options.all_namespaces || namespace.meta.labels.has(keys::ENABLED) => {
            Consent::Enabled
        }
        Some(_) => Consent::Silent,
    }
}

pub(super) fn is_own(options: &SurgeOptions, pod: &Pod) -> bool {
    pod.meta.namespace == options.own_namespace && pod.meta.labels.is(keys::APP_NAME, "decant")
}

/// Whether the operator may move this pod: its node allows it, and so does its budget's EvictionAutoScaler.
pub(super) fn is_permitted(cluster: &ClusterState, options: &SurgeOptions, pod: &Pod) -> bool {
    let namespace = &pod.meta.namespace;
    let permits = |scaler: &Scaler| {
        let is_target =
            |it: &Target| cluster.top_owner(pod).is_some_and(|owner| it.names(&owner.kind, &owner.name));
        objection(scaler, consent(cluster, options, namespace)).is_none()
            && chosen_target(scaler).is_none_or(is_target)
    };
    !cluster.node_of(pod).is_some_and(Node::is_skipped)
        && cluster
            .budgets_of(pod)
            .iter()
            .any(|budget| cluster.get(namespace, &budget.meta.name).is_some_and(permits))
}

/// `Kind/name`, or nothing.
pub(super) fn describe(target: Option<&Target>) -> String {
    target.map(|it| format!("{}/{}", it.kind, it.name)).unwrap_or_default()
}

/// Whether the spec's target is what we last discovered, and so ours to rewrite.
pub(crate) fn is_discovered(scaler: &Scaler) -> bool {
    scaler.meta.annotations.is(keys::DISCOVERED, &describe(scaler.target.as_ref()))
}

/// The one workload to which a user has narrowed it.
pub(super) fn chosen_target(scaler: &Scaler) -> Option<&Target> {
    scaler.target.as_ref().filter(|_| !is_discovered(scaler))
}

/// Why it grants no permission, as a condition's reason and message.
pub(super) fn objection(scaler: &Scaler, consent: Consent) -> Option<(&'static str, &'static str)> {
    if consent == Consent::Disabled || consent == Consent::Silent && is_discovered(scaler) {
        Some((
            "NamespaceNotEnabled",
            "the namespace's label decant.dev/enabled does not allow the operator to act",
        ))
    } else {
        (scaler.suspend || scaler.meta.deleted.is_some()).then_some(("Suspended", "spec.suspend is set"))
    }
}
