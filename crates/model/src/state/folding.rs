//! What a folded cluster cannot tell.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Marks a copy of a cluster in which one pod represents its many twins, so that counting them is quick.
///
/// Such a copy cannot say which of the twins would be deleted. Whoever would need to know that spoils it, and
/// what was worked out on it must then be worked out again on the cluster itself.
#[derive(Clone, Debug)]
pub struct Folding {
    /// Among the twins.
    lowest_priority: i32,
    /// Shared with the copies of the copy.
    is_spoiled: Arc<AtomicBool>,
}

impl Folding {
    pub fn new(lowest_priority: i32) -> Self {
        Self { lowest_priority, is_spoiled: Arc::default() }
    }

    pub fn spoil(&self) {
        self.is_spoiled.store(true, Ordering::Relaxed);
    }

    /// A pod of this priority is looking for victims.
    pub fn note_preemption(&self, priority: i32) {
        if priority > self.lowest_priority {
            self.spoil();
        }
    }

    pub fn is_spoiled(&self) -> bool {
        self.is_spoiled.load(Ordering::Relaxed)
    }
}
