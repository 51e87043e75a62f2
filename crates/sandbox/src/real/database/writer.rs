//! Writes steadily while something is done to the database, and counts what that cost.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::Database;
use crate::wait_for;

const WRITE_PAUSE: Duration = Duration::from_millis(50);
const WATCH_PAUSE: Duration = Duration::from_millis(200);
/// A longer time from one acknowledgement to the next counts as time without a writable leader.
const LONGEST_USUAL_GAP: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub struct Writes {
    /// How often another member came to lead.
    pub elections: usize,
    pub acknowledged: usize,
    pub failed: usize,
    /// Those that were acknowledged, and are not there at the end.
    pub lost: usize,
    pub without_leader: Duration,
}

impl Database<'_> {
    /// Counts from the start of `work` until the database is healthy again.
    pub fn write_during(&mut self, work: impl FnOnce()) -> Writes {
        let is_over = AtomicBool::new(false);
        let (attempts, elections) = thread::scope(|scope| {
            let writer = scope.spawn(|| self.write_until(&is_over));
            let watcher = scope.spawn(|| self.follow_leader_until(&is_over));
            let worked = catch_unwind(AssertUnwindSafe(|| {
                work();
                self.await_health();
            }));
            is_over.store(true, Ordering::Relaxed);
            worked.unwrap_or_else(|panic| resume_unwind(panic));
            (writer.join().expect("the writer ends"), watcher.join().expect("the watcher ends"))
        });
        self.writes_so_far += attempts.len();

        let listing = wait_for("the keys", || self.keys());
        let stored: HashSet<&str> = listing.split(|it: char| !it.is_ascii_digit()).collect();
        let acknowledged: Vec<_> = attempts.iter().filter_map(|(key, time)| Some((key, (*time)?))).collect();
        let gaps = acknowledged.windows(2).map(|pair| pair[1].1 - pair[0].1);
        Writes {
            elections,
            acknowledged: acknowledged.len(),
            failed: attempts.len() - acknowledged.len(),
            lost: acknowledged.iter().filter(|(key, _)| !stored.contains(key.as_str())).count(),
            without_leader: gaps.filter(|gap| *gap > LONGEST_USUAL_GAP).sum(),
        }
    }

    /// Each key, with when it was acknowledged. None is tried twice.
    fn write_until(&self, is_over: &AtomicBool) -> Vec<(String, Option<Instant>)> {
        let mut attempts = Vec::new();
        while !is_over.load(Ordering::Relaxed) {
            let key = format!("{:08}", self.writes_so_far + attempts.len() + 1);
            let acknowledged_at = self.write(&key).then(Instant::now);
            attempts.push((key, acknowledged_at));
            thread::sleep(WRITE_PAUSE);
        }
        attempts
    }

    /// Keeps the leader's label up to date, and returns how often the leader has changed.
    fn follow_leader_until(&self, is_over: &AtomicBool) -> usize {
        let mut leaders = Vec::new();
        while !is_over.load(Ordering::Relaxed) {
            if let Some(leader) = self.leader() {
                self.label(&leader);
                leaders.push(leader);
            }
            thread::sleep(WATCH_PAUSE);
        }
        leaders.windows(2).filter(|pair| pair[0] != pair[1]).count()
    }
}
