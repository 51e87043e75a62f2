//! What a roll would do. The roll itself is played on a simulated copy of the cluster, in which each node is
//! back as soon as it is empty.

pub(crate) mod assumptions;
pub(crate) mod foreseen;
mod report;

use std::collections::HashMap;

use decant_engine::action::ActionKind;
use decant_engine::drain::{DrainPhase, Ended, Task as _, refusals};
use decant_engine::roll::{Roll, RollOptions};
use decant_model::Name;
use decant_model::objects::{Kind, ObjectRef};
use decant_model::state::{ClusterState, Scope};
use decant_rules::finding::{Code, Finding, Severity, ranked};
use decant_rules::view::ClusterView;
use itertools::Itertools;

pub use self::report::{NodeResult, Rehearsal, RehearsedNode};
use crate::simulation::{Prompt, Simulation};
use crate::verdict::{Unread, Verdict};

pub fn rehearse(view: &ClusterView<'_>, nodes: &[Name], options: &RollOptions) -> Rehearsal {
    let view = &ClusterView::new(view.cluster, view.now).tolerating_gaps();
    view.need(Kind::Pod, Scope::All);
    let mut rehearsal = play(view, assumptions::nodes_return(view.cluster), nodes, options);

    // Nothing that can be read says whether a node autoscaler would answer a Pending pod.
    if rehearsal.verdict == Verdict::Blocked && rehearsal.findings.iter().any(is_about_room) {
        let shortage = rehearsal.findings.iter().filter(|it| is_about_room(it));
        let shortage: Vec<Finding> = shortage.map(|it| it.clone().at(Severity::Waiting)).collect();
        let with_room = play(view, assumptions::nodes_are_added(view.cluster), nodes, options);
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
    matches!(finding.code, Code::PodEmptyDir | Code::PodUnmanaged | Code::ClaimTerminating)
}

fn play(view: &ClusterView<'_>, start: ClusterState, nodes: &[Name], options: &RollOptions) -> Rehearsal {
    // A real roll does not start until its losses are accepted. A rehearsal also tells what comes next.
    let new_roll = |options| Roll::new(&start, nodes.to_vec(), options, &"rehearsal".into(), view.now);
    let finished = new_roll(options.clone()).resumption().finished.clone();
    let to_come: Vec<&Name> = nodes.iter().filter(|name| !finished.contains(name)).collect();
    let mut findings: Vec<Finding> =
        to_come.iter().flat_map(|name| refusals(view, name, &options.drain)).collect();
    let has_refusals = !findings.is_empty();
    findings.extend(to_come.iter().filter_map(|name| foreseen::not_ready(&start, name)));
    findings.extend(to_come.iter().flat_map(|name| foreseen::staying_pods(view, name, options)));
    let mut options = options.clone();
    if has_refusals {
        options.drain.filters.force = true;
        options.drain.filters.delete_emptydir_data = true;
    }

    let mut simulation = Simulation::new(new_roll(options).rehearsing(), start, view, nodes, Prompt);
    let mut evictions = HashMap::<Name, usize>::new();
    simulation.finish(view, &[], |roll, output| {
        for action in &output.made {
            findings.extend_from_slice(&action.warnings);
            if action.kind == ActionKind::Evicted {
                *evictions.entry(action.node.clone()).or_default() += 1;
            }
        }
        for wait in roll.progress().iter().flat_map(|progress| &progress.findings) {
            if matches!(wait.code, Code::PodAwaited | Code::PodDoNotDisrupt) && !findings.contains(wait) {
                findings.push(wait.clone());
            }
        }
    });
    findings.extend(ending_of(simulation.task()));
    // One that is both accepted for the rehearsal's sake and not accepted is told once.
    let findings: Vec<Finding> =
        ranked(&findings).into_iter().unique_by(|it| (it.code, it.object.clone())).collect();

    let nodes = simulation.task().nodes().into_iter().map(|node| RehearsedNode {
        result: match node.phase {
            _ if finished.contains(&node.name) => NodeResult::Skipped,
            DrainPhase::Rolled => NodeResult::Rolled,
            DrainPhase::Queued => NodeResult::NotReached,
            _ => NodeResult::Blocked,
        },
        evictions: evictions.get(&node.name).copied().unwrap_or(0),
        name: node.name,
    });
    let is_outage = |it: &&Finding| it.code == Code::LastReadyPod && it.severity == Severity::Warning;
    Rehearsal {
        verdict: Verdict::of(findings.iter()),
        needs_room: false,
        unchecked: Default::default(),
        nodes: nodes.collect(),
        outages: findings.iter().filter(is_outage).map(|it| it.object.clone()).collect(),
        findings,
    }
}

/// The findings with which the roll ended. Unless it was done, one of them blocks.
fn ending_of(roll: &Roll) -> Vec<Finding> {
    let conclusion = roll.conclusion();
    let is_done = conclusion.as_ref().is_some_and(|it| it.result == Ended::Done);
    let mut findings = conclusion.map(|it| it.findings).unwrap_or_default();
    findings.extend(roll.progress().iter().flat_map(|progress| progress.findings.clone()));
    if !is_done && !findings.iter().any(Finding::blocks) {
        let unfinished = roll.nodes().into_iter().find(|node| node.phase != DrainPhase::Rolled);
        findings.extend(unfinished.map(|node| {
            let message = "the roll would go on waiting for it";
            Finding::about(Code::TimedOut, Severity::Blocking, ObjectRef::node(&node.name), message)
        }));
    }
    findings
}

#[cfg(test)]
mod tests;
