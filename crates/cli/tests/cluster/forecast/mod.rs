//! Forecasts of small clusters, beside the upgrades that then happen on the real control plane.

mod command;
mod differential;
mod draw;
mod upgrade;
