//! What is dear to start, and so is shared by the tests that run at the same time.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// What tests leave behind keeps the controllers busy, and makes every list of the cluster longer.
const MOST_USERS: usize = 24;

thread_local! {
    /// By the address of its `Shared`. Each test has a thread of its own.
    static IN_USE: RefCell<HashMap<usize, Arc<dyn Any + Send + Sync>>> = RefCell::default();
}

/// It is stopped once every thread that has used it has ended, since even an idle control plane takes processor time.
pub struct Shared<T> {
    start: fn() -> Arc<T>,
    /// With the number of threads that have used it.
    newest: Mutex<(Weak<T>, usize)>,
}

impl<T: Any + Send + Sync> Shared<T> {
    pub const fn new(start: fn() -> Arc<T>) -> Self {
        Self { start, newest: Mutex::new((Weak::new(), 0)) }
    }

    /// A thread always gets the same one.
    pub fn get(&self) -> Arc<T> {
        let address = std::ptr::from_ref(self).addr();
        if let Some(own) = IN_USE.with_borrow(|in_use| in_use.get(&address)?.clone().downcast().ok()) {
            return own;
        }
        let mut newest = self.newest.lock().unwrap_or_else(PoisonError::into_inner);
        let (running, users) = &mut *newest;
        let value = running.upgrade().filter(|_| *users < MOST_USERS).unwrap_or_else(|| {
            *users = 0;
            (self.start)()
        });
        *running = Arc::downgrade(&value);
        *users += 1;
        IN_USE.with_borrow_mut(|in_use| in_use.insert(address, value.clone()));
        value
    }
}
