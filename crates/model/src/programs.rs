//! What Decant knows of the other programs in a cluster. The keys that they define are in [`crate::keys`].

use crate::time::Period;

/// A program that says with a taint that it is about to take a node away.
#[derive(Debug, PartialEq)]
pub struct Drainer {
    pub name: &'static str,
    /// A trailing `*` matches any rest.
    pub taint: &'static str,
}

pub const KARPENTER: Drainer = Drainer { name: "Karpenter", taint: "karpenter.sh/disrupted" };
pub const CLUSTER_AUTOSCALER: Drainer =
    Drainer { name: "cluster-autoscaler", taint: "ToBeDeletedByClusterAutoscaler" };

pub const DRAINERS: [Drainer; 6] = [
    KARPENTER,
    CLUSTER_AUTOSCALER,
    Drainer { name: "GKE", taint: "cloud.google.com/impending-node-termination" },
    Drainer { name: "AKS", taint: "remediator.kubernetes.azure.com/unschedulable" },
    Drainer { name: "aws-node-termination-handler", taint: "aws-node-termination-handler/*" },
    Drainer { name: "medik8s", taint: "medik8s.io/drain" },
];

pub fn matches_taint(pattern: &str, key: &str) -> bool {
    pattern.strip_suffix('*').map_or(key == pattern, |stem| key.starts_with(stem))
}

/// The taints that announce a spot machine's end, each with the notice that its provider gives.
pub const SPOT_TAINTS: [(&str, Period); 2] = [
    ("aws-node-termination-handler/spot-itn", Period::seconds(120)),
    ("cloud.google.com/impending-node-termination", Period::seconds(30)),
];

pub const SPOT_LABELS: [(&str, &str); 6] = [
    ("karpenter.sh/capacity-type", "spot"),
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
    ("node.kubernetes.io/lifecycle", "spot"),
];

/// The labels that database operators put on a leader.
pub const LEADER_LABELS: [(&str, &str); 9] = [
    ("cnpg.io/instanceRole", "primary"),
    ("kubeblocks.io/role", "leader"),
    ("kubeblocks.io/role", "primary"),
    ("postgres-operator.crunchydata.com/role", "master"),
    ("redisfailovers-role", "master"),
    ("role", "master"),
    ("role", "primary"),
    ("spilo-role", "master"),
    ("vault-active", "true"),
];

/// A Service that selects one of these roles is for followers, even while it has only one.
pub const FOLLOWER_ROLES: [&str; 5] = ["follower", "replica", "secondary", "slave", "standby"];

/// Whether a pod with this readiness gate is a target of GKE's NEGs or of AWS's load balancers. Both keep an
/// unready pod until it terminates.
pub fn is_load_balancer_gate(condition_type: &str) -> bool {
    condition_type == "cloud.google.com/load-balancer-neg-ready"
        || condition_type.starts_with("target-health.elbv2.k8s.aws")
}

pub const CILIUM_CONTAINER: &str = "cilium-agent";

/// Before 1.18.5, Cilium drops the open connections of an endpoint that turns unready (cilium/cilium#42170).
pub fn cilium_drops_unready(tag: &str) -> bool {
    matches!(numbers(tag)[..], [major, minor, patch, ..] if (major, minor, patch) < (1, 18, 5))
}

/// Before 2.18 and edge-25.1.1, Linkerd forgets the identity of a pod that turns unready (linkerd/linkerd2#13557).
pub fn linkerd_drops_unready(proxy_version: &str) -> bool {
    match numbers(proxy_version)[..] {
        [year, _, ..] if proxy_version.starts_with("edge-") => year < 25,
        [2, minor, ..] => minor < 18,
        _ => false,
    }
}

/// The first dotted run of numbers.
fn numbers(version: &str) -> Vec<u32> {
    let mut runs = version.split(|it: char| !it.is_ascii_digit() && it != '.');
    let first = runs.find(|run| run.contains('.')).unwrap_or_default();
    first.split('.').map_while(|number| number.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_version_that_is_known_to_be_old_rules_withdrawal_out() {
        for (tag, is_old) in [
            ("v1.17.9", true),
            ("v1.18.4-gke.12", true),
            ("1.9.18", true),
            ("v1.18.5", false),
            ("v1.19.0-rc.1", false),
            ("latest", false),
            ("", false),
        ] {
            assert_eq!(cilium_drops_unready(tag), is_old, "{tag}");
        }
        for (version, is_old) in [
            ("stable-2.14.10", true),
            ("enterprise-2.17.1", true),
            ("edge-24.11.8", true),
            ("edge-25.1.1", false),
            ("enterprise-2.18.0", false),
            ("git-1a2b3c4d", false),
        ] {
            assert_eq!(linkerd_drops_unready(version), is_old, "{version}");
        }
    }
}
