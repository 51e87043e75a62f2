//! `decant roll`: the lifecycle with a command for its maintenance, and each node's turn stored on that node.

mod marks;
mod options;
mod resume;
mod run;

pub use self::options::RollOptions;
pub use self::resume::{Resumption, marked_nodes};
pub use self::run::Roll;
