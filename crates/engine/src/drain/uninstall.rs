//! `decant restore --all --uninstall`: removes all that the operator has left, once the operator is gone.

use decant_model::objects::{Kind, NodeDrain, NodePhase, Object};
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use decant_rules::finding::{Finding, Severity};
use decant_rules::view::ClusterView;

use super::restore::Restore;
use super::{Conclusion, Ended, NodeState, Task};
use crate::action::{Action, ActionKind, Patch, Write};
use crate::moves::{self, Memory, Pass};
use crate::{node_drain, surge, volumes};

/// Bounds the writes in flight, since there is an EvictionAutoScaler for every budget.
const AT_ONCE: usize = 16;

pub struct Uninstall {
    restore: Restore,
    /// The writes that failed, once there is nothing more to try.
    failures: Option<Vec<Finding>>,
}

impl Uninstall {
    /// What it reads, beside what any restore does.
    pub const KINDS: [Kind; 4] = [Kind::NodeDrain, Kind::Scaler, Kind::Budget, Kind::Claim];

    /// Only NodeDrains' cordons are lifted. One that `decant drain` set is not the operator's.
    pub fn new(cluster: &ClusterState, nodes: Vec<Name>, now: Timestamp) -> Self {
        let started = || {
            cluster
                .all::<NodeDrain>()
                .flat_map(|it| &it.status.nodes)
                .filter(|it| it.phase != NodePhase::Queued && !it.reopened)
        };
        let kept = nodes.iter().filter(|name| !started().any(|node| node.name == **name)).cloned().collect();
        Self { restore: Restore::new(nodes, kept, now), failures: None }
    }
}

fn removal(object: &Object, now: Timestamp) -> Option<Action> {
    let (kind, meta) = (object.kind(), object.meta());
    let delete = || {
        meta.deleted.is_none().then(|| Action {
            message: "deleted".to_owned(),
            ..Action::on(ActionKind::Deleted, kind, meta, Write::Delete)
        })
    };
    let unmarking = match object {
        Object::Budget(budget) if budget.is_standing() => return delete(),
        Object::Scaler(scaler) if surge::is_discovered(scaler) => return delete(),
        Object::NodeDrain(drain) => match node_drain::finalize(drain, false) {
            None => return delete(),
            release => release,
        },
        Object::Node(node) => node_drain::conditions::write(node, None, now),
        Object::Pod(pod) => volumes::flag(pod, None, now),
        _ => {
            let marks = [keys::MISSING, keys::LEADERSHIP, keys::RECOVERY, keys::RECOVERED];
            let patch = marks
                .into_iter()
                .filter(|key| meta.annotations.has(key))
                .fold(Patch::default(), Patch::unannotate);
            (!patch.is_empty()).then(|| Action::on(ActionKind::Unmarked, kind, meta, patch.guarded(meta)))
        }
    };
    unmarking.map(|action| Action {
        kind_of_action: ActionKind::Unmarked,
        message: "marks removed".to_owned(),
        ..action
    })
}

impl Task for Uninstall {
    fn step(&mut self, view: &ClusterView<'_>) -> Pass {
        let mut pass =
            if self.restore.conclusion().is_none() { self.restore.step(view) } else { Pass::default() };
        // The NodeDrains go only now, so that a second run would still know whose cordons to lift.
        if self.restore.conclusion().is_none() || !self.memory().is_quiet() {
            return pass;
        }
        let objects = Kind::ALL.iter().flat_map(|kind| view.cluster.objects(*kind));
        let (mut failures, mut pending) = (Vec::new(), 0);
        for action in objects.filter_map(|object| removal(object, view.now)) {
            match moves::write_with_retry(self.restore.memory(), &mut pass, action, view.now) {
                Some(failure) => failures.push(failure.at(Severity::Blocking)),
                None => pending += 1,
            }
            if pending == AT_ONCE {
                break;
            }
        }
        self.failures = (pending == 0).then_some(failures);
        pass
    }

    fn memory(&mut self) -> &mut Memory {
        self.restore.memory()
    }

    fn interrupt(&mut self, now: Timestamp) {
        self.restore.interrupt(now);
    }

    fn nodes(&self) -> Vec<NodeState> {
        self.restore.nodes()
    }

    fn conclusion(&self) -> Option<Conclusion> {
        let (Conclusion { result, findings }, failures) =
            (self.restore.conclusion()?, self.failures.clone()?);
        let result = if result == Ended::Done && !failures.is_empty() { Ended::Blocked } else { result };
        Some(Conclusion { result, findings: [findings, failures].concat() })
    }
}
