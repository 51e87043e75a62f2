//! Questions about a cluster that need no memory: what a budget allows, where a pod fits, how it should
//! leave its node, and what stands in the way.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod advice;
pub mod ahead;
pub mod allowance;
pub mod arrivals;
pub mod attachments;
pub mod baseline;
pub mod budget;
pub mod budget_report;
pub mod bystanders;
pub mod comeback;
pub mod consent;
pub mod deadline;
pub mod demand;
pub mod ending;
mod endpoints;
pub mod filters;
pub mod finding;
pub mod fit;
pub mod going_down;
pub mod held;
pub mod jobs;
pub mod lint;
pub mod losses;
pub mod mates;
pub mod method;
pub mod next_pod;
pub mod not_back;
pub mod outage;
pub mod pacing;
pub mod parking;
pub mod per_node;
pub mod pod_rules;
pub mod pod_security;
pub mod quota;
pub mod refusal;
pub mod remedy;
pub mod replacement;
pub mod roles;
pub mod room;
pub mod route;
pub mod scale;
pub mod scale_up;
pub mod settled;
pub mod spread;
pub mod stand_aside;
pub mod stranded;
pub mod unit;
pub mod view;
pub mod withdrawal;
pub mod workload_pods;
