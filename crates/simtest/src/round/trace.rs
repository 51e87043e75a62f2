//! A round's story, line by line.

use std::collections::HashMap;

use decant_engine::batch::BatchRun;
use decant_engine::moves::MoveProgress;
use decant_fixtures::*;
use decant_model::Name;
use decant_model::marks::{Declaration, RebootOrder, RollMark};
use decant_model::objects::{Node, NodeStatus, Object, ObjectRef};
use decant_model::policy::Policy;
use decant_model::text::join;
use decant_model::time::{Period, Timestamp};
use decant_sim::cluster::Change;

use crate::scenario::Scenario;

#[derive(Clone, Copy, PartialEq)]
pub enum Tracing {
    On,
    Off,
}

pub(super) struct Trace {
    pub lines: Vec<String>,
    tracing: Tracing,
    /// What each process last said of each move, so that only news is told.
    told: HashMap<(Name, ObjectRef), String>,
}

impl Trace {
    pub fn open(scenario: &Scenario, tracing: Tracing) -> Self {
        let mut trace = Self { lines: Vec::new(), tracing, told: HashMap::new() };
        let Scenario { seed, is_tight, watch_lag_millis, request_faults, ambushes, options, .. } = scenario;
        let room = if *is_tight { "little" } else { "ample" };
        let Policy { downtime, until, allow_zero_budgets, .. } = options.policy;
        trace.say(NOW, || format!("seed {seed}: {room} room, and watches up to {watch_lag_millis} ms late"));
        trace.say(NOW, || {
            format!("a fault meets {request_faults} of requests, and follows {ambushes} of writes")
        });
        trace.say(NOW, || {
            format!(
                "--downtime={downtime} --until={until} --allow-zero-budgets={allow_zero_budgets} --parallel={} --max-extra-pods={}",
                options.parallel, options.max_extra_pods
            )
        });
        if !scenario.control_plane.is_empty() {
            trace.say(NOW, || format!("the control plane is {}", scenario.control_plane.join(" ")));
        }
        for (number, upgrade) in scenario.upgrades.iter().enumerate() {
            trace.say(NOW, || format!("upgrade {number}: {upgrade}"));
        }
        for app in &scenario.apps {
            trace.say(NOW, || app.to_string());
        }
        trace
    }

    pub fn say(&mut self, now: Timestamp, line: impl FnOnce() -> String) {
        if self.tracing == Tracing::On {
            self.lines.push(format!("{:8.3}s  {}", Period::between(NOW, now).0.as_secs_f64(), line()));
        }
    }

    pub fn moves(&mut self, now: Timestamp, process: &Name, moves: &[MoveProgress]) {
        if self.tracing == Tracing::Off {
            return;
        }
        for MoveProgress { object, state, stage, reason, .. } in moves {
            let line = format!("{process}: {object} is {state:?} ({stage:?}): {reason}");
            if self.told.insert((process.clone(), object.clone()), line.clone()).as_ref() != Some(&line) {
                self.say(now, || line);
            }
        }
    }

    pub fn batch(&mut self, now: Timestamp, process: &Name, run: &BatchRun) {
        for (action, outcome) in run.batch().actions.iter().zip(run.outcomes()) {
            self.say(now, || format!("{process}: wrote {:?} on {}: {outcome:?}", action.kind, action.object));
        }
    }

    pub fn change(&mut self, now: Timestamp, change: &Change) {
        if self.tracing == Tracing::Off {
            return;
        }
        let describe = |object: &Option<Object>| object.as_ref().map_or("absent".to_owned(), describe);
        let (old, new) = (describe(&change.old), describe(&change.new));
        if old != new {
            self.say(now, || format!("    {} {}: {new}", change.key.kind.name(), change.key.name));
        }
    }
}

fn describe(object: &Object) -> String {
    match object {
        Object::Pod(pod) if pod.is_terminating() => "terminating".to_owned(),
        Object::Pod(pod) if pod.node.is_none() => "waiting for a node".to_owned(),
        Object::Pod(pod) if pod.is_withdrawn => format!("withdrawn on {}", pod.node_name()),
        Object::Pod(pod) => {
            format!("{} on {}", if pod.is_ready() { "ready" } else { "not ready" }, pod.node_name())
        }
        Object::Node(node) => describe_node(node),
        Object::NodeDrain(drain) => {
            let node = |it: &NodeStatus| {
                format!(
                    "{} {:?} {:?} {}",
                    it.name,
                    it.phase,
                    it.maintenance.as_ref().map(|it| it.stage),
                    it.message
                )
            };
            format!("{} {}", join(drain.status.nodes.iter().map(node), "; "), drain.status.blocked_by)
        }
        Object::MaintenancePolicy(policy) => {
            let nodes =
                policy.status.nodes.iter().map(|it| format!("{} {:?} ({})", it.name, it.state, it.message));
            format!("{} {}", join(nodes, "; "), policy.status.held_by)
        }
        Object::Workload(workload) => format!("wants {}", workload.desired()),
        Object::Budget(budget) => format!("allows {}", budget.stored.disruptions_allowed),
        Object::EndpointSlice(slice) => {
            format!("lists {}", join(&slice.serving, ", "))
        }
        _ => "present".to_owned(),
    }
}

fn describe_node(node: &Node) -> String {
    let mut words = vec![if node.cordoned { "cordoned" } else { "open" }.to_owned()];
    words.extend((!node.ready).then(|| "not Ready".to_owned()));
    words.extend(RollMark::on(node).map(|mark| format!("{:?} in {}", mark.turn.stage, mark.by)));
    words.extend(
        Declaration::on(node)
            .map(|it| format!("{} by {}", if it.is_down() { "down" } else { "declared" }, it.by)),
    );
    words.extend(RebootOrder::pending_on(node).map(|_| "ordered to reboot".to_owned()));
    words.extend(RebootOrder::is_taken_on(node).then(|| "order taken".to_owned()));
    words.join(", ")
}
