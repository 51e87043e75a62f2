//! A batch of writes, and the order of requests that makes it safely. The real client and the simulator
//! both follow [`BatchRun`], so neither has rules of its own.

use std::sync::Arc;

use decant_model::Name;
use decant_model::objects::{Key, Object};
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::view::ClusterView;

use crate::action::{Action, Write};
use crate::fresh_check::{FreshCheck, Query};
use crate::outcome::{Outcome, Refusal};

/// How old a fresh read may be when the write that it clears is sent.
const FRESHNESS: Period = Period::seconds(2);

/// Writes in one lane are made in order, and those in different lanes at once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    /// The moves of one workload's pods, by its UID.
    Workload(Name),
    Object(Key),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub lane: Lane,
    pub actions: Vec<Arc<Action>>,
}

pub enum NextRequest {
    /// List these, and call [`BatchRun::listed`].
    List(Vec<Query>),
    /// Make this write, and call [`BatchRun::answered`]. An eviction with a `version` holds only for that.
    Write { action: Arc<Action>, version: Option<Name> },
}

pub struct BatchRun {
    batch: Batch,
    outcomes: Vec<Outcome>,
    read: Option<FreshRead>,
    /// When the lists that are being read were asked for.
    asked_at: Timestamp,
    freshness: Period,
}

/// One read serves every check that is left in the batch.
enum FreshRead {
    /// It does not grow old, since asking again at once would not help.
    Failed(String),
    Listed {
        asked_at: Timestamp,
        was_used: bool,
        /// For each action of the batch, its object's fresh version, or why it must not be made.
        verdicts: Vec<Result<Name, Refusal>>,
    },
}

impl BatchRun {
    pub fn new(batch: Batch) -> Self {
        Self { batch, outcomes: Vec::new(), read: None, asked_at: Timestamp::MIN, freshness: FRESHNESS }
    }

    /// `None` once every action has its outcome. `lag` says why the view is too old for an action.
    pub fn next(&mut self, now: Timestamp, lag: impl Fn(&Action) -> Option<String>) -> Option<NextRequest> {
        loop {
            let action = Arc::clone(self.batch.actions.get(self.outcomes.len())?);
            match self.request_for(&action, now, lag(&action)) {
                Ok(NextRequest::Write { action, .. }) if action.write == Write::Nothing => {
                    self.outcomes.push(Outcome::Done)
                }
                Ok(request) => return Some(request),
                Err(refusal) => self.outcomes.push(refusal.into()),
            }
        }
    }

    fn request_for(
        &mut self,
        action: &Arc<Action>,
        now: Timestamp,
        lag: Option<String>,
    ) -> Result<NextRequest, Refusal> {
        if action.follows && self.outcomes.last() != Some(&Outcome::Done) {
            return Err(Refusal::Skipped);
        }
        if let Some(lag) = lag {
            return Err(Refusal::ViewBehind(lag));
        }
        let Some(check) = &action.check else {
            return Ok(NextRequest::Write { action: Arc::clone(action), version: None });
        };
        if check.intent().is_some_and(|intent| !intent.leaves_time_to_evict(now)) {
            return Err(Refusal::Contradicted("Decant's intent to evict it has expired"));
        }
        self.forget_old_read(now);
        let version = match &mut self.read {
            None => {
                self.asked_at = now;
                return Ok(NextRequest::List(self.queries_left()));
            }
            Some(FreshRead::Failed(error)) => return Err(Refusal::ViewBehind(error.clone())),
            Some(FreshRead::Listed { was_used, verdicts, .. }) => {
                *was_used = true;
                verdicts.get(self.outcomes.len()).cloned().unwrap_or(Err(Refusal::Conflict))?
            }
        };
        // Under a budget a stale version would spend the allowance and then fail, so the budget is the fence.
        let is_fenced_by_version = matches!(action.write, Write::Evict { budget: None, .. });
        Ok(NextRequest::Write {
            action: Arc::clone(action),
            version: is_fenced_by_version.then_some(version),
        })
    }

    fn forget_old_read(&mut self, now: Timestamp) {
        let Some(FreshRead::Listed { asked_at, was_used, .. }) = self.read else { return };
        if self.freshness.after(asked_at) >= now {
            return;
        }
        self.read = None;
        // An API server whose lists take this long must still get its writes.
        if !was_used {
            self.freshness = Period(Period::between(asked_at, now).0.saturating_mul(2));
        }
    }

    fn queries_left(&self) -> Vec<Query> {
        let checks =
            self.batch.actions.iter().skip(self.outcomes.len()).filter_map(|action| action.check.as_ref());
        let queries = checks.flat_map(|check| &check.reads).cloned();
        queries.fold(FreshCheck::default(), FreshCheck::reading).reads
    }

    /// Takes the cluster as the lists show it, or why they failed.
    pub fn listed(&mut self, fresh: Result<&ClusterState, String>, now: Timestamp) {
        self.read = Some(match fresh {
            Err(error) => FreshRead::Failed(error),
            Ok(cluster) => {
                let view = ClusterView::new(cluster, now);
                let verdicts = self.batch.actions.iter().map(|action| verdict(&view, action)).collect();
                FreshRead::Listed { asked_at: self.asked_at, was_used: false, verdicts }
            }
        });
    }

    pub fn answered(&mut self, outcome: Outcome) {
        self.outcomes.push(outcome);
    }

    pub fn batch(&self) -> &Batch {
        &self.batch
    }

    pub fn outcomes(&self) -> &[Outcome] {
        &self.outcomes
    }
}

fn verdict(fresh: &ClusterView<'_>, action: &Action) -> Result<Name, Refusal> {
    let object = fresh.cluster.object(&action.key).filter(|object| object.meta().uid == action.uid);
    // A node autoscaler deletes a node first, and holds it with a finalizer until it is drained.
    let is_actionable = |object: &&Object| object.meta().deleted.is_none() || action.write == Write::Nothing;
    let object = object.filter(is_actionable).ok_or(Refusal::Conflict)?;
    match action.check.as_ref().and_then(|check| check.objection(fresh, object)) {
        Some(objection) => Err(Refusal::Contradicted(objection)),
        None => Ok(object.meta().version.0.clone()),
    }
}
