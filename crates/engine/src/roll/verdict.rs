//! How a step of a node's turn stands.

use decant_model::Name;
use decant_model::objects::ObjectRef;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::remedy::Remedy;

use crate::moves::MoveProgress;

pub(super) enum Verdict {
    Passed,
    Pending(Vec<MoveProgress>),
    Failed(Vec<Finding>),
}

pub(super) fn blocker(node: &Name, code: Code, message: impl Into<String>) -> Finding {
    let remedy = Remedy::drain_again(node).note("mend the cause first");
    Finding::new(code, Severity::Blocking, ObjectRef::node(node), message, remedy)
}
