//! The record of this process's writes: those in flight, those that its view does not show yet, and those
//! that failed.

use std::collections::BTreeMap;
use std::sync::Arc;

use decant_model::Name;
use decant_model::objects::{Key, Meta, Pod};
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use foldhash::HashMap;

use crate::action::{Action, ActionKind};
use crate::batch::{Batch, Lane};
use crate::failure::Failure;
use crate::fights::Fights;
use crate::outcome::{Outcome, Refusal};

/// How long a lane stays closed while the view has yet to show a write that was made.
const WATCH_LAG: Period = Period::seconds(5);
/// The same for a write that may have been made, and so may never show.
const WATCH_LAG_IF_UNKNOWN: Period = Period::seconds(2);
/// How long after its answer was lost a write can still take effect.
const LOST_WRITE_WINDOW: Period = Period::seconds(30);
/// How long a write that the view never shows is remembered.
const UNSEEN_MEMORY: Period = Period::seconds(600);
/// The same for an eviction. One that a webhook has taken over can be long in showing.
pub(crate) const EVICTION_MEMORY: Period = Period::seconds(3_600);

#[derive(Debug, Default)]
pub struct WriteLog {
    /// Writes that the view does not show.
    unseen: BTreeMap<Lane, Vec<Unseen>>,
    failures: HashMap<(Key, Name, ActionKind), Failure>,
    /// Made, and not yet reported.
    made: Vec<Arc<Action>>,
    /// Not yet reported either.
    denials: Vec<Denial>,
    pub(crate) fights: Fights,
    now: Timestamp,
}

/// A write that admission or authorization has turned down. One that is tried again is reported once.
#[derive(Debug)]
pub struct Denial {
    pub action: Arc<Action>,
    pub message: String,
}

#[derive(Debug)]
struct Unseen {
    action: Arc<Action>,
    answer: Answered,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Answered {
    NotYet,
    Done(Timestamp),
    Unknown(Timestamp),
}

impl Unseen {
    /// Until when no other write is sent in its lane, since that would be decided without knowing of this one.
    fn closes_lane_until(&self) -> Timestamp {
        match self.answer {
            Answered::NotYet => Timestamp::MAX,
            Answered::Done(at) => WATCH_LAG.after(at),
            Answered::Unknown(at) => WATCH_LAG_IF_UNKNOWN.after(at),
        }
    }

    fn counts_as_made_until(&self) -> Timestamp {
        match self.answer {
            Answered::NotYet => Timestamp::MAX,
            Answered::Done(at) => memory_of(&self.action).after(at),
            Answered::Unknown(at) => LOST_WRITE_WINDOW.after(at),
        }
    }
}

fn memory_of(action: &Action) -> Period {
    if action.kind == ActionKind::Evicted { EVICTION_MEMORY } else { UNSEEN_MEMORY }
}

impl WriteLog {
    pub(crate) fn send(&mut self, batch: &Batch) {
        let sent = batch
            .actions
            .iter()
            .map(|action| Unseen { action: Arc::clone(action), answer: Answered::NotYet });
        self.unseen.entry(batch.lane.clone()).or_default().extend(sent);
    }

    pub(crate) fn record(&mut self, batch: &Batch, outcomes: &[Outcome], now: Timestamp) {
        let lane = self.unseen.entry(batch.lane.clone()).or_default();
        lane.retain(|unseen| unseen.answer != Answered::NotYet);
        for (action, outcome) in batch.actions.iter().zip(outcomes) {
            let id = (action.key.clone(), action.uid.clone(), action.kind);
            let answer = match outcome {
                Outcome::Done => Some(Answered::Done(now)),
                Outcome::Unknown(_) => Some(Answered::Unknown(now)),
                Outcome::Refused(_) => None,
            };
            if let Some(answer) = answer {
                // This attempt stands for any earlier one, so that the write is reported once.
                lane.retain(|unseen| (&unseen.action.uid, unseen.action.kind) != (&action.uid, action.kind));
                lane.push(Unseen { action: Arc::clone(action), answer });
            }
            if *outcome == Outcome::Refused(Refusal::Conflict) {
                // The view is behind, and what it has missed may be a write whose answer was lost.
                for unseen in lane.iter_mut().filter(|unseen| unseen.action.uid == action.uid) {
                    if let Answered::Unknown(at) = &mut unseen.answer {
                        *at = now;
                    }
                }
            }
            match outcome {
                Outcome::Done => {
                    self.failures.remove(&id);
                    self.fights.note(action, now);
                    self.made.push(Arc::clone(action));
                }
                Outcome::Refused(Refusal::Skipped) => {}
                _ => {
                    let earlier = self.failures.get(&id);
                    if let Some(message) = outcome.denial()
                        && !earlier.is_some_and(|earlier| earlier.was_denied)
                    {
                        self.denials.push(Denial { action: Arc::clone(action), message: message.to_owned() });
                    }
                    let failure = Failure::following(earlier, outcome, now);
                    self.failures.insert(id, failure);
                }
            }
        }
    }

