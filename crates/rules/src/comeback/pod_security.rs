//! Whether Pod Security admission would let a pod's replacement be created.
//!
//! The API server's own configuration cannot be read, so its defaults and exemptions are not known here.

use decant_model::objects::{Kind, Namespace, Pod, SecurityLevel};
use decant_model::state::Scope;

use crate::view::ClusterView;

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
const ENFORCE_VERSION: &str = "pod-security.kubernetes.io/enforce-version";

/// The minor version of Kubernetes in which `restricted` gained the last of its own checks.
const RESTRICTED_COMPLETE: u32 = 23;

/// The words with which admission would refuse the pod. `None` if it would not, or if that is unknown.
pub fn refusal(view: &ClusterView<'_>, pod: &Pod) -> Option<String> {
    let met = pod.needs.security_level?;
    if met == SecurityLevel::Restricted {
        return None;
    }
    view.need(Kind::Namespace, Scope::All);
    let namespace = &pod.meta.namespace;
    let labels = &view.cluster.get::<Namespace>("", namespace)?.meta.labels;
    let enforced = SecurityLevel::named(labels.get(ENFORCE)?)?;
    let version = labels.get(ENFORCE_VERSION).map_or("latest", |version| version.as_str());
    if met >= surely_enforced(enforced, version) {
        return None;
    }
    Some(format!(
        "pods \"{}\" is forbidden: violates PodSecurity \"{enforced}:{version}\": \
         namespace {namespace} has the label {ENFORCE}={enforced}",
        pod.called()
    ))
}

/// An early version of `restricted` admits some pods that meet only `baseline` today.
fn surely_enforced(level: SecurityLevel, version: &str) -> SecurityLevel {
    match version.strip_prefix("v1.").and_then(|minor| minor.parse::<u32>().ok()) {
        Some(minor) if minor < RESTRICTED_COMPLETE => level.min(SecurityLevel::Baseline),
        _ => level,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use decant_model::objects::SecurityLevel::{Baseline, Privileged, Restricted};
    use decant_model::objects::{Meta, Needs};
    use decant_model::state::ClusterState;
    use decant_model::time::Timestamp;

    use super::*;

    fn refusal_under(labels: &[(&str, &str)], met: Option<SecurityLevel>) -> Option<String> {
        let mut cluster = ClusterState::default();
        let meta = Meta { name: "shop".into(), labels: labels.iter().copied().collect(), ..Meta::default() };
        cluster.apply(Namespace { meta }.into());
        let pod = Pod {
            meta: Meta { name: "web-0".into(), namespace: "shop".into(), ..Meta::default() },
            needs: Arc::new(Needs { security_level: met, ..Needs::default() }),
            ..Pod::default()
        };
        refusal(&ClusterView::new(&cluster, Timestamp::UNIX_EPOCH), &pod)
    }

    #[test]
    fn a_pod_is_refused_only_below_the_enforced_level() {
        for (enforced, version, met, is_refused) in [
            ("baseline", "latest", Some(Privileged), true),
            ("baseline", "latest", Some(Baseline), false),
            ("restricted", "latest", Some(Baseline), true),
            ("restricted", "latest", Some(Restricted), false),
            ("restricted", "latest", None, false),
            ("restricted", "v1.23", Some(Baseline), true),
            ("restricted", "v1.22", Some(Baseline), false),
            ("restricted", "v1.22", Some(Privileged), true),
            ("privileged", "latest", Some(Privileged), false),
        ] {
            let refusal = refusal_under(&[(ENFORCE, enforced), (ENFORCE_VERSION, version)], met);
            assert_eq!(refusal.is_some(), is_refused, "{met:?} under {enforced}:{version}");
        }
        assert_eq!(refusal_under(&[("pod-security.kubernetes.io/warn", "baseline")], Some(Privileged)), None);
    }

    #[test]
    fn the_refusal_names_the_level_and_the_label() {
        assert_eq!(
            refusal_under(&[(ENFORCE, "baseline")], Some(Privileged)).unwrap(),
            "pods \"web-0\" is forbidden: violates PodSecurity \"baseline:latest\": \
             namespace shop has the label pod-security.kubernetes.io/enforce=baseline"
        );
    }
}
