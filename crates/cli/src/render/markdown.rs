//! GitHub's Markdown.
//!
//! What could be taken for markup goes in a code span. A backslash would not do, since a mention, an issue
//! number or an address becomes a link in spite of it.

use decant_model::text::printable;
use itertools::Itertools;

pub(super) fn list(items: impl Iterator<Item = String>) -> String {
    items.map(|item| format!("- {item}")).join("\n")
}

pub(super) fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    // A pipe ends a cell even inside a code span.
    let line =
        |cells: Vec<String>| format!("| {} |", cells.iter().map(|cell| cell.replace('|', "\\|")).join(" | "));
    let titles = header.iter().map(|title| (*title).to_owned()).collect();
    let rule = vec!["---".to_owned(); header.len()];
    [titles, rule].into_iter().chain(rows).map(line).join("\n")
}

/// For the middle of a line, where a leading digit or dash begins no list.
pub(super) fn prose(text: &str) -> String {
    let safe_word = |word: &str| {
        let stem = word.trim_end_matches([',', '.', ':', ';']);
        let is_plain = stem.chars().all(|c| c.is_alphanumeric() || "-/.,()'\"%=+".contains(c));
        let is_a_link_or_a_flag = stem.to_lowercase().contains("www.") || stem.starts_with("--");
        if is_plain && !is_a_link_or_a_flag { word.to_owned() } else { code(stem) + &word[stem.len()..] }
    };
    printable(text).split_whitespace().map(safe_word).join(" ")
}

pub(super) fn code(text: &str) -> String {
    let text = printable(text);
    match text.split(|c| c != '`').map(str::len).max() {
        _ if text.is_empty() => String::new(),
        None | Some(0) => format!("`{text}`"),
        Some(longest_run) => format!("{0} {text} {0}", "`".repeat(longest_run + 1)),
    }
}
