//! Is a pod to leave its node, by which method, and how does its move stand?

pub mod deadline;
pub mod ending;
pub mod filters;
pub mod flight;
pub mod hooks;
pub mod method;
pub mod pod_rules;
pub mod replacement;
pub mod route;
pub mod scale;
pub mod together;
pub mod withdrawal;
