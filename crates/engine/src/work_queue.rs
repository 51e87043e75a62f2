//! The objects that a controller must look at again, so that its work follows what changed.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use decant_model::Name;
use decant_model::objects::{Key, Kind};
use decant_model::time::{Period, Timestamp};

use crate::action::{Action, Outcome};
use crate::event::Event;
use crate::moves::{Batch, Pass};

/// Enough to keep an API server busy, and few enough to leave it to the moves.
const MOST_WRITES: usize = 16;

/// What one look at one object led to.
#[derive(Debug, Default)]
pub struct Next {
    pub action: Option<Action>,
    pub again_at: Option<Timestamp>,
    /// All that is so now. Each is told once, for as long as it stays so.
    pub events: Vec<Event>,
}

impl From<Option<Action>> for Next {
    fn from(action: Option<Action>) -> Self {
        Self { action, ..Self::default() }
    }
}

impl Next {
    pub fn at(time: Timestamp) -> Self {
        Self { again_at: Some(time), ..Self::default() }
    }
}

#[derive(Debug, Default)]
pub struct WorkQueue {
    /// First come, first served, so that one busy object starves no other.
    queue: VecDeque<Key>,
    queued: HashSet<Key>,
    /// At most one time for each key, in two orders.
    later: BTreeSet<(Timestamp, Key)>,
    times: HashMap<Key, Timestamp>,
    /// By lane.
    writing: HashMap<Name, Key>,
    /// How often its write has failed in a row, and when it may be tried again.
    failures: HashMap<Key, (u32, Timestamp)>,
    told: HashMap<Key, Vec<Event>>,
}

impl Extend<Key> for WorkQueue {
    fn extend<I: IntoIterator<Item = Key>>(&mut self, keys: I) {
        self.queue.extend(keys.into_iter().filter(|key| self.queued.insert(key.clone())));
    }
}

impl WorkQueue {
    /// Decides about the objects that are due, as far as there is room for their writes.
    pub fn work(&mut self, pass: &mut Pass, now: Timestamp, mut decide: impl FnMut(&Key) -> Next) {
        while let Some((_, key)) = self.later.first().filter(|(time, _)| *time <= now).cloned() {
            self.schedule(&key, None);
            self.extend([key]);
        }
        while self.writing.len() < MOST_WRITES
            && let Some(key) = self.queue.pop_front()
        {
            self.queued.remove(&key);
            // The answer to its write, or the end of its rest, brings it back.
            let is_resting = self.failures.get(&key).is_some_and(|(_, until)| *until > now);
            if is_resting || self.writing.values().any(|other| *other == key) {
                continue;
            }
            let Next { action, again_at, events } = decide(&key);
            let told = self.told.remove(&key).unwrap_or_default();
            pass.events.extend(events.iter().filter(|event| !told.contains(event)).cloned());
            self.told.extend((!events.is_empty()).then(|| (key.clone(), events)));
            self.schedule(&key, again_at);
            match action {
                None => _ = self.failures.remove(&key),
                Some(action) => {
                    let lane = Name::from(format!("{}/{}/{}", key.kind, key.namespace, key.name));
                    self.writing.insert(lane.clone(), key);
                    pass.batches.push(Batch { lane, actions: vec![action] });
                }
            }
        }
        if let Some((time, _)) = self.later.first() {
            pass.wake_by(*time);
        }
    }

    fn schedule(&mut self, key: &Key, time: Option<Timestamp>) {
        if let Some(earlier) = self.times.remove(key) {
            self.later.remove(&(earlier, key.clone()));
        }
        self.later.extend(time.map(|time| (time, key.clone())));
        self.times.extend(time.map(|time| (key.clone(), time)));
    }

    pub fn is_writing(&self, kind: Kind) -> bool {
        self.writing.values().any(|key| key.kind == kind)
    }

    /// Takes the answer to a batch. Returns whether it was one of this backlog's.
    pub fn record(&mut self, batch: &Batch, outcomes: &[Outcome], now: Timestamp) -> bool {
        let Some(key) = self.writing.remove(&batch.lane) else { return false };
        let (first, longest) = match outcomes {
            [Outcome::Done] => {
                self.failures.remove(&key);
                self.extend([key]);
                return true;
            }
            [Outcome::Stale] => (Period::millis(10), Period::seconds(1)),
            _ => (Period::millis(500), Period::seconds(30)),
        };
        let (failures, until) = self.failures.entry(key.clone()).or_default();
        *failures = failures.saturating_add(1);
        *until = first.backed_off(*failures, longest).after(now);
        let until = *until;
        self.schedule(&key, Some(until));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::action::{ActionKind, Write};

    use decant_fixtures::{NOW, meta};

    fn work(queue: &mut WorkQueue, now: Timestamp) -> Pass {
        let mut pass = Pass::default();
        queue.work(&mut pass, now, |key| Next {
            action: Some(Action::on(ActionKind::Deleted, key.kind, &meta(&key.name, ""), Write::Delete)),
            again_at: None,
            events: vec![Event::normal(key.clone(), "Seen", "")],
        });
        pass
    }

    #[test]
    fn writes_are_bounded_and_a_refused_one_waits_behind_the_others_and_is_told_once() {
        let mut queue = WorkQueue::default();
        queue.extend((0..=MOST_WRITES).map(|number| Key::new(Kind::Pod, &meta(&number.to_string(), ""))));
        let first = work(&mut queue, NOW);
        assert_eq!((first.batches.len(), first.events.len()), (MOST_WRITES, MOST_WRITES));

        for batch in &first.batches[..2] {
            assert!(queue.record(batch, &[Outcome::Failed("forbidden".to_owned())], NOW));
        }
        queue.extend([first.batches[0].actions[0].key.clone()]);
        let second = work(&mut queue, NOW);
        assert_eq!((second.batches.len(), &*second.batches[0].lane), (1, "pods/shop/16"));
        let third = work(&mut queue, second.wake_at.unwrap());
        assert_eq!((&third.batches[0].lane, third.events.len()), (&first.batches[0].lane, 0));
    }
}
