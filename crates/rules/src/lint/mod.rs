//! What would hinder a drain of any cluster that runs these workloads. It knows no nodes.

mod budgets;
mod workloads;

use decant_model::keys;
use decant_model::objects::{Budget, Meta, Pod};
use itertools::Itertools;

use crate::finding::{Code, Finding, ranked};
use crate::remedy::Remedy;
use crate::view::ClusterView;
use crate::workload::WorkloadPods;

/// Whose drain to judge by. Either runs with no flag that accepts a loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drainer {
    Kubectl,
    Decant,
}

pub fn findings(view: &ClusterView<'_>, drainer: Drainer) -> Vec<Finding> {
    let cluster = view.cluster;
    let mut findings: Vec<Finding> =
        cluster.all::<Budget>().flat_map(|it| budgets::of(view, it, drainer)).collect();
    let is_judged = |pod: &&Pod| pod.meta.controller.is_none() || cluster.workload_of(pod).is_some();
    for pod in cluster.all::<Pod>().filter(is_judged).unique_by(|pod| WorkloadPods::id_of(cluster, pod)) {
        findings.extend(workloads::of(view, pod, drainer));
    }
    ranked(&findings)
}

fn ignores(meta: &Meta, code: Code) -> bool {
    let codes = meta.annotations.get(keys::IGNORE).into_iter().flat_map(|list| list.split(','));
    codes.map(str::trim).contains(&code.entry().name)
}

fn is_ignored_by(view: &ClusterView<'_>, pod: &Pod, code: Code) -> bool {
    ignores(&pod.meta, code) || view.cluster.workload_of(pod).is_some_and(|it| ignores(&it.meta, code))
}

/// The change belongs in the manifest, so no command would do.
fn with_advice(finding: Finding, advice: impl Into<String>) -> Finding {
    Finding { remedy: Remedy::advice(advice), ..finding }
}
