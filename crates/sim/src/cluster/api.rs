//! The API server's answers to the writes that move pods.

use std::sync::Arc;

use decant_engine::action::{Action, Write};
use decant_engine::outcome::{Outcome, Refusal};
use decant_model::objects::{Key, Kind, Meta, NodeDrain, Object, Phase, Pod, Stored};
use decant_model::time::Period;
use decant_model::{Name, keys};
use decant_rules::budget::{self, Answer};
use serde_json::Value;

use super::patch;
use super::reaction::Reaction;
use super::store::SimCluster;

pub(crate) const DEFAULT_GRACE: Period = Period::seconds(30);

impl SimCluster {
    /// `version` is an eviction's precondition.
    pub fn write(&mut self, action: &Action, version: Option<&Name>) -> Outcome {
        self.try_write(action, version).map_or_else(Outcome::Refused, |()| Outcome::Done)
    }

    fn try_write(&mut self, action: &Action, version: Option<&Name>) -> Result<(), Refusal> {
        if let (Write::Create(object), Kind::NodeDrain) = (&action.write, action.key.kind) {
            return self.create_node_drain(&action.key, object);
        }
        let object = self.state.object(&action.key).filter(|object| object.meta().uid == action.uid);
        let mut object = object.ok_or(Refusal::Conflict)?.clone();
        if version.is_some_and(|version| object.meta().version.0 != *version) {
            return Err(Refusal::Conflict);
        }
        match (&action.write, &mut object) {
            (Write::Evict { bypass_budgets, .. }, Object::Pod(pod)) => {
                if !bypass_budgets {
                    self.spend_budget(pod)?;
                }
                self.delete_pod(&action.key);
                return Ok(());
            }
            (Write::Delete, Object::NodeDrain(drain)) => Arc::make_mut(drain).meta.deleted = Some(self.now),
            (Write::Patch(patch), _) => patch::apply(&mut object, patch)?,
            (Write::Status(patch), _) => patch::apply_to_status(&mut object, patch)?,
            (Write::Scale { from, to, record }, Object::Workload(workload)) => {
                if workload.desired() != *from || !workload.meta.annotations.is(keys::SCALE, record) {
                    return Err(Refusal::Conflict);
                }
                let workload = Arc::make_mut(workload);
                workload.replicas = Some(*to);
                workload.observed = false;
            }
            (Write::Release { key, value, unless_at }, _) => {
                let is_still_needed = object.as_workload().is_some_and(|it| Some(it.desired()) == *unless_at);
                let meta = object.meta_mut();
                if is_still_needed || !meta.annotations.is(key, value) {
                    return Err(Refusal::Conflict);
                }
                meta.annotations = meta.annotations.with(key, None);
            }
            _ => return Err(Refusal::Denied("the simulator does not model this write".to_owned())),
        }
        match &object {
            Object::NodeDrain(drain) if drain.meta.deleted.is_some() && drain.finalizers.is_empty() => {
                self.remove(&action.key)
            }
            _ => self.put(object),
        }
        Ok(())
    }

    fn create_node_drain(&mut self, key: &Key, object: &Value) -> Result<(), Refusal> {
        if self.state.object(key).is_some() {
            return Err(Refusal::Conflict);
        }
        let meta = Meta {
            name: key.name.clone(),
            uid: format!("{}-{}", key.name, self.now).into(),
            created: self.now,
            annotations: patch::decode(&object["metadata"]["annotations"])?,
            ..Meta::default()
        };
        let spec = Ok(patch::decode(&object["spec"])?);
        self.put(NodeDrain { meta, generation: 1, finalizers: Vec::new(), spec, status: Default::default() });
        Ok(())
    }

    /// The first half of an eviction. The pod's deletion is a separate write, which can fail.
    pub fn spend_budget(&mut self, pod: &Pod) -> Result<(), Refusal> {
        let denial = |message: &str| Err(Refusal::Denied(message.to_owned()));
        match budget::predict(&self.state, pod) {
            Answer::Free => return Ok(()),
            Answer::Spends => {}
            Answer::Exhausted | Answer::Unobserved => return Err(Refusal::OverBudget),
            Answer::Overlap => return denial("the pod has more than one PodDisruptionBudget"),
            Answer::NamespaceTerminating => return denial("its namespace is being terminated"),
        }
        let Some(mut budget) = self.state.budgets_of(pod).first().copied().cloned() else { return Ok(()) };
        budget.stored.disruptions_allowed -= 1;
        budget.disrupted.insert(pod.meta.name.clone(), self.now);
        self.add_reaction(Reaction::SyncBudget(budget.key()));
        self.put(budget);
        Ok(())
    }

    /// A pod with nothing running goes at once. Any other waits for its kubelet.
    pub fn delete_pod(&mut self, key: &Key) {
        let Some(mut pod) = self.copy_of::<Pod>(key).filter(|pod| !pod.is_terminating()) else { return };
        if pod.node.is_none() || pod.phase == Phase::Finished {
            return self.remove(key);
        }
        self.note_election(key);
        let grace = pod.grace_seconds.map_or(DEFAULT_GRACE, |seconds| Period::seconds(seconds.into()));
        pod.meta.deleted = Some(grace.after(self.now));
        self.put(pod);
    }
}
