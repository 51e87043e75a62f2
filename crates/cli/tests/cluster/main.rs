//! The built program against a real control plane. One binary, so that the tests share one sandbox.

mod budgets_drain;
mod cases_drain;
mod connection;
mod faults;
mod hazards;
mod kubectl_flags;
mod mirror;
mod nodes;
mod support;
