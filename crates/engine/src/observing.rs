//! `operator --observe`: what would have been written is told instead.

use decant_model::Name;
use decant_model::objects::{Key, Kind};
use decant_model::time::{Period, Timestamp};
use foldhash::HashMap;

use crate::action::{Action, ActionKind};
use crate::event::{Event, Reason};

/// An Event lasts this long by default, so one that is still true is then told again.
const RETELL_AFTER: Period = Period::seconds(3_600);

#[derive(Debug, Default)]
pub(crate) struct Observing {
    told: HashMap<(Key, Name, ActionKind), Timestamp>,
}

/// An EvictionAutoScaler is where a budget's status is told.
pub(crate) fn only_reports(action: &Action) -> bool {
    action.key.kind == Kind::Scaler
        || action.kind.is_only_a_read()
        || matches!(action.kind, ActionKind::Recorded | ActionKind::Counted | ActionKind::Tightened)
}

impl Observing {
    /// The Event that stands in for the write, unless that has been told.
    pub fn tell(&mut self, action: &Action, now: Timestamp) -> Option<Event> {
        self.told.retain(|_, at| RETELL_AFTER.after(*at) > now);
        let id = (action.key.clone(), action.uid.clone(), action.kind);
        if self.told.contains_key(&id) {
            return None;
        }
        self.told.insert(id, now);
        // What is yet to be created can carry no Event.
        let of_its_own = action.events.first().map(|event| &event.subject);
        let subject = action.workload.as_ref().or(of_its_own).unwrap_or(&action.key).clone();
        let message = format!(
            "{}: Decant only observes, and would go ahead with {}",
            action.object,
            action.kind.noun()
        );
        Some(Event::normal(subject, Reason::Observed, message))
    }
}
