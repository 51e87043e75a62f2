//! Ending every move off some nodes, within a deadline.

use decant_model::Name;
use decant_model::marks::Cause;
use decant_model::objects::{Node, Pod};
use decant_model::text::shell_word;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::view::ClusterView;

use crate::action::Action;
use crate::moves::{self, Memory, MoveProgress, Orders, Pass, Stage, Tends};

/// Under Kubernetes' default grace period, so that a drain run as a Job ends before it is killed.
const PATIENCE: Period = Period::seconds(25);
/// A pod that is already terminating needs nothing from us; waiting for it is a courtesy.
const COURTESY: Period = Period::seconds(10);

/// The write that a node still needs.
type Undo<'u> = &'u dyn Fn(&ClusterView<'_>, &Node) -> Option<Action>;

pub(super) struct WindDown {
    started: Timestamp,
    /// What was left undone, once there is nothing more to wait for.
    pub leftovers: Option<Vec<Finding>>,
}

impl WindDown {
    pub fn new(started: Timestamp) -> Self {
        Self { started, leftovers: None }
    }

    pub fn step(
        &mut self,
        view: &ClusterView<'_>,
        memory: &mut Memory,
        nodes: &[Name],
        undo: Undo<'_>,
        tends: Tends<'_>,
    ) -> Pass {
        let now = view.now;
        let gives_up = &|pod: &Pod, _: &Cause| pod.node.as_ref().is_some_and(|node| nodes.contains(node));
        let mut pass =
            moves::pass(view, memory, Orders { requests: Vec::new(), gives_up, tends, max_extra_pods: 0 });
        pass.standings.retain(|standing| nodes.contains(&standing.node));
        let deadlines = [COURTESY, PATIENCE].map(|period| period.after(self.started));
        deadlines.into_iter().filter(|deadline| *deadline > now).for_each(|deadline| pass.wake_by(deadline));
        let [is_courteous, is_patient] = deadlines.map(|deadline| deadline > now);

        let mut leftovers = Vec::new();
        let mut is_waiting = !memory.is_quiet();
        let undoing = view.when_read(|| {
            nodes.iter().filter_map(|name| undo(view, view.cluster.node(name)?)).collect::<Vec<_>>()
        });
        is_waiting |= undoing.is_none();
        for action in undoing.into_iter().flatten() {
            let remedy = format!("decant restore {}", shell_word(&action.node));
            let unwritten = Finding::new(
                Code::WriteFailed,
                Severity::Blocking,
                action.object.clone(),
                "it still carries our marks",
                remedy,
            );
            let failure = moves::write_with_retry(memory, &mut pass, action, now);
            is_waiting |= failure.is_none();
            leftovers.push(failure.map_or(unwritten, |failure| failure.at(Severity::Blocking)));
        }
        for standing in &pass.standings {
            is_waiting |= match standing.stage {
                Stage::Stuck => false,
                Stage::Terminating => is_courteous,
                _ => true,
            };
            leftovers.extend(unfinished(standing));
        }
        self.leftovers = (!is_waiting || !is_patient).then_some(leftovers);
        pass
    }
}

fn unfinished(standing: &MoveProgress) -> Vec<Finding> {
    match standing.stage {
        Stage::Terminating => Vec::new(),
        Stage::Stuck => standing.findings.clone(),
        _ => vec![moves::held(&standing.pod, &standing.node, &standing.reason)],
    }
}
