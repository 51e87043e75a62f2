//! A lint's findings, each under its file and line.

use decant_cluster::dump::Origin;
use decant_model::text::{count, printable};
use decant_rules::finding::{Finding, Severity};
use serde::Serialize;

use super::{BAD, CAUTION, GOOD, finding, paint, paragraph};

pub const NO_WORKLOADS: &str = "the files hold no workloads, so there are no pods to judge";

#[derive(Serialize)]
pub struct Lint {
    pub workloads: usize,
    pub findings: Vec<Located>,
}

#[derive(Serialize)]
pub struct Located {
    #[serde(flatten)]
    pub origin: Origin,
    #[serde(flatten)]
    pub finding: Finding,
}

pub fn text(lint: &Lint) -> String {
    let at_least = |severity| lint.findings.iter().filter(|it| it.finding.severity >= severity).count();
    let workloads = count(lint.workloads, "workload");
    let (style, word, rest) = match (at_least(Severity::Blocking), at_least(Severity::Warning)) {
        _ if lint.workloads == 0 => (CAUTION, "Nothing to lint:", format!("{NO_WORKLOADS}.")),
        (0, 0) => (GOOD, "Clean:", format!("nothing in {workloads} would hinder a drain.")),
        (0, all) => (
            CAUTION,
            "Warnings:",
            format!("{} in {workloads}; none would block a drain.", count(all, "finding")),
        ),
        (blocking, _) => {
            (BAD, "Blocking:", format!("{} in {workloads} would block a drain.", count(blocking, "finding")))
        }
    };
    let mut text = paragraph(&format!("{} ", paint(style, word)), &rest);
    for Located { origin, finding: found } in &lint.findings {
        text += &format!("\n{}:{}\n{}", printable(&origin.file), origin.line, finding(found, None));
    }
    text
}
