//! Fits paragraphs, commands and tables to the terminal.

use decant_model::text::printable;
use terminal_size::{Width, terminal_size_of};
use textwrap::core::display_width;

/// In a pipe or a file. Longer lines of prose are hard to read on any terminal.
const USUAL_WIDTH: usize = 100;
const LEAST_WIDTH: usize = 40;

/// It is asked for each time, so that a drain's live block follows a window that is resized.
fn width() -> usize {
    if cfg!(test) {
        return USUAL_WIDTH;
    }
    let given = std::env::var("COLUMNS").ok().and_then(|text| text.parse::<u16>().ok());
    let measured = terminal_size_of(std::io::stdout()).map(|(Width(columns), _)| columns);
    measured.or(given).map_or(USUAL_WIDTH, usize::from).max(LEAST_WIDTH)
}

fn prose_width() -> usize {
    width().min(USUAL_WIDTH)
}

/// Lines of at most [`prose_width`] columns, the first after `first` and the others indented to match.
pub fn paragraph(first: &str, text: &str) -> String {
    let indent = display_width(first);
    // Beside a long lead, a narrow terminal would leave the text no room.
    fill(first, &" ".repeat(if indent > prose_width() / 2 { 4 } else { indent }), text)
}

pub(super) fn fill(first: &str, others: &str, text: &str) -> String {
    let options = textwrap::Options::new(prose_width()).initial_indent(first).subsequent_indent(others);
    textwrap::fill(&printable(text), options.word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
}

/// Broken only between words, since a break inside quotes would change the word.
pub(super) fn pasteable(command: &str) -> String {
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
            Some(line) if display_width(line) + display_width(word) < prose_width() - 2 => {
                *line += &format!(" {word}")
            }
            Some(_) => lines.push(format!("      {word}")),
        }
    }
    lines.join(" \\\n") + "\n"
}

/// Borderless columns, as kubectl prints them. Unless `wide`, the widest are cut until the lines fit.
pub(super) fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>, wide: bool) -> String {
    const GAP: usize = 2;
    /// The first column says what the row is about, so it may be this much wider than any that is cut.
    const NAME_BONUS: usize = 16;
    let header = header.iter().map(|title| (*title).to_owned()).collect();
    let rows: Vec<Vec<String>> = std::iter::once(header)
        .chain(rows)
        .map(|row: Vec<String>| row.iter().map(|it| printable(it)).collect())
        .collect();
    let width_of = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| display_width(cell)).max().unwrap_or(0)
    };
    let mut widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width_of).collect();
    let room = width() + GAP;
    while !wide && widths.iter().map(|width| width + GAP).sum::<usize>() > room {
        let excess = |(column, width): &(usize, &mut usize)| {
            if *column == 0 { width.saturating_sub(NAME_BONUS) } else { **width }
        };
        if let Some((_, widest)) = widths.iter_mut().enumerate().max_by_key(excess) {
            *widest -= 1;
        }
    }
    let line = |row: &Vec<String>| {
        let cell = |(column, (text, &width)): (usize, (&String, &usize))| {
            let text = shorten(text, width, column == 0 && !text.contains('.'));
            format!("{text}{}", " ".repeat((width + GAP).saturating_sub(display_width(&text))))
        };
        row.iter().zip(&widths).enumerate().map(cell).collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Generated names differ at their ends. A host's name, a code and a sentence say most at their beginning.
fn shorten(text: &str, width: usize, keeps_end: bool) -> String {
    if display_width(text) <= width {
        return text.to_owned();
    }
    let chars: Vec<char> = text.chars().collect();
    let cut = |keep: usize| -> String {
        let end = if keeps_end { keep / 2 } else { 0 };
        chars.iter().take(keep - end).chain(&['…']).chain(chars.iter().skip(chars.len() - end)).collect()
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
    fn what_tells_rows_apart_survives_a_cut() {
        let finding = format!("last-ready-pod shop/{}", "x".repeat(80));
        let host = format!("ip-10-0-113-207.{}", "internal.".repeat(9));
        let text = table(
            &["NAME", "FINDING"],
            [format!("{}-x7k2p", "web".repeat(30)), host].map(|name| vec![name, finding.clone()]),
            false,
        );
        for part in ["-x7k2p ", "ip-10-0-113-207.", " last-ready-pod shop/"] {
            assert!(text.contains(part), "{text}");
        }
    }

    #[test]
    fn a_table_fits_whatever_its_cells_hold() {
        let text = table(&["NAME", "NOTE"], [vec!["n".repeat(253), "界\u{1b}[2J".repeat(80)]], false);
        assert!(text.lines().all(|line| display_width(line) <= USUAL_WIDTH), "{text}");
        assert!(!text.contains('\u{1b}'));
    }
}
