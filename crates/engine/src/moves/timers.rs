//! Since when something has been so. A timer runs for as long as each step's decision keeps it.

use decant_model::Name;
use decant_model::time::{Period, Timestamp};
use foldhash::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum TimerKind {
    /// The move has made no progress.
    Stalled,
    /// Its extra pods have served.
    Serving,
    /// Its replacement has found no node.
    Unplaced,
    /// It has been kept, by an obstacle that may yet clear.
    NoRoom,
    /// Nothing has stood in the way of its comeback, though something did.
    Unobstructed,
    /// Its replacement has been no threat to the room of another workload's last pod, though it was.
    Uncrowded,
    /// A quota has been full.
    QuotaFull,
    /// A surge has been on record, and the count not raised.
    Unraised,
    /// KEDA has yet to pass a lowered minimum on.
    AwaitingKeda,
    /// The pod has been withdrawn, without a break.
    Withdrawn,
    /// No EndpointSlice has listed it either.
    Unlisted,
    GivingUp,
    Terminating,
    /// The pod has looked stuck in terminating.
    Overdue,
    /// Another process's intent has been on the pod.
    ForeignIntent,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Timer {
    kind: TimerKind,
    since: Timestamp,
}

impl Timer {
    pub fn starting(kind: TimerKind, now: Timestamp) -> Self {
        Self { kind, since: now }
    }

    /// It has no start yet, and gets one in the first step that asks for it.
    pub fn armed(kind: TimerKind) -> Self {
        Self { kind, since: Timestamp::MAX }
    }

    pub fn kind(self) -> TimerKind {
        self.kind
    }

    pub fn since(self) -> Timestamp {
        self.since
    }

    /// When it has run for this long.
    pub fn reaches(self, period: Period) -> Timestamp {
        period.after(self.since)
    }
}

/// By the UID of the pod or the workload that is timed.
#[derive(Debug, Default)]
pub(super) struct Timers(HashMap<(TimerKind, Name), Timestamp>);

impl Timers {
    /// The timer that the last step kept.
    pub fn kept(&self, kind: TimerKind, uid: &Name, now: Timestamp) -> Option<Timer> {
        let since = *self.0.get(&(kind, uid.clone()))?;
        Some(Timer { kind, since: if since == Timestamp::MAX { now } else { since } })
    }

    pub fn keep(&mut self, uid: &Name, timer: Timer) {
        self.0.insert((timer.kind, uid.clone()), timer.since);
    }
}
