use decant_rules::finding::Finding;

use crate::action::Action;

/// What a rule decides for one pod.
pub(super) enum Step {
    /// `findings` say what may refuse it. With any, the write is a request that we expect to repeat.
    Write {
        action: Box<Action>,
        reason: String,
        findings: Vec<Finding>,
    },
    /// Writes of which each is made only if the one before it was, and what to say meanwhile.
    Sequence(Vec<Action>, String),
    /// A wait that ends after `--ready-timeout` without progress, with these findings to blame.
    Wait(Vec<Finding>),
    /// A wait that the rule has bounded itself.
    Pause(String),
    Stuck(Vec<Finding>),
    /// A write that goes on being tried for as long as this process runs, though nobody waits for it.
    Held {
        action: Box<Action>,
        finding: Finding,
    },
    /// Nothing to do or to say.
    Idle,
}

impl Step {
    pub fn write(action: Action, reason: &str) -> Self {
        Self::Write { action: Box::new(action), reason: reason.to_owned(), findings: Vec::new() }
    }

    /// The same step, with these findings beside its own.
    pub fn noting(mut self, more: impl IntoIterator<Item = Finding>) -> Self {
        if let Self::Write { findings, .. } | Self::Wait(findings) | Self::Stuck(findings) = &mut self {
            findings.extend(more);
        }
        self
    }
}
