//! Text for people. Whatever came from a cluster passes through `printable` on its way here.

pub mod budgets;
mod causes;
mod digest;
pub mod explain;
pub mod forecast;
pub mod idle;
pub mod kubectl;
mod layout;
pub mod lint;
mod live;
mod markdown;
mod page;
pub mod plan;
pub mod progress;
pub mod rebalance;
mod refusal;
pub mod rehearsal;
pub mod roll;
pub mod roll_report;
pub mod sarif;
pub mod status;
mod summary;
pub mod volumes;
mod waits;

use std::collections::BTreeSet;

use anstyle::{AnsiColor, Style};
use decant_model::Name;
use decant_model::text::join;
use decant_model::time::Period;
use decant_rules::finding::{Finding, Severity, ranked};

pub use self::layout::paragraph;
use self::layout::{fill, pasteable, table};

pub const API_VERSION: &str = "decant.dev/v1alpha1";

pub const BAD: Style = AnsiColor::Red.on_default().bold();
const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
const GOOD: Style = AnsiColor::Green.on_default().bold();
const QUIET: Style = Style::new().dimmed();

fn paint(style: Style, text: impl std::fmt::Display) -> String {
    format!("{style}{text}{style:#}")
}

/// As in the JSON report.
fn word(value: impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

/// A finding, with a line on whom it affects, and a remedy that still runs when pasted.
fn finding(finding: &Finding, affected: Option<String>) -> String {
    let style = match finding.severity {
        Severity::Blocking => BAD,
        Severity::Waiting | Severity::Warning => CAUTION,
        Severity::Info => QUIET,
    };
    let mut text = paragraph(
        &format!("{} {}  ", paint(style, format!("{:8}", finding.severity)), finding.code),
        &finding.object.to_string(),
    );
    text += &paragraph("    ", &finding.message);
    if let Some(affected) = affected {
        text += &paragraph("    ", &affected);
    }
    text + &remedy(finding)
}

fn remedy(finding: &Finding) -> String {
    let mut text = String::new();
    let (command, comment) = &finding.remedy.parts();
    if !comment.is_empty() {
        // Every line is a comment, or a shell would run the second.
        text += &fill("    # ", "    # ", comment);
    }
    if !command.is_empty() {
        text += &pasteable(command);
    }
    text
}

/// Each after an empty line.
pub fn findings<'a>(all: impl IntoIterator<Item = &'a Finding>) -> String {
    ranked(all).iter().map(|it| format!("\n{}", finding(it, None))).collect()
}

/// All of them if `wide`, and otherwise the first and how many more.
fn some_of(items: impl IntoIterator<Item = impl ToString>, wide: bool) -> String {
    match &items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>()[..] {
        [first, rest @ ..] if !wide && !rest.is_empty() => format!("{first} +{}", rest.len()),
        all => all.join(", "),
    }
}

/// "a, b and 3 more".
fn first_of(items: &[impl std::fmt::Display], most: usize) -> String {
    let named = join(items.iter().take(most), ", ");
    match items.len().saturating_sub(most) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// To the second below ten minutes, and to the minute from there.
fn rough_time(seconds: u64) -> Period {
    Period::seconds(if seconds < 600 { seconds } else { seconds - seconds % 60 })
}

fn found_none(what: &str, namespace: Option<&Name>, unread: &BTreeSet<String>) -> String {
    if !unread.is_empty() {
        let headline = paragraph(
            &format!("{} ", paint(CAUTION, "Unknown:")),
            &format!("saw no {what}, but not everything could be read."),
        );
        return headline + &unchecked(unread);
    }
    let place = namespace.map(|name| format!(" in namespace {name}; -A looks at all namespaces"));
    paragraph("", &format!("Found no {what}{}.", place.unwrap_or_default()))
}

fn unchecked(kinds: &BTreeSet<String>) -> String {
    match kinds.is_empty() {
        true => String::new(),
        false => {
            format!("\n{}", paragraph("Not checked, since they could not be read: ", &join(kinds, ", ")))
        }
    }
}
