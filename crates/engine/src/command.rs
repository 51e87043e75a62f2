//! The user's commands. The engine runs none: each step lists those that should be running, and it is told how they end.

use std::fmt;

use decant_model::Name;
use decant_model::objects::Check;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Command {
    /// Tells one run of a command from every other in this process.
    pub number: u64,
    pub node: Name,
    pub purpose: Purpose,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    /// The node's maintenance, with its script. It runs on if this process is killed.
    Exec(String),
    Check(String),
    /// A NodeDrain's checks. It succeeds if they all pass.
    Query(Vec<Check>),
    /// It runs before the node's drain.
    Before(String),
    /// It ends once no `Exec` that another process on this machine has started is running for the node.
    AwaitEarlierExec,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CommandEnd {
    Exited(i32),
    /// It could not be started, a signal ended it, or a query did not pass.
    Broke(String),
}

impl CommandEnd {
    pub const SUCCESS: Self = Self::Exited(0);
    /// ssh's status for any trouble with its connection, as when the machine goes down under it.
    pub const LOST_CONNECTION: Self = Self::Exited(255);

    /// The shell's statuses for a program that is missing, or may not be run.
    pub(crate) fn is_hopeless(&self) -> bool {
        matches!(self, Self::Exited(126 | 127))
    }
}

impl fmt::Display for CommandEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "exited with status {status}"),
            Self::Broke(how) => f.write_str(how),
        }
    }
}
