//! The Events that a drain, a roll or a restore leaves on its nodes and their workloads.

use std::collections::HashMap;
use std::time::Duration;

use decant_cluster::api::Api;
use decant_cluster::event_writer::EventWriter;
use decant_cluster::events::ApiEvent;
use decant_cluster::mirror::State;
use decant_cluster::run_loop::Observer;
use decant_engine::Output;
use decant_engine::action::{Action, ActionKind};
use decant_engine::command::{Command, CommandEnd};
use decant_engine::drain::{Conclusion, DrainPhase, Ended, NodeState, Task, lifts_cordon};
use decant_engine::event::{Event, Reason};
use decant_engine::outcome::Outcome;
use decant_model::Name;
use decant_model::marks::DrainedBy;
use decant_model::objects::{ObjectRef, Stored};
use decant_model::state::ClusterState;
use decant_model::text::printable;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Finding, Severity};

/// How long the command's end waits for its last Events.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) async fn of_user(api: &Api, reason: Option<&str>) -> DrainedBy {
    DrainedBy { user: api.user_name().await, reason: reason.map(str::to_owned), time: Timestamp::now() }
}

/// Wraps the observer that tells the user.
pub(super) struct Recorder<'o, O> {
    observer: &'o mut O,
    writer: EventWriter,
    signature: String,
    /// As of the last step.
    nodes: Vec<NodeState>,
    /// What last held each node up.
    blockers: HashMap<Name, Finding>,
}

impl<'o, O> Recorder<'o, O> {
    pub fn start(
        api: &Api,
        drained_by: &DrainedBy,
        observer: &'o mut O,
        notice: impl Fn(&str) + Send + 'static,
    ) -> Self {
        let mut notice = Some(notice);
        let writer = EventWriter::start(api.clone(), move |error| {
            if let Some(notice) = notice.take() {
                notice(&format!(
                    "warning: not every step leaves an Event: {}",
                    printable(&error.to_string())
                ));
            }
        });
        Self {
            observer,
            writer,
            signature: drained_by.describe(),
            nodes: Vec::new(),
            blockers: HashMap::new(),
        }
    }

    /// Only the conclusion tells a node that was blocked from one that was interrupted.
    pub fn tell_unfinished(&self, conclusion: &Conclusion, cluster: &ClusterState) {
        for node in
            self.nodes.iter().filter(|it| matches!(it.phase, DrainPhase::Blocked | DrainPhase::Stopped))
        {
            let about_it =
                conclusion.findings.iter().find(|it| it.blocks() && it.object == ObjectRef::node(&node.name));
            let is_interrupted = conclusion.result == Ended::Interrupted && node.phase == DrainPhase::Stopped;
            let (reason, message) = match self.blockers.get(&node.name).or(about_it) {
                Some(it) if !is_interrupted => {
                    (Reason::NodeBlocked, format!("blocked by {}: {}", it.code, it.object))
                }
                None if node.phase == DrainPhase::Blocked => {
                    (Reason::NodeBlocked, "it is blocked".to_owned())
                }
                _ => (Reason::NodeStopped, "its drain was stopped".to_owned()),
            };
            self.tell_of_node(cluster, &node.name, reason, &message);
        }
    }

    pub async fn finish(self) {
        self.writer.finish(PATIENCE).await;
    }

    fn send(&self, mut event: ApiEvent) {
        event.event.message += &format!(" ({})", printable(&self.signature));
        self.writer.send(event);
    }

    fn tell_of_node(&self, cluster: &ClusterState, name: &str, reason: Reason, message: &str) {
        let Some(node) = cluster.node(name) else { return };
        let is_warning = matches!(reason, Reason::NodeBlocked | Reason::NodeStopped);
        let event = Event { is_warning, ..Event::normal(node.key(), reason, message) };
        ApiEvent::of(cluster, &event).into_iter().for_each(|event| self.send(event));
    }
}

fn news(before: Option<DrainPhase>, phase: DrainPhase) -> Option<(Reason, &'static str)> {
    match phase {
        _ if before == Some(phase) => None,
        DrainPhase::Ahead | DrainPhase::Draining
            if !matches!(
                before,
                Some(DrainPhase::Detaching | DrainPhase::Awaiting | DrainPhase::Ahead | DrainPhase::Draining)
            ) =>
        {
            Some((Reason::NodeDraining, "its drain has begun"))
        }
        DrainPhase::Drained => Some((Reason::NodeDrained, "it is drained")),
        _ => None,
    }
}

/// A write's answer can come before the watch shows it, so the node may still look cordoned.
fn returns_node(cluster: &ClusterState, action: &Action) -> bool {
    action.kind == ActionKind::Restored
        && (lifts_cordon(action) || cluster.node(&action.node).is_some_and(|node| !node.cordoned))
}

impl<T: Task, O: Observer<T>> Observer<T> for Recorder<'_, O> {
    const TICK: Period = O::TICK;

    fn stepped(&mut self, task: &mut T, output: &Output, state: &State) {
        let cluster = &state.cluster;
        for action in &output.made {
            ApiEvent::of_move(cluster, action).into_iter().for_each(|event| self.send(event));
            if returns_node(cluster, action) {
                self.tell_of_node(cluster, &action.node, Reason::NodeReturned, &action.message);
            }
        }
        for progress in task.progress() {
            if let Some(finding) = progress.findings.iter().find(|it| it.severity >= Severity::Waiting) {
                self.blockers.insert(progress.node.clone(), finding.clone());
            }
        }
        let nodes = task.nodes();
        for (index, node) in nodes.iter().enumerate() {
            if let Some((reason, message)) = news(self.nodes.get(index).map(|it| it.phase), node.phase) {
                self.blockers.retain(|name, _| *name != node.name || node.phase != DrainPhase::Drained);
                self.tell_of_node(cluster, &node.name, reason, message);
            }
        }
        self.nodes = nodes;
        self.observer.stepped(task, output, state);
    }

    fn answered(&mut self, action: &Action, outcome: &Outcome) {
        self.observer.answered(action, outcome);
    }

    fn next_command_end(&mut self) -> impl Future<Output = (Command, CommandEnd)> {
        self.observer.next_command_end()
    }
}

#[cfg(test)]
mod tests {
    use decant_engine::action::Write;
    use decant_engine::drain::uncordon;
    use decant_fixtures::{cluster, node};
    use decant_model::objects::Node;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_is_returned_by_its_uncordon_even_if_the_watch_is_behind() {
        let cordoned = Node { cordoned: true, ..node("a") };
        let uncordoning = uncordon(&cordoned).unwrap();
        let unmark = Action { write: Write::Patch(json!({"metadata": {}})), ..uncordoning.clone() };
        let mut cluster = cluster(&[]);
        cluster.apply(cordoned.into());

        assert!(returns_node(&cluster, &uncordoning));
        assert!(!returns_node(&cluster, &unmark));
    }
}
