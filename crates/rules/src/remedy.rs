//! What to do about a finding.

use std::fmt;

use serde::{Serialize, Serializer};

/// It is written as a line for a shell: the command, and the note as a comment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Remedy {
    /// A command to paste, or a flag to add.
    pub command: Option<String>,
    pub note: Option<String>,
}

impl Remedy {
    pub fn run(command: impl Into<String>) -> Self {
        Self { command: Some(command.into()), note: None }
    }

    /// For what no command can do.
    pub fn advice(note: impl Into<String>) -> Self {
        Self::default().note(note)
    }

    pub fn note(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }
}

impl From<String> for Remedy {
    fn from(command: String) -> Self {
        Self::run(command)
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.command, &self.note) {
            (Some(command), Some(note)) => write!(f, "{command}  # {note}"),
            (Some(command), None) => f.write_str(command),
            (None, Some(note)) => write!(f, "# {note}"),
            (None, None) => Ok(()),
        }
    }
}

impl Serialize for Remedy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
