//! What a drain would do. It is found by running the drain itself, on a simulated copy of the cluster in
//! which nothing goes wrong that has not gone wrong already.

mod dry_run;
mod explain;
mod folded;
mod history;
mod report;
mod starting_point;

use std::sync::Arc;

use decant_engine::action::{Action, ActionKind};
use decant_engine::drain::DrainOptions;
use decant_engine::write_log::Denial;
use decant_model::Name;
use decant_model::objects::Kind;
use decant_model::state::{ClusterState, Scope};
use decant_rules::finding::Code;
use decant_rules::view::ClusterView;
use rayon::prelude::*;

use self::dry_run::DryRun;
use self::folded::{FEWEST_TWINS, Folded};
pub use self::report::{NodePlan, Plan, PodAction, PodPlan};
use crate::verdict::Unread;
pub use crate::verdict::Verdict;

/// The nodes of a group leave together. Each group is planned as if no other left.
pub fn plan(view: &ClusterView<'_>, groups: &[Vec<Name>], options: &DrainOptions) -> Plan {
    plan_with_denials(view, groups, options, &[])
}

/// The writes with which a drain would begin each of its methods, for the API server to be asked about.
pub fn opening_writes(view: &ClusterView<'_>, nodes: &[Name], options: &DrainOptions) -> Vec<Arc<Action>> {
    let view = ClusterView::new(view.cluster, view.now).tolerating_gaps();
    let opens_a_method = |action: &Arc<Action>| {
        let is_real = view.cluster.object(&action.key).is_some_and(|object| object.meta().uid == action.uid);
        is_real
            && matches!(
                action.kind,
                ActionKind::Cordoned | ActionKind::HandedOver | ActionKind::Marked | ActionKind::ScaledUp
            )
    };
    DryRun::of(&view, nodes, options, &[]).made.into_iter().filter(opens_a_method).collect()
}

/// A plan in which these writes are refused.
pub fn plan_with_denials(
    view: &ClusterView<'_>,
    groups: &[Vec<Name>],
    options: &DrainOptions,
    denials: &[Denial],
) -> Plan {
    plan_folding(view, groups, options, denials, FEWEST_TWINS)
}

fn plan_folding(
    view: &ClusterView<'_>,
    groups: &[Vec<Name>],
    options: &DrainOptions,
    denials: &[Denial],
    fewest_twins: usize,
) -> Plan {
    view.need(Kind::Pod, Scope::All);
    view.need(Kind::Node, Scope::All);
    let (cluster, now, leaving_taints) = (view.cluster, view.now, view.leaving_taints());
    let plan_on = |cluster: &ClusterState, group: &[Name]| {
        let view = ClusterView::new(cluster, now).with_leaving_taints(leaving_taints).tolerating_gaps();
        let nodes = explain::nodes(&view, group, options, &DryRun::of(&view, group, options, denials));
        (nodes, view.lacking())
    };
    let folded = Folded::of(view, groups, fewest_twins);
    let plan_group = |group: &Vec<Name>| {
        if let Some(copy) = folded.as_ref().map(|folded| folded.around(group)) {
            let planned = plan_on(&copy, group);
            if !copy.folding.is_some_and(|folding| folding.is_spoiled()) {
                return planned;
            }
        }
        plan_on(cluster, group)
    };
    let planned: Vec<_> = groups.par_iter().map(plan_group).collect();

    let mut nodes = Vec::new();
    for (group, lacking) in planned {
        nodes.extend(group);
        for (kind, scope) in lacking {
            view.need(kind, scope);
        }
    }
    Plan::of(nodes, &Unread::in_view(view))
}

/// Whether the node's pods could all leave now, with room to go to and with no outage.
pub fn is_harmless(view: &ClusterView<'_>, node: &Name, options: &DrainOptions) -> bool {
    const HARMS: [Code; 11] = [
        Code::ClaimTerminating,
        Code::LowerMemberDown,
        Code::PodPinned,
        Code::Preemption,
        Code::ReplacementRefused,
        Code::NoRoom,
        Code::QuotaExceeded,
        Code::VolumePinned,
        Code::PodDoNotDisrupt,
        Code::PodAwaited,
        Code::PodToleratesCordon,
    ];
    let plan = plan(view, &[vec![node.clone()]], options);
    let mut findings = plan.nodes.iter().flat_map(|node| &node.pods).flat_map(|pod| &pod.findings);
    plan.verdict <= Verdict::Waiting
        && !findings.any(|finding| finding.code.is_an_outage() || HARMS.contains(&finding.code))
}

#[cfg(test)]
mod tests;
