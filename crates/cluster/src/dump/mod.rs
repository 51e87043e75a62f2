//! Clusters in files: whatever kubectl writes, and Decant's own snapshots.

mod contents;
mod documents;
mod fault;
mod files;
mod json;
mod manifests;
mod members;
mod snapshot;
mod text;
mod yaml;
mod yaml_values;

pub use self::contents::Dump;
pub use self::fault::DumpError;
pub use self::files::{read, read_text};
pub use self::manifests::{Manifests, Origin};
pub use self::snapshot::{SnapshotError, write_snapshot};

#[cfg(test)]
mod tests;
