//! What is wrong with a file, and where.

use std::fmt;

/// Above a 150,000-pod cluster as kubectl prints it.
pub const MOST_BYTES: u64 = 4 << 30;
pub const DEEPEST_NESTING: usize = 128;

#[derive(Debug, thiserror::Error)]
#[error("{file}{}: {}", fault.position.map(|position| position.to_string()).unwrap_or_default(), fault.message)]
pub struct DumpError {
    pub(super) file: String,
    pub(super) fault: Fault,
}

#[derive(Debug)]
pub(super) struct Fault {
    pub(super) position: Option<Position>,
    pub(super) message: String,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    pub(super) line: usize,
    pub(super) column: usize,
}

impl Fault {
    pub(super) fn new(message: impl ToString) -> Self {
        Self { position: None, message: message.to_string() }
    }

    pub(super) fn too_deep() -> Self {
        Self::new(format!("nests deeper than the limit of {DEEPEST_NESTING} levels"))
    }

    pub(super) fn of_json(error: &serde_json::Error, context: &str) -> Self {
        let text = error.to_string();
        let message = match error.is_eof() {
            true => "the file ends in the middle of a document: is it cut short?",
            false => text.rsplit_once(" at line ").map_or(text.as_str(), |(message, _)| message),
        };
        Self::new(format!("{context}{message}")).at(Position { line: error.line(), column: error.column() })
    }

    pub(super) fn at(self, position: Position) -> Self {
        Self { position: Some(position), ..self }
    }
}

impl Position {
    pub(super) fn of(text: &[u8], offset: usize) -> Self {
        let before = text.get(..offset).unwrap_or(text);
        let line_start = before.iter().rposition(|byte| *byte == b'\n').map_or(0, |newline| newline + 1);
        Self {
            line: before.iter().filter(|byte| **byte == b'\n').count() + 1,
            column: before.len() - line_start + 1,
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, ":{}:{}", self.line, self.column)
    }
}
