//! What a roll would do: a forecast with no delays, which ends where the roll would.

mod report;

use decant_engine::drain::{DrainPhase, Task as _};
use decant_engine::roll::{Roll, RollOptions};
use decant_model::Name;
use decant_model::objects::{Kind, Pod};
use decant_model::policy::Downtime;
use decant_model::state::Scope;
use decant_rules::finding::{Code, Finding, Severity, ranked};
use decant_rules::leaving::filters;
use decant_rules::remedy::{Remedy, Setting};
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use itertools::Itertools;

pub use self::report::{NodeResult, Rehearsal, RehearsedNode};
use crate::forecast::{ForecastOptions, Play, play_without_delays};
use crate::verdict::{Unread, Verdict};

pub fn rehearse(view: &ClusterView<'_>, nodes: &[Name], options: &RollOptions) -> Rehearsal {
    let view = &ClusterView::new(view.cluster, view.now).tolerating_gaps();
    view.need(Kind::Pod, Scope::All);
    let mut options = ForecastOptions::new(options.clone());
    let mut rehearsal = play(view, nodes, &options);

    // Nothing that can be read says whether a node autoscaler would answer a Pending pod.
    if rehearsal.verdict == Verdict::Blocked && rehearsal.findings.iter().any(is_about_room) {
        let shortage = rehearsal.findings.iter().filter(|it| is_about_room(it));
        let shortage: Vec<Finding> = shortage.map(|it| it.clone().at(Severity::Waiting)).collect();
        options.added = view.cluster.objects(Kind::Node).map(|node| (node.meta().name.clone(), 1)).collect();
        let with_room = play(view, nodes, &options);
        if with_room.findings.iter().any(is_about_room) && with_room.verdict == Verdict::Blocked {
            // It takes another kind of node, and what else would block then is unknown.
            rehearsal.findings.retain(|finding| !finding.blocks() || is_unaccepted_loss(finding));
        } else {
            rehearsal = with_room;
        }
        rehearsal.findings =
            ranked(rehearsal.findings.iter().filter(|it| !is_about_room(it)).chain(&shortage));
        rehearsal.verdict = Verdict::of(rehearsal.findings.iter());
        rehearsal.needs_room = true;
    }

    let unread = Unread::in_view(view);
    if unread.is_blinding() {
        rehearsal.verdict = rehearsal.verdict.max(Verdict::Unknown);
    }
    Rehearsal { unchecked: unread.names(), ..rehearsal }
}

fn is_about_room(finding: &Finding) -> bool {
    finding.code == Code::NoRoom || (finding.code == Code::Preemption && finding.blocks())
}

fn is_unaccepted_loss(finding: &Finding) -> bool {
    matches!(
        finding.code,
        Code::PodEmptyDir
            | Code::PodUnmanaged
            | Code::ClaimTerminating
            | Code::PodDoNotDisrupt
            | Code::HooksNotAllowed
    ) || finding.remedy.is_to_set(Setting::Downtime(Downtime::Brief))
}

fn play(view: &ClusterView<'_>, nodes: &[Name], options: &ForecastOptions) -> Rehearsal {
    let (Play { record, lacking }, roll) = play_without_delays(view, nodes, options);
    for (kind, scope) in lacking {
        view.need(kind, scope);
    }
    let nodes = rehearsed_nodes(nodes, &roll, |name| record.evictions.get(name).copied().unwrap_or(0));
    let to_come =
        nodes.iter().filter(|node| !matches!(node.result, NodeResult::Skipped | NodeResult::LeftOut));
    let staying: Vec<Finding> =
        to_come.flat_map(|node| staying_pods(view, &node.name, &options.roll)).collect();
    // The record tells of a lack of room only once a pod has gone without it.
    let ending = roll.conclusion().map(|it| it.findings).unwrap_or_default();
    let no_room = ending.iter().filter(|it| it.code == Code::NoRoom);
    let findings = ranked(record.all_findings().chain(no_room).chain(&staying));
    let findings: Vec<Finding> = findings.into_iter().unique_by(|it| (it.code, it.object.clone())).collect();
    Rehearsal {
        verdict: Verdict::of(findings.iter()),
        needs_room: false,
        unchecked: Default::default(),
        nodes,
        outages: record.gone_down().cloned().collect(),
        elections: record.elections(),
        findings,
    }
}

/// In the order of their turns. Those that are not Ready, and so were not played, come last.
fn rehearsed_nodes(names: &[Name], roll: &Roll, evictions: impl Fn(&Name) -> usize) -> Vec<RehearsedNode> {
    let played = roll.nodes().into_iter().map(|node| {
        let result = match node.phase {
            _ if roll.resumption().finished.contains(&node.name) => NodeResult::Skipped,
            DrainPhase::Rolled => NodeResult::Rolled,
            DrainPhase::Queued => NodeResult::NotReached,
            DrainPhase::LeftOut => NodeResult::LeftOut,
            _ => NodeResult::Blocked,
        };
        (node.name, result)
    });
    let all = played.chain(names.iter().map(|name| (name.clone(), NodeResult::Blocked)));
    let all = all.unique_by(|(name, _)| name.clone());
    all.map(|(name, result)| RehearsedNode { evictions: evictions(&name), name, result }).collect()
}

/// The ready pods that the drain leaves, other than the node's own.
fn staying_pods(view: &ClusterView<'_>, node: &Name, options: &RollOptions) -> Vec<Finding> {
    let warn = |pod: &Pod| {
        let reason = filters::skip_reason(view, pod, &options.drain.filters)?;
        let message = format!("pod {} stays through the maintenance of its node ({reason})", pod.meta.name);
        let remedy = Remedy::advice("none needed, if that was meant");
        let workload = WorkloadPods::object_of(view.cluster, pod);
        Some(Finding::new(Code::PodStays, Severity::Warning, workload, message, remedy))
    };
    let stops_pods = options.exec.is_some() || options.reboots;
    let pods =
        view.cluster.pods_on(node).filter(|pod| stops_pods && pod.is_ready() && !pod.belongs_to_node());
    pods.filter_map(warn).collect()
}

#[cfg(test)]
mod tests;
