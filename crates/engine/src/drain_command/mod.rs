//! `decant drain`: the lifecycle with no maintenance, so that each node ends at `Drained`.

mod records;
mod run;

pub use self::run::DrainCommand;

#[cfg(test)]
mod tests;
