//! The built program against a real control plane. One binary, so that the tests share one sandbox.

mod cases_drain;
mod cases_explain;
mod connection;
mod differential_budgets;
mod differential_fit;
mod disruption;
mod dumps;
mod faults;
mod gate;
mod hazards;
mod idle;
mod kubectl_flags;
mod mirror;
mod nodes;
mod operator;
mod operator_runtime;
mod plan_and_drain;
mod pools;
mod promises;
mod protect;
mod races;
mod released;
mod scaling;
mod support;
mod uninstall;
mod volumes;
