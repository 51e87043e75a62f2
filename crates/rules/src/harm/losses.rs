//! What evicting a pod loses for good. Each loss blocks until someone has accepted it.

use decant_model::filters::Filters;
use decant_model::keys;
use decant_model::objects::{Claim, EmptyDir, Phase, Pod, Stored, Volume};
use decant_model::policy::{Downtime, Policy};
use decant_model::text::join;
use serde_json::json;

use crate::finding::{Code, Finding, Severity};
use crate::leaving::filters::lost_daemon_set;
use crate::remedy::{Remedy, Setting};
use crate::view::ClusterView;
use crate::workload::WorkloadPods;

pub fn of(view: &ClusterView<'_>, pod: &Pod, filters: &Filters, policy: &Policy) -> Vec<Finding> {
    if pod.phase == Phase::Finished {
        return Vec::new();
    }
    if !pod.needs.empty_dirs.is_empty() || !pod.claims.is_empty() {
        view.need_for(pod);
    }
    let is_forced = filters.force && policy.permits().lasting_outage;
    let claim =
        terminating_claim(view, pod).map(|loss| if is_forced { loss.at(Severity::Warning) } else { loss });
    [claim, empty_dirs(view, pod, filters), unmanaged(view, pod, filters)].into_iter().flatten().collect()
}

/// A deleted claim that only this node's pods still hold, and whose volume goes with it.
pub fn terminating_claim(view: &ClusterView<'_>, pod: &Pod) -> Option<Finding> {
    let cluster = view.cluster;
    let namespace = &pod.meta.namespace;
    let claims = pod.claims.iter().filter_map(|name| cluster.get::<Claim>(namespace, name));
    claims.filter(|claim| claim.meta.deleted.is_some() && pod.is_active()).find_map(|claim| {
        let volume =
            cluster.get::<Volume>("", claim.volume.as_ref()?).filter(|volume| !volume.is_retained)?;
        let still_holds_it = |other: &Pod| {
            let is_staying =
                other.node.is_some() && other.node != pod.node && !view.is_on_leaving_node(other);
            is_staying && other.is_active() && other.claims.contains(&claim.meta.name)
        };
        if cluster.all_in::<Pod>(namespace).any(still_holds_it) {
            return None;
        }
        let message = format!(
            "it is being deleted, and once pod {} has gone, volume {} is deleted with its data",
            pod.called(),
            volume.meta.name
        );
        let retain = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
        let remedy = Remedy::patch(&volume.reference(), &retain)
            .note("it keeps the data, though the claim still goes")
            .naming("to lose the data instead, set", Setting::Force)
            .naming("that also takes", Setting::Downtime(Downtime::Any));
        Some(Finding::new(Code::ClaimTerminating, Severity::Blocking, claim.reference(), message, remedy))
    })
}

fn empty_dirs(view: &ClusterView<'_>, pod: &Pod, filters: &Filters) -> Option<Finding> {
    let all = &pod.needs.empty_dirs;
    if all.is_empty() {
        return None;
    }
    let at_stake = empty_dirs_at_stake(view, pod);
    let finding = |severity, message, remedy| {
        Finding::new(Code::PodEmptyDir, severity, pod.reference(), message, remedy)
    };
    if at_stake.is_empty() {
        let message = format!("its owner has accepted the loss of {}", describe(all.iter()));
        return Some(finding(Severity::Info, message, Remedy::advice("none needed")));
    }
    let message = |volumes: Vec<&EmptyDir>| {
        format!("spec.volumes has {}, whose data goes with the pod", describe(volumes.into_iter()))
    };
    let unaccepted = unaccepted_empty_dirs(view, pod, filters);
    Some(if filters.delete_emptydir_data {
        let remedy = Remedy::default().naming("accepted with", Setting::DeleteEmptyDirData);
        finding(Severity::Warning, message(at_stake), remedy)
    } else if unaccepted.is_empty() {
        finding(Severity::Warning, message(at_stake), Remedy::advice("accepted at the terminal"))
    } else {
        let remedy = Remedy::set([Setting::DeleteEmptyDirData])
            .note("it accepts the loss of every pod's emptyDir data")
            .note(format!("an owner can name single volumes in the annotation {}", keys::DISPOSABLE_VOLUMES));
        finding(Severity::Blocking, message(unaccepted), remedy)
    })
}

/// Those that its owner has not called disposable.
fn empty_dirs_at_stake<'p>(view: &ClusterView<'_>, pod: &'p Pod) -> Vec<&'p EmptyDir> {
    let disposable = disposable_volumes(view, pod);
    let is_disposable =
        |volume: &EmptyDir| disposable.iter().any(|name| *name == "*" || *name == volume.name);
    pod.needs.empty_dirs.iter().filter(|volume| !is_disposable(volume)).collect()
}

/// Those whose loss nobody has accepted.
pub fn unaccepted_empty_dirs<'p>(
    view: &ClusterView<'_>,
    pod: &'p Pod,
    filters: &Filters,
) -> Vec<&'p EmptyDir> {
    let workload = WorkloadPods::object_of(view.cluster, pod);
    let is_accepted = |volume: &EmptyDir| {
        filters.delete_emptydir_data
            || filters.accepted.volumes.contains(&(workload.clone(), volume.name.clone()))
    };
    empty_dirs_at_stake(view, pod).into_iter().filter(|volume| !is_accepted(volume)).collect()
}

/// The names that the pod or its workload lists, in our annotation or in cluster-autoscaler's like it.
fn disposable_volumes<'p>(view: &'p ClusterView<'_>, pod: &'p Pod) -> Vec<&'p str> {
    let own = &pod.meta.annotations;
    let inherited =
        view.cluster.workload_of(pod).and_then(|it| it.meta.annotations.get(keys::DISPOSABLE_VOLUMES));
    let lists = [own.get(keys::DISPOSABLE_VOLUMES), own.get(keys::SAFE_TO_EVICT_VOLUMES), inherited];
    let names = lists.into_iter().flatten().flat_map(|list| list.split(','));
    names.map(str::trim).filter(|name| !name.is_empty()).collect()
}

/// "the emptyDir cache (on disk) and the emptyDir sockets (in memory)".
fn describe<'v>(volumes: impl Iterator<Item = &'v EmptyDir>) -> String {
    let describe = |volume: &EmptyDir| match (volume.name.as_str(), volume.is_in_memory) {
        ("", _) => "an emptyDir".to_owned(),
        (name, true) => format!("the emptyDir {name} (in memory)"),
        (name, false) => format!("the emptyDir {name} (on disk)"),
    };
    join(volumes.map(describe), " and ")
}

fn unmanaged(view: &ClusterView<'_>, pod: &Pod, filters: &Filters) -> Option<Finding> {
    let message = match &pod.meta.controller {
        None => "metadata.ownerReferences names no controller, so nothing will recreate it".to_owned(),
        Some(_) => {
            format!("its DaemonSet {} is gone, so nothing will recreate it", lost_daemon_set(view, pod)?.name)
        }
    };
    let (severity, remedy) = if filters.force {
        (Severity::Warning, Remedy::default().naming("accepted with", Setting::Force))
    } else {
        (Severity::Blocking, Remedy::set([Setting::Force]).note("it accepts the loss of every such pod"))
    };

    Some(Finding::new(Code::PodUnmanaged, severity, pod.reference(), message, remedy))
}
