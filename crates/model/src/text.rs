//! Helpers that keep text from a cluster harmless, and messages readable.

use std::borrow::Cow;
use std::fmt::Display;

use crate::Name;

/// The text on one line, without anything that could steer a terminal or reorder what it shows.
pub fn printable(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| if matches!(c, '\n' | '\t' | '\u{2028}' | '\u{2029}') { ' ' } else { c })
        .filter(|&c| !c.is_control() && !reorders(c))
        .collect()
}

/// The text as one word of a POSIX shell command.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./=:,".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''")).into()
    }
}

/// A valid name for an object that is made for another one, however long that one's name is.
pub fn generated_name(prefix: &str, name: &str) -> Name {
    const LONGEST: usize = 253;
    format!("{prefix}{name}").chars().take(LONGEST).collect::<String>().trim_end_matches(['-', '.']).into()
}

/// "1 pod", "2 pods".
pub fn count<N: Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    let plural = if number == N::from(1) { "" } else { "s" };
    format!("{number} {noun}{plural}")
}

pub fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// `namespace/name`, or the name alone.
pub fn path(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.to_owned() } else { format!("{namespace}/{name}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_dropped_and_lines_joined() {
        assert_eq!(printable("a\u{1b}[2Jb\r\nc\u{9b}\u{202e}é"), "a[2Jb cé");
    }

    #[test]
    fn only_words_that_a_shell_would_interpret_are_quoted() {
        assert_eq!(shell_word("deployment/web-1"), "deployment/web-1");
        assert_eq!(shell_word("a;$(b)'c"), r"'a;$(b)'\''c'");
        assert_eq!(shell_word(""), "''");
    }
}
