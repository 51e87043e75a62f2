//! `decant roll` itself, as a play's upgrade.

use decant_engine::drain::{DrainPhase, NodeState, Task as _};
use decant_engine::lifecycle::Help;
use decant_engine::roll::{Roll, RollOptions};
use decant_model::Name;
use decant_model::objects::Stored;
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::remedy::Remedy;
use decant_rules::view::ClusterView;

use super::operators_budgets;
use super::record::Record;
use super::timeline::Phase;
use super::upgrade::Upgrade;
use crate::cluster::SimCluster;
use crate::simulation::do_what_is_awaited;

/// The roll, and a finding for each of its nodes that is not Ready. It goes on without those.
pub(super) fn of(view: &ClusterView<'_>, nodes: &[Name], options: &RollOptions) -> (Roll, Vec<Finding>) {
    let new_roll = |nodes| Roll::new(view, nodes, options, &"forecast".into()).simulated();
    let roll = new_roll(nodes.to_vec());
    let not_ready = |name: &Name| {
        let node = view.cluster.node(name).filter(|node| !node.ready)?.reference();
        let remedy = Remedy::describe(&node).note("fix it, or leave it out of the roll");
        Some(Finding::new(Code::NodeNotBack, Severity::Blocking, node, "it is not Ready now", remedy))
    };
    let findings: Vec<Finding> = roll.to_come().iter().filter_map(not_ready).collect();
    if findings.is_empty() {
        return (roll, findings);
    }
    let is_ready = |name: &&Name| findings.iter().all(|it| it.object.name != **name);
    (new_roll(nodes.iter().filter(is_ready).cloned().collect()), findings)
}

impl Upgrade for Roll {
    fn act(&mut self, cluster: &mut SimCluster, record: &mut Record) -> Option<Timestamp> {
        let now = cluster.now();
        record.note_progress(self.progress());
        do_what_is_awaited(cluster, self.progress());
        operators_budgets::open_awaited(cluster, record, self.progress());
        if let Some(conclusion) = self.conclusion() {
            record.note_findings(conclusion.findings);
        }

        let out = self.out();
        record.timeline.end_turns_except(now, |name| out.iter().any(|node| node.name == *name));
        for NodeState { name, phase } in &out {
            let phase = match phase {
                DrainPhase::Acting | DrainPhase::Returning => Phase::Out,
                DrainPhase::Ahead => Phase::Ahead,
                DrainPhase::Queued => continue,
                DrainPhase::Recovering => Phase::Recovering,
                _ => Phase::Draining,
            };
            record.timeline.enter(name, phase, now);
        }

        let mut has_helped =
            self.carry_on(now, |name, blockers| match record.clear_block(cluster, name, blockers) {
                workloads if workloads.is_empty() => Help::StepDone,
                workloads => Help::SetAside(workloads),
            });
        if let Some(objection) = self.take_overdue_objection(now) {
            record.note_findings(vec![objection.finding.at(Severity::Blocking)]);
            self.waive(objection.rule);
            has_helped = true;
        }
        has_helped.then_some(now)
    }
}
