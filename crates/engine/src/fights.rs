//! Notices a write that something keeps undoing, and has Decant back off from it.

use std::sync::Arc;

use decant_model::Name;
use decant_model::objects::Key;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Code, Finding, Severity};
use foldhash::HashMap;
use serde_json::Value;

use crate::action::{Action, ActionKind, Write};

/// A person may undo a write once or twice. From this many on, a controller is at work.
const FIGHT_FROM: u32 = 4;
const FIRST_PAUSE: Period = Period::seconds(5);
const LONGEST_PAUSE: Period = Period::seconds(300);
/// A write that has stood for this long, beyond any pause, was not fought.
const PEACE: Period = Period::seconds(60);

#[derive(Clone, Debug)]
pub struct Fight {
    pub action: Arc<Action>,
    /// The other field manager that last wrote to the object. The engine leaves it to its caller to look that up.
    pub rival: Option<Name>,
}

impl Fight {
    pub fn finding(&self) -> Finding {
        finding(&self.action, self.rival.as_ref())
    }
}

pub(crate) fn finding(action: &Action, rival: Option<&Name>) -> Finding {
    let culprit = rival.map_or("something".to_owned(), |name| format!("field manager {name}"));
    let message = format!("{culprit} keeps undoing {}, so Decant backs off", action.kind.noun());
    Finding::about(Code::WriteUndone, Severity::Warning, action.object.clone(), message)
}

#[derive(Debug, Default)]
pub(crate) struct Fights {
    repeats: HashMap<Key, Vec<Repeats>>,
    news: Vec<Fight>,
}

/// A run of like writes to one object.
#[derive(Debug)]
struct Repeats {
    last: Arc<Action>,
    at: Timestamp,
    count: u32,
}

impl Repeats {
    fn paused_until(&self) -> Timestamp {
        match self.count.checked_sub(FIGHT_FROM) {
            Some(beyond) => FIRST_PAUSE.backed_off(beyond + 1, LONGEST_PAUSE).after(self.at),
            None => self.at,
        }
    }
}

impl Fights {
    /// Takes a write that has been made.
    pub fn note(&mut self, action: &Arc<Action>, now: Timestamp) {
        if let Some(runs) = self.repeats.get_mut(&action.key) {
            runs.retain(|run| !takes_back(action.kind, run.last.kind));
        }
        if !is_repeat(action, action) {
            return;
        }
        let runs = self.repeats.entry(action.key.clone()).or_default();
        let earlier = runs.extract_if(.., |run| run.last.kind == action.kind).next();
        let count =
            earlier.filter(|run| is_repeat(&run.last, action)).map_or(1, |run| run.count.saturating_add(1));
        runs.push(Repeats { last: Arc::clone(action), at: now, count });
        if count == FIGHT_FROM {
            self.news.push(Fight { action: Arc::clone(action), rival: None });
        }
    }

    /// When this write may be made again, if that is later.
    pub fn paused_until(&self, action: &Action, now: Timestamp) -> Option<Timestamp> {
        let run = self.repeats.get(&action.key)?.iter().find(|run| is_repeat(&run.last, action))?;
        Some(run.paused_until()).filter(|time| *time > now)
    }

    pub fn forget_old(&mut self, now: Timestamp) {
        self.repeats.retain(|_, runs| {
            runs.retain(|run| PEACE.after(run.paused_until()) > now);
            !runs.is_empty()
        });
    }

    pub fn take_news(&mut self) -> Vec<Fight> {
        std::mem::take(&mut self.news)
    }
}

/// A deletion does not take back a creation, so that making the same object over and over is still slowed.
fn takes_back(later: ActionKind, earlier: ActionKind) -> bool {
    use ActionKind::*;
    matches!(later, Restored | HandedBack | ScaledBack)
        || matches!((later, earlier), (Created, Deleted) | (Queued, Unmarked) | (Unmarked, Queued))
}

/// Whether the later write is needed only if the earlier has been undone.
fn is_repeat(earlier: &Action, later: &Action) -> bool {
    use ActionKind::*;
    earlier.kind == later.kind
        && match later.kind {
            Cordoned | Queued | Excluded | HandedOver | ScaledUp | Deleted => true,
            Created | Marked | Unmarked | Noted | NodeDeclared | Declared | GaveUp | Recorded => {
                earlier.uid == later.uid && content(earlier) == content(later)
            }
            // These end a run.
            Restored | HandedBack | ScaledBack => false,
            // These are expected to recur, and have limits of their own.
            Undeclared | Withdrawn | Rejoined | Evicted | Counted | Tightened => false,
            HooksNoted | HooksSucceeded | Released | RebootOrdered => false,
            ClearedToDrain | ClearedToGoDown | Confirmed | ConfirmedMarks => false,
        }
}

/// The write, without the version that it holds for.
fn content(action: &Action) -> Write {
    let mut write = action.write.clone();
    if let Write::Patch(patch) | Write::Status(patch) = &mut write
        && let Some(version) = patch.pointer_mut("/metadata/resourceVersion")
    {
        *version = Value::Null;
    }
    write
}

#[cfg(test)]
mod tests {
    use decant_fixtures::*;

    use super::*;
    use crate::action::Patch;

    fn write(kind: ActionKind, version: u64, value: u64) -> Arc<Action> {
        let mut node = node("a");
        node.meta.version.0 = version.to_string().into();
        Arc::new(Action::on_node(kind, &node, Patch::default().annotate("key", value)))
    }

    /// How many of these are made, if each is tried a second after the last, and how many fights are told of.
    fn play(writes: impl Iterator<Item = Arc<Action>>) -> (usize, usize) {
        let (mut fights, mut made) = (Fights::default(), 0);
        for (second, action) in (0..).zip(writes) {
            let now = Period::seconds(second).after(NOW);
            fights.forget_old(now);
            if fights.paused_until(&action, now).is_none() {
                fights.note(&action, now);
                made += 1;
            }
        }
        (made, fights.take_news().len())
    }

    #[test]
    fn only_a_write_that_something_else_undoes_is_slowed_and_it_is_told_once() {
        let hour = || 0..3600;
        assert_eq!(play(hour().map(|second| write(ActionKind::Queued, second, second))), (20, 1));
        assert_eq!(play(hour().map(|second| write(ActionKind::Noted, second, 0))), (20, 1));
        assert_eq!(play(hour().map(|second| write(ActionKind::Noted, second, second % 2))), (3600, 0));
        assert_eq!(play(hour().map(|second| write(ActionKind::Created, second, 0))), (20, 1));
        for (done, undone, differs) in [
            (ActionKind::Cordoned, ActionKind::Restored, false),
            (ActionKind::Queued, ActionKind::Unmarked, false),
            (ActionKind::Created, ActionKind::Deleted, true),
        ] {
            let in_turn = hour().zip([done, undone].into_iter().cycle());
            let writes = in_turn.map(|(second, kind)| write(kind, second, if differs { second } else { 0 }));
            assert_eq!(play(writes), (3600, 0), "{done:?}");
        }
    }
}
