//! Text for people. Whatever came from a cluster passes through `printable` on its way here.

pub mod budgets;
pub mod forecast;
pub mod idle;
pub mod kubectl;
pub mod lint;
mod live;
pub mod plan;
pub mod progress;
pub mod rehearsal;
pub mod roll;
pub mod sarif;
pub mod status;
mod summary;
pub mod volumes;

use std::collections::BTreeSet;

use anstyle::{AnsiColor, Style};
use decant_model::Name;
use decant_model::text::{join, printable};
use decant_model::time::Period;
use decant_rules::finding::{Finding, Severity, ranked};
use textwrap::core::display_width;

pub const API_VERSION: &str = "decant.dev/v1alpha1";
const WIDTH: usize = 100;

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

/// Lines of at most [`WIDTH`] columns, the first after `first` and the others indented to match.
pub fn paragraph(first: &str, text: &str) -> String {
    fill(first, &" ".repeat(display_width(first)), text)
}

fn fill(first: &str, others: &str, text: &str) -> String {
    let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(others);
    textwrap::fill(&printable(text), options.word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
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

/// Broken only between words, since a break inside quotes would change the word.
fn pasteable(command: &str) -> String {
    let mut is_quoted = false;
    let mut is_escaped = false;
    let words = command.split(|character| {
        let is_gap = character == ' ' && !is_quoted;
        is_quoted ^= character == '\'' && !is_escaped;
        is_escaped = character == '\\' && !is_quoted && !is_escaped;
        is_gap
    });
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            None => lines.push(format!("    {word}")),
            Some(line) if display_width(line) + display_width(word) < WIDTH - 2 => {
                *line += &format!(" {word}")
            }
            Some(_) => lines.push(format!("      {word}")),
        }
    }
    lines.join(" \\\n") + "\n"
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

/// Borderless columns, as kubectl prints them. Unless `wide`, the widest are cut until the lines fit.
fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>, wide: bool) -> String {
    const GAP: usize = 2;
    let header = header.iter().map(|title| (*title).to_owned()).collect();
    let rows: Vec<Vec<String>> = std::iter::once(header)
        .chain(rows)
        .map(|row: Vec<String>| row.iter().map(|it| printable(it)).collect())
        .collect();
    let width_of = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| display_width(cell)).max().unwrap_or(0)
    };
    let mut widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width_of).collect();
    while !wide && widths.iter().map(|width| width + GAP).sum::<usize>() > WIDTH + GAP {
        widths.iter_mut().max().into_iter().for_each(|widest| *widest -= 1);
    }
    let line = |row: &Vec<String>| {
        let cell = |(text, &width): (&String, &usize)| {
            let text = shorten(text, width);
            format!("{text}{}", " ".repeat((width + GAP).saturating_sub(display_width(&text))))
        };
        row.iter().zip(&widths).map(cell).collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Cuts from the middle, since generated names differ at their ends.
fn shorten(text: &str, width: usize) -> String {
    if display_width(text) <= width {
        return text.to_owned();
    }
    let chars: Vec<char> = text.chars().collect();
    let cut = |keep: usize| -> String {
        chars
            .iter()
            .take(keep.div_ceil(2))
            .chain(&['…'])
            .chain(chars.iter().skip(chars.len() - keep / 2))
            .collect()
    };
    (0..width.min(chars.len())).rev().map(cut).find(|text| display_width(text) <= width).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_command_is_never_broken_inside_quotes() {
        let word = decant_model::text::shell_word(&"it's a  long word ".repeat(12)).into_owned();
        assert_eq!(
            pasteable(&format!("decant -l {word} --force")),
            format!("    decant -l \\\n      {word} \\\n      --force\n")
        );
    }

    #[test]
    fn a_table_fits_whatever_its_cells_hold() {
        let text = table(&["NAME", "NOTE"], [vec!["n".repeat(253), "界\u{1b}[2J".repeat(80)]], false);
        assert!(text.lines().all(|line| display_width(line) <= WIDTH), "{text}");
        assert!(!text.contains('\u{1b}'));
    }
}
