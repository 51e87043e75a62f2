//! What would hinder a drain of any cluster that runs these workloads. It knows no nodes.

mod budgets;
mod terms;
mod workloads;

use decant_model::objects::{Budget, Pod};
use itertools::Itertools;

pub use self::terms::Drainer;
use crate::finding::{Finding, ranked};
use crate::view::ClusterView;
use crate::workload::WorkloadPods;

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
