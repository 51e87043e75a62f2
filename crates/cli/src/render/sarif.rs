//! A lint as SARIF 2.1.0, which code hosts show beside a pull request.

use std::collections::BTreeSet;

use decant_model::text::printable;
use decant_rules::finding::{Code, Severity};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::lint::{Lint, Located};

const PATH_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn log(lint: &Lint) -> Value {
    let codes: BTreeSet<Code> = lint.findings.iter().map(|it| it.finding.code).collect();
    let rules: Vec<Value> = codes.into_iter().map(rule).collect();
    let driver = json!({"name": "decant", "version": env!("CARGO_PKG_VERSION"), "rules": rules});
    let results: Vec<Value> = lint.findings.iter().map(result).collect();
    json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    })
}

fn rule(code: Code) -> Value {
    let entry = code.entry();
    let first_sentence = entry.cause.split_inclusive(". ").next().unwrap_or_default().trim_end();
    json!({
        "id": entry.name,
        "shortDescription": {"text": first_sentence},
        "fullDescription": {"text": entry.cause},
        "help": {"text": entry.remedy},
    })
}

fn result(Located { origin, finding }: &Located) -> Value {
    let level = match finding.severity {
        Severity::Blocking => "error",
        Severity::Waiting | Severity::Warning => "warning",
        Severity::Info => "note",
    };
    let message = format!("{}: {}. Remedy: {}.", finding.object, finding.message, finding.remedy.parts().1);
    let place = json!({
        "artifactLocation": {"uri": utf8_percent_encode(&origin.file, PATH_ESCAPES).to_string()},
        "region": {"startLine": origin.line.max(1)},
    });
    json!({
        "ruleId": finding.code,
        "level": level,
        "message": {"text": as_text(&message)},
        "locations": [{"physicalLocation": place}],
    })
}

/// In a message, square brackets would make a link, and braces a placeholder.
fn as_text(message: &str) -> String {
    let escaped = printable(message).replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    escaped.replace('{', "{{").replace('}', "}}")
}
