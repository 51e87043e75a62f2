//! A budget that an operator keeps closed may open after the cordon, so a play takes for granted that it does.

use decant_engine::moves::MoveProgress;
use decant_model::objects::{Key, ObjectRef, Pod, Stored};
use decant_rules::finding::{Code, Finding};

use super::record::Record;
use crate::cluster::SimCluster;

pub(super) fn open_awaited(cluster: &mut SimCluster, record: &mut Record, progress: &[MoveProgress]) {
    for progress in progress {
        let budget =
            progress.findings.iter().find(|it| it.code == Code::BudgetOperatorManaged && !it.blocks());
        let pod = || cluster.state().get::<Pod>(&progress.object.namespace, &progress.object.name);
        if let Some((finding, pod)) = budget.and_then(|finding| Some((finding, pod()?.key()))) {
            open(cluster, record, &pod, &progress.workload, finding);
        }
    }
}

pub(super) fn open(
    cluster: &mut SimCluster,
    record: &mut Record,
    pod: &Key,
    workload: &ObjectRef,
    finding: &Finding,
) {
    let message = format!("{}; the upgrade depends on its doing so after the cordon", finding.message);
    record.note(Finding { message, ..finding.clone() }, workload);
    cluster.let_go_of(pod);
}
