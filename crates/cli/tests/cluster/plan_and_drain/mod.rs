//! What `plan` says, beside what a real drain then does.

mod cases;
mod differential;
mod draw;
mod real_drain;
mod round;
mod tally;
mod trial;
mod workload;
