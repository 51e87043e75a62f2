//! Set scenarios, each played under many seeds, which vary only its timing.

mod going_down;
mod leaders_and_hooks;
mod pacing;
mod races;
mod rolls;
mod support;
mod webhooks;
mod withdrawal;
