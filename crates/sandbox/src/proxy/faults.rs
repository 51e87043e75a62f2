//! The faults that a test has asked the proxy for.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http::{Method, StatusCode, Uri};
use tokio::sync::watch;
use tokio::time::Instant;

use super::requests::Requests;

#[derive(Clone)]
pub(super) enum Effect {
    Refuse(StatusCode),
    /// A 429 with this many seconds in `Retry-After`.
    Throttle(u64),
    LoseAnswer,
    Hold(Barrier),
}

struct Rule {
    requests: Requests,
    effect: Effect,
    most_hits: usize,
    hits: Arc<AtomicUsize>,
}

#[derive(Default)]
pub(super) struct Faults {
    rules: Vec<Rule>,
    pub watch_delay: Duration,
    /// It holds up the watches whose path ends in this text.
    pub watch_stall: Option<(String, Barrier)>,
    /// The watches that were opened before this time say nothing more.
    pub watches_severed: Option<Instant>,
}

impl Faults {
    pub fn add(&mut self, requests: Requests, effect: Effect, most_hits: usize) -> Fault {
        let hits = Arc::<AtomicUsize>::default();
        self.rules.push(Rule { requests, effect, most_hits, hits: Arc::clone(&hits) });
        Fault { hits }
    }

    /// Counts the request against the oldest rule that still applies to it, and returns that rule's effect.
    pub fn hit(&mut self, method: &Method, uri: &Uri) -> Option<Effect> {
        self.rules.retain(Rule::is_in_force);
        let rule = self.rules.iter().find(|rule| rule.requests.include(method, uri))?;
        rule.hits.fetch_add(1, Ordering::Relaxed);
        Some(rule.effect.clone())
    }
}

impl Rule {
    fn is_in_force(&self) -> bool {
        match &self.effect {
            Effect::Hold(barrier) => !barrier.is_open(),
            Effect::Refuse(_) | Effect::Throttle(_) | Effect::LoseAnswer => {
                self.hits.load(Ordering::Relaxed) < self.most_hits
            }
        }
    }
}

/// Lets a test check that the fault it asked for did happen.
pub struct Fault {
    hits: Arc<AtomicUsize>,
}

impl Fault {
    /// How many requests have met it.
    pub fn hits(&self) -> usize {
        self.hits.load(Ordering::Relaxed)
    }
}

/// Keeps requests from the API server until it is released or dropped.
#[must_use = "dropping it releases the requests"]
pub struct Hold {
    pub(super) fault: Fault,
    pub(super) _latch: Latch,
}

impl Hold {
    /// How many requests have been held.
    pub fn hits(&self) -> usize {
        self.fault.hits()
    }

    pub fn release(self) {}
}

/// Keeps the events of watches from their clients until it is released or dropped.
#[must_use = "dropping it ends the stall"]
pub struct Stall {
    pub(super) _latch: Latch,
}

impl Stall {
    pub fn release(self) {}
}

/// Nothing is ever sent on it: dropping it is what opens its barrier.
pub(super) type Latch = watch::Sender<()>;

#[derive(Clone)]
pub(super) struct Barrier(watch::Receiver<()>);

impl Barrier {
    pub fn closed() -> (Self, Latch) {
        let (latch, receiver) = watch::channel(());
        (Self(receiver), latch)
    }

    fn is_open(&self) -> bool {
        self.0.has_changed().is_err()
    }

    pub async fn opened(mut self) {
        let _ = self.0.changed().await;
    }
}
