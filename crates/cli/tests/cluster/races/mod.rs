//! The promises, when something happens at the worst moment.

mod concurrent;
mod failed_requests;
mod helpers;
mod stale_views;
mod unreadable_marks;
mod waits;
