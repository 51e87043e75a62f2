//! What differs between Unix and Windows.

pub mod host;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use self::unix::{ProcessGroup, Signals, ordinary_file, raise_file_limit};
#[cfg(windows)]
pub use self::windows::{ProcessGroup, Signals, ordinary_file, raise_file_limit};
