//! `kubectl get -o yaml >> file` puts no `---` between its outputs, so this does.

use std::borrow::Cow;

use super::fault::Position;

pub(super) struct Separated<'t> {
    pub text: Cow<'t, str>,
    /// The numbers of the lines that were added to it, in order.
    added_lines: Vec<usize>,
}

impl<'t> Separated<'t> {
    pub fn new(text: &'t str) -> Self {
        let starts = later_outputs(text);
        if starts.is_empty() {
            return Self { text: text.into(), added_lines: Vec::new() };
        }
        let mut separated = String::with_capacity(text.len());
        let mut added_lines = Vec::new();
        for (index, line) in text.split_inclusive('\n').enumerate() {
            if starts.binary_search(&index).is_ok() {
                separated.push_str("---\n");
                added_lines.push(index + added_lines.len() + 1);
            }
            separated.push_str(line);
        }
        Self { text: separated.into(), added_lines }
    }

    /// Where a position in the separated text is in the user's file.
    pub fn in_file(&self, position: Position) -> Position {
        let added_before = self.added_lines.partition_point(|line| *line < position.line);
        Position { line: position.line - added_before, ..position }
    }
}

/// The indexes of the lines at which an output follows another directly.
///
/// kubectl sorts keys, so an output begins with `apiVersion` or with the few that sort before it.
fn later_outputs(text: &str) -> Vec<usize> {
    let mut starts = Vec::new();
    let (mut has_version, mut has_kind) = (false, false);
    let mut early_keys_from = None;
    for (index, line) in text.split_inclusive('\n').enumerate() {
        if line.starts_with("---") {
            (has_version, has_kind) = (false, false);
        }
        let is_top_level = line.starts_with(|first: char| first.is_ascii_lowercase());
        let Some((key, _)) = line.split_once(':').filter(|_| is_top_level) else { continue };
        if key < "apiVersion" {
            early_keys_from.get_or_insert(index);
            continue;
        }
        if key == "apiVersion" && has_version && has_kind {
            starts.push(early_keys_from.unwrap_or(index));
            has_kind = false;
        }
        has_version |= key == "apiVersion";
        has_kind |= key == "kind";
        early_keys_from = None;
    }
    starts
}
