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
    let text = printable(text);
    let words: Vec<&str> = text.split_whitespace().collect();
    let (mut rest, mut parts) = (&words[..], Vec::new());
    while let Some(first) = rest.first() {
        // A command between backticks stays in one piece.
        let closing =
            rest.iter().position(|word| stem(word).ends_with('`')).filter(|_| first.starts_with('`'));
        let (part, after) = rest.split_at(closing.unwrap_or(0) + 1);
        parts.push(as_text(&part.join(" ")));
        rest = after;
    }
    parts.join(" ")
}

fn stem(word: &str) -> &str {
    word.trim_end_matches([',', '.', ':', ';'])
}

fn as_text(word: &str) -> String {
    let stem = stem(word);
    let is_plain = stem.chars().all(|c| c.is_alphanumeric() || "-/.,()'\"%=+".contains(c));
    let is_a_link_or_a_flag = stem.to_lowercase().contains("www.") || stem.starts_with("--");
    if is_plain && !is_a_link_or_a_flag {
        return word.to_owned();
    }
    let quoted = stem.strip_prefix('`').and_then(|it| it.strip_suffix('`')).filter(|it| !it.is_empty());
    code(quoted.unwrap_or(stem)) + &word[stem.len()..]
}

pub(super) fn code(text: &str) -> String {
    let text = printable(text);
    match text.split(|c| c != '`').map(str::len).max() {
        _ if text.is_empty() => String::new(),
        None | Some(0) => format!("`{text}`"),
        Some(longest_run) => format!("{0} {text} {0}", "`".repeat(longest_run + 1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_command_is_one_code_span_and_no_backtick_lets_markup_out() {
        for (text, expected) in [
            ("it runs `sh -c 'a | b'`, twice", "it runs `sh -c 'a | b'`, twice"),
            ("`a`@team`", "`` a`@team ``"),
            ("`open @team", "`` `open `` `@team`"),
            ("` @team", "`` ` `` `@team`"),
        ] {
            assert_eq!(prose(text), expected);
        }
    }
}
