//! Which nodes are leaving, who is draining each, and what holds that drainer.

mod drainer;
mod holds;
mod moves;

use std::collections::BTreeSet;

use decant_model::marks::{Declaration, Declarer, DrainedBy, NodeStage, RollMark};
use decant_model::objects::{DueNode, Kind, MaintenancePolicy, Node, NodeDrain, Stored};
use decant_model::state::Scope;
use decant_model::time::{Period, Timestamp, to_the_second};
use decant_model::{Name, condition};
use decant_rules::finding::{Code, Finding, Severity, ranked};
use decant_rules::maintenance::{going_down, unreachable};
use decant_rules::remedy::Remedy;
use decant_rules::view::ClusterView;
use itertools::Itertools;
use serde::Serialize;

use self::drainer::Drainer;
pub use self::moves::Move;
use crate::verdict::{Unread, Verdict};

#[derive(Debug, Serialize)]
pub struct Status {
    pub verdict: Verdict,
    /// The resources that it needed and could not read.
    pub unchecked: BTreeSet<String>,
    pub nodes: Vec<LeavingNode>,
    pub down: Vec<DownNode>,
    pub moves: Vec<Move>,
    pub roll: Option<RollProgress>,
    #[serde(rename = "nodeDrains")]
    pub node_drains: Vec<NodeDrainProgress>,
    pub policies: Vec<PolicyProgress>,
    /// Those that belong to no leaving node.
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LeavingNode {
    pub name: Name,
    /// The key of the taint that says so.
    pub marker: String,
    pub drainer: String,
    pub since: Option<Timestamp>,
    pub user: Option<String>,
    pub reason: Option<String>,
    /// The pods that have still to go.
    pub pods_left: usize,
    pub findings: Vec<Finding>,
}

/// A node that counts as down in every roll and NodeDrain.
#[derive(Debug, Serialize)]
pub struct DownNode {
    pub name: Name,
    pub owner: String,
    pub since: Timestamp,
    /// What ends that, should its owner never see it back.
    pub remedy: Remedy,
}

#[derive(Debug, Serialize)]
pub struct RollProgress {
    pub rolled: usize,
    pub nodes: usize,
    /// Why no further node starts now, under `--parallel auto` or `--window`.
    #[serde(rename = "limitedBy", skip_serializing_if = "Option::is_none")]
    pub limited_by: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct NodeDrainProgress {
    pub name: Name,
    pub progress: String,
    /// The reason and the message of its `Progressing` condition.
    pub state: String,
    pub message: String,
    #[serde(rename = "isBlocked")]
    pub is_blocked: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PolicyProgress {
    pub name: Name,
    /// The reason of its `Progressing` condition.
    pub state: String,
    pub is_blocked: bool,
    pub due: i32,
    pub next: String,
    pub held_by: String,
    pub nodes: Vec<DueNode>,
}

pub fn status(view: &ClusterView<'_>) -> Status {
    let view = &ClusterView::new(view.cluster, view.now).tolerating_gaps();
    for kind in [Kind::Node, Kind::Pod] {
        view.need(kind, Scope::All);
    }
    let nodes: Vec<LeavingNode> = view.cluster.all::<Node>().filter_map(|node| leaving(view, node)).collect();
    let moves = moves::in_flight(view);
    let (roll, stopped_roll) = roll_progress(view);
    let node_drains: Vec<_> = view.cluster.all::<NodeDrain>().map(node_drain_progress).collect();
    let (down, abandoned) = down_nodes(view);
    let policies: Vec<_> = view.cluster.all::<MaintenancePolicy>().map(policy_progress).collect();
    let not_ready: Vec<_> =
        view.cluster.all::<Node>().filter_map(|node| unreachable::finding(view, node)).collect();
    let unfinished = moves::left_unfinished(&moves);
    let findings = ranked(unfinished.iter().chain(&stopped_roll).chain(&abandoned).chain(&not_ready));

    let mut verdict = Verdict::of(nodes.iter().flat_map(|node| &node.findings).chain(&findings));
    if node_drains.iter().any(|drain| drain.is_blocked) || policies.iter().any(|policy| policy.is_blocked) {
        verdict = Verdict::Blocked;
    }
    let unread = Unread::in_view(view);
    if unread.is_blinding() || !view.cluster.coverage.has(Kind::Node, &Scope::All) {
        verdict = verdict.max(Verdict::Unknown);
    }
    Status { verdict, unchecked: unread.names(), nodes, down, moves, roll, node_drains, policies, findings }
}

fn leaving<'a>(view: &ClusterView<'a>, node: &'a Node) -> Option<LeavingNode> {
    let marker = view.leaving_marker(node)?;
    let drainer = Drainer::of(view, node);
    let drained_by = DrainedBy::on(node).unwrap_or_default();
    let reason = match &drainer {
        Drainer::NodeDrain(drain, _) => drain.spec.as_ref().ok().and_then(|spec| spec.reason.clone()),
        _ => drained_by.reason,
    };
    Some(LeavingNode {
        name: node.meta.name.clone(),
        marker: marker.to_owned(),
        drainer: drainer.to_string(),
        since: drainer::since(node, marker),
        user: drained_by.user,
        reason,
        pods_left: holds::pods_to_go(view, node, &drainer).len(),
        findings: holds::of(view, node, &drainer),
    })
}

/// With a finding for each that has no owner.
fn down_nodes(view: &ClusterView<'_>) -> (Vec<DownNode>, Vec<Finding>) {
    let (mut down, mut abandoned) = (Vec::new(), Vec::new());
    for node in view.cluster.all::<Node>() {
        let Some(Declaration { by, since, .. }) = Declaration::on(node).filter(Declaration::is_down) else {
            continue;
        };
        let finding = going_down::left_down(node, &by, Severity::Blocking);
        down.push(DownNode {
            name: node.meta.name.clone(),
            owner: by.to_string(),
            since,
            remedy: finding.remedy.clone(),
        });
        if by == Declarer::Nobody {
            abandoned.push(finding);
        }
    }
    (down, abandoned)
}

/// With a finding, if no process is running it.
pub fn roll_progress(view: &ClusterView<'_>) -> (Option<RollProgress>, Option<Finding>) {
    let marks: Vec<(&Node, RollMark)> =
        view.cluster.all::<Node>().filter_map(|it| Some((it, RollMark::on(it)?))).collect();
    if marks.is_empty() {
        return (None, None);
    }
    let rolls = marks.iter().into_group_map_by(|(_, mark)| &mark.nodes);
    let stopped = rolls
        .into_iter()
        .sorted_by_key(|(digest, _)| *digest)
        .find_map(|(_, roll)| why_stopped(&roll, view.now));
    let limit = marks.iter().find_map(|(_, mark)| mark.limit.as_ref()).filter(|_| stopped.is_none());
    let limited_by = limit.map(|limit| limit.reason.clone());
    (Some(RollProgress { rolled: rolled(&marks), nodes: marks.len(), limited_by }), stopped)
}

fn rolled<'m>(marks: impl IntoIterator<Item = &'m (&'m Node, RollMark)>) -> usize {
    marks.into_iter().filter(|(_, mark)| mark.turn.stage == NodeStage::Done).count()
}

/// Takes the marks of one roll.
fn why_stopped(marks: &[&(&Node, RollMark)], now: Timestamp) -> Option<Finding> {
    /// No step of a roll takes longer, with its default timeouts.
    const LONGEST_STEP: Period = Period::seconds(45 * 60);
    let windows = marks.iter().filter_map(|(_, mark)| mark.limit.as_ref()?.until);
    let latest = marks.iter().map(|(_, mark)| mark.turn.since).chain(windows).max()?;
    // As in a long soak, or a wait for a Job.
    let is_renewed = |node: &Node| Declaration::on(node).is_some_and(|it| !it.is_down() && it.is_live(now));
    let (node, mark) = marks
        .iter()
        .max_by_key(|(_, mark)| (mark.turn.has_failed, mark.turn.is_under_way(), mark.is_stopped))?;
    // A roll renews this for as long as it lives.
    let has_lapsed = |it: Declaration| it.command_until.is_some_and(|time| time <= now);
    let what = if mark.turn.has_failed {
        "failed at this node".to_owned()
    } else if mark.is_stopped {
        "has stopped".to_owned()
    } else if Declaration::on(node).is_some_and(has_lapsed) {
        "was killed as its command ran".to_owned()
    } else if LONGEST_STEP.after(latest) <= now && !marks.iter().any(|(node, _)| is_renewed(node)) {
        format!("has taken no step since {}, and may have been killed", to_the_second(latest))
    } else {
        return None;
    };
    let message =
        format!("its roll {what}, with {} of {} nodes rolled", rolled(marks.iter().copied()), marks.len());
    let remedy = Remedy::advice("run the same roll again; `decant restore --all` abandons it");
    Some(Finding::new(Code::LeftUnfinished, Severity::Blocking, node.reference(), message, remedy))
}

fn node_drain_progress(drain: &NodeDrain) -> NodeDrainProgress {
    let blocked = condition::holding(&drain.status.conditions, "Blocked");
    let progressing = condition::find(&drain.status.conditions, "Progressing");
    let unseen = "no operator with the drains controller has seen it";
    NodeDrainProgress {
        name: drain.meta.name.clone(),
        progress: drain.status.progress.clone(),
        state: progressing.map_or("Pending", |condition| &condition.reason).to_owned(),
        message: blocked.or(progressing).map_or(unseen, |condition| &condition.message).to_owned(),
        is_blocked: blocked.is_some(),
    }
}

fn policy_progress(policy: &MaintenancePolicy) -> PolicyProgress {
    let status = &policy.status;
    let progressing = condition::find(&status.conditions, "Progressing");
    let unseen = "no operator with the policies controller has seen it";
    PolicyProgress {
        name: policy.meta.name.clone(),
        state: progressing.map_or("Pending", |condition| &condition.reason).to_owned(),
        is_blocked: condition::is_true(&status.conditions, "Blocked"),
        due: status.due,
        next: status.next.clone(),
        held_by: progressing.map_or(unseen, |_| &status.held_by).to_owned(),
        nodes: status.nodes.clone(),
    }
}

#[cfg(test)]
mod tests;
