//! Set scenarios, each played under many seeds, which vary only its timing.

mod going_down;
mod pacing;
mod races;
mod rolls;
mod support;
mod webhooks;
mod withdrawal;
