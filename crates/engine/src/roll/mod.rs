//! `decant roll`: each node in its turn is drained, acted on, awaited, uncordoned and checked.
//!
//! `run` says which node starts, `node` takes one through its steps, and `resume` says where each begins.
//! The engine runs no command. It lists those that should be running, and is told how they end.

mod check;
mod command;
mod marking;
mod node;
mod options;
mod record;
mod recovery;
mod resume;
mod run;
mod verdict;

pub use self::command::{Command, CommandEnd, Purpose};
pub use self::node::Help;
pub use self::options::RollOptions;
pub use self::resume::Resumption;
pub use self::run::Roll;