    /// Forgets what the view now shows. Returns the writes that have turned out to be made since the last call.
    pub(crate) fn observe(&mut self, cluster: &ClusterState, now: Timestamp) -> Vec<Arc<Action>> {
        self.now = now;
        let mut made = std::mem::take(&mut self.made);
        for lane in self.unseen.values_mut() {
            lane.retain(|Unseen { action, answer }| {
                let (Answered::Done(at) | Answered::Unknown(at)) = *answer else { return true };
                let is_shown = action.is_shown_in(cluster);
                if is_shown && *answer == Answered::Unknown(at) && action.has_taken_effect(cluster) {
                    made.push(Arc::clone(action));
                }
                !is_shown && memory_of(action).after(at) > now
            });
        }
        self.fights.forget_old(now);
        self.unseen.retain(|_, lane| !lane.is_empty());
        self.failures.retain(|_, failure| failure.forgotten_at() > now);
        made
    }

    pub(crate) fn take_denials(&mut self) -> Vec<Denial> {
        std::mem::take(&mut self.denials)
    }

    /// When a lane next opens, or a write stops counting as made, with no change in the cluster to mark it.
    pub(crate) fn next_change(&self) -> Option<Timestamp> {
        let times =
            self.all_unseen().flat_map(|unseen| [unseen.closes_lane_until(), unseen.counts_as_made_until()]);
        times.filter(|time| *time > self.now && *time < Timestamp::MAX).min()
    }

    fn all_unseen(&self) -> impl Iterator<Item = &Unseen> {
        self.unseen.values().flatten()
    }

    fn in_lane(&self, lane: &Lane) -> impl Iterator<Item = &Unseen> + use<'_> {
        self.unseen.get(lane).into_iter().flatten()
    }

    pub(crate) fn is_busy(&self, lane: &Lane) -> bool {
        self.in_lane(lane).any(|unseen| unseen.closes_lane_until() > self.now)
    }

    /// Whether a lane is closed by such a write.
    pub(crate) fn is_busy_with(&self, test: impl Fn(&Action) -> bool) -> bool {
        self.all_unseen().any(|unseen| unseen.closes_lane_until() > self.now && test(&unseen.action))
    }

    /// The writes that count as made, though the view may not show them: sent, done, or of unknown outcome.
    pub(crate) fn pending(&self) -> impl Iterator<Item = &Action> {
        self.all_unseen()
            .filter(|unseen| unseen.counts_as_made_until() > self.now)
            .map(|unseen| &*unseen.action)
    }

    /// The writes that were made, and that the view does not show.
    pub(crate) fn made_but_unseen(&self) -> impl Iterator<Item = &Action> {
        let made = self.all_unseen().filter(|unseen| matches!(unseen.answer, Answered::Done(_)));
        made.map(|unseen| &*unseen.action)
    }

    /// Whether the API server has accepted the pod's eviction, though the view does not show it terminating.
    pub(crate) fn was_evicted(&self, pod: &Pod) -> bool {
        self.eviction_of(pod).any(|unseen| matches!(unseen.answer, Answered::Done(_)))
    }

    /// Whether an eviction of the pod is in flight, or may yet take effect.
    pub(crate) fn may_be_evicted(&self, pod: &Pod) -> bool {
        self.eviction_of(pod).any(|unseen| unseen.counts_as_made_until() > self.now)
    }

    /// In any lane, since a webhook that takes an eviction over may take the pod from its owner too.
    fn eviction_of(&self, pod: &Pod) -> impl Iterator<Item = &Unseen> {
        self.all_unseen()
            .filter(|unseen| unseen.action.kind == ActionKind::Evicted && unseen.action.uid == pod.meta.uid)
    }

    pub(crate) fn failure_of(&self, action: &Action) -> Option<&Failure> {
        self.failures.get(&(action.key.clone(), action.uid.clone(), action.kind))
    }

    /// For a write that is about to be tried in another form.
    pub(crate) fn forget_failure_of(&mut self, action: &Action) {
        self.failures.remove(&(action.key.clone(), action.uid.clone(), action.kind));
    }

    pub(crate) fn failure_on(&self, key: Key, meta: &Meta, kind: ActionKind) -> Option<&Failure> {
        self.failures.get(&(key, meta.uid.clone(), kind))
    }
}

#[cfg(test)]
mod tests {
    use decant_fixtures::*;

    use super::*;
    use crate::action::Patch;

    #[test]
    fn a_denial_is_reported_once_though_a_try_in_between_fails_another_way() {
        let action = Action::on_node(ActionKind::Cordoned, &node("a"), Patch::default());
        let batch = Batch { lane: Lane::Object(action.key.clone()), actions: vec![Arc::new(action)] };
        let denied = || Refusal::Denied("no".to_owned());
        let mut log = WriteLog::default();
        for refusal in [Refusal::Conflict, denied(), Refusal::Conflict, denied()] {
            log.record(&batch, &[refusal.into()], NOW);
        }
        assert_eq!(log.take_denials().len(), 1);
    }
}
