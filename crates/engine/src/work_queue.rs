//! The objects that a controller must reconcile again, so that its work follows what changed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use decant_model::objects::Key;
use decant_model::time::{Period, Timestamp};

use crate::action::Action;
use crate::batch::Lane;
use crate::event::Event;
use crate::outbox::Outbox;

/// Enough to keep an API server busy, and few enough to leave it to the moves.
const MOST_WRITES: usize = 16;
const LONGEST_BACKOFF: Period = Period::seconds(30);

/// What reconciling one object led to.
#[derive(Debug, Default)]
pub(crate) struct Reconciled {
    pub action: Option<Action>,
    pub again_at: Option<Timestamp>,
    /// All that is so now. Each is told once, for as long as it stays so.
    pub events: Vec<Event>,
}

impl From<Option<Action>> for Reconciled {
    fn from(action: Option<Action>) -> Self {
        Self { action, ..Self::default() }
    }
}

impl Reconciled {
    pub fn at(time: Timestamp) -> Self {
        Self { again_at: Some(time), ..Self::default() }
    }
}

#[derive(Debug, Default)]
pub(crate) struct WorkQueue {
    /// First come, first served, so that one busy object starves no other.
    queue: VecDeque<Key>,
    queued: HashSet<Key>,
    /// At most one time for each key, in two orders.
    by_time: BTreeSet<(Timestamp, Key)>,
    times: HashMap<Key, Timestamp>,
    /// Keys that come back when a lane opens.
    writing: BTreeMap<Key, Lane>,
    told: HashMap<Key, Vec<Event>>,
}

impl Extend<Key> for WorkQueue {
    fn extend<I: IntoIterator<Item = Key>>(&mut self, keys: I) {
        for key in keys {
            if self.queued.insert(key.clone()) {
                self.queue.push_back(key);
            }
        }
    }
}

impl WorkQueue {
    /// Reconciles the objects that are due, as far as there is room for their writes.
    pub fn work(
        &mut self,
        outbox: &mut Outbox,
        now: Timestamp,
        mut reconcile: impl FnMut(&Key) -> Reconciled,
    ) {
        self.requeue_due(outbox, now);
        while self.writing.len() < MOST_WRITES
            && let Some(key) = self.queue.pop_front()
        {
            self.queued.remove(&key);
            if self.writing.contains_key(&key) {
                continue;
            }
            let Reconciled { action, again_at, events } = reconcile(&key);
            self.tell_news(outbox, &key, events);
            self.schedule(&key, again_at);
            if let Some(action) = action {
                self.write(outbox, key, action, now);
            }
        }
        if let Some((time, _)) = self.by_time.first() {
            outbox.wake_by(*time);
        }
    }

    fn requeue_due(&mut self, outbox: &Outbox, now: Timestamp) {
        let answered = self.writing.extract_if(.., |_, lane| !outbox.writes.is_busy(lane));
        let answered: Vec<Key> = answered.map(|(key, _)| key).collect();
        self.extend(answered);
        while let Some((_, key)) = self.by_time.first().filter(|(time, _)| *time <= now).cloned() {
            self.schedule(&key, None);
            self.extend([key]);
        }
    }

    fn tell_news(&mut self, outbox: &mut Outbox, key: &Key, events: Vec<Event>) {
        let told = self.told.remove(key).unwrap_or_default();
        outbox.tell(events.iter().filter(|event| !told.contains(event)).cloned());
        if !events.is_empty() {
            self.told.insert(key.clone(), events);
        }
    }

    fn write(&mut self, outbox: &mut Outbox, key: Key, action: Action, now: Timestamp) {
        let retry_at = outbox.writes.failure_of(&action).map(|failure| failure.retry_at(LONGEST_BACKOFF));
        if retry_at.is_some_and(|time| time > now) {
            self.schedule(&key, retry_at);
            return;
        }
        let lane = Lane::Object(action.key.clone());
        self.writing.insert(key, lane.clone());
        outbox.send(lane, vec![action]);
    }

    fn schedule(&mut self, key: &Key, time: Option<Timestamp>) {
        if let Some(earlier) = self.times.remove(key) {
            self.by_time.remove(&(earlier, key.clone()));
        }
        if let Some(time) = time {
            self.by_time.insert((time, key.clone()));
            self.times.insert(key.clone(), time);
        }
    }
}

#[cfg(test)]
mod tests {
    use decant_fixtures::*;
    use decant_model::objects::Kind;
    use decant_rules::view::ClusterView;

    use super::*;
    use crate::action::{ActionKind, Write};
    use crate::batch::Batch;
    use crate::event::Reason;
    use crate::outcome::Refusal;

    fn work(
        queue: &mut WorkQueue,
        outbox: &mut Outbox,
        now: Timestamp,
    ) -> (Vec<Batch>, Vec<Event>, Option<Timestamp>) {
        outbox.begin_step(&ClusterView::new(&cluster(&[]), now));
        queue.work(outbox, now, |key| Reconciled {
            action: Some(Action::on(ActionKind::Deleted, key.kind, &meta(&key.name, ""), Write::Delete)),
            again_at: None,
            events: vec![Event::normal(key.clone(), Reason::NoPods, "")],
        });
        outbox.end_step()
    }

    #[test]
    fn writes_are_bounded_and_a_refused_one_waits_behind_the_others_and_is_told_once() {
        let mut queue = WorkQueue::default();
        let mut outbox = Outbox::default();
        queue.extend((0..=MOST_WRITES).map(|number| Key::new(Kind::Pod, &meta(&number.to_string(), ""))));
        let (first, events, _) = work(&mut queue, &mut outbox, NOW);
        assert_eq!((first.len(), events.len()), (MOST_WRITES, MOST_WRITES));

        for batch in &first[..2] {
            outbox.writes.record(batch, &[Refusal::Denied("forbidden".to_owned()).into()], NOW);
        }
        let (second, _, wake_at) = work(&mut queue, &mut outbox, NOW);
        assert_eq!((second.len(), second[0].actions[0].key.name.as_str()), (1, "16"));
        let (third, events, _) = work(&mut queue, &mut outbox, wake_at.unwrap());
        assert_eq!((&third[0].lane, events.len()), (&first[0].lane, 0));
    }
}
