//! A lock that a node's command holds for as long as it runs, so that the next roll on this machine can wait for
//! a command whose own roll has been killed.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use sha2::{Digest, Sha256};

#[derive(Clone)]
pub(super) struct NodeLock(PathBuf);

impl NodeLock {
    /// Every user of the machine finds the same file.
    pub fn new(server: &str, node: &str) -> Self {
        let digest: String = Sha256::digest(format!("{server} {node}"))
            .iter()
            .take(12)
            .map(|byte| format!("{byte:02x}"))
            .collect();
        Self(std::env::temp_dir().join(format!("decant-{digest}.lock")))
    }

    /// It is held until every copy of the returned file is closed, in whichever process.
    pub fn hold(&self) -> io::Result<File> {
        let file = match File::create_new(&self.0) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => File::open(&self.0)?,
            file => file?,
        };
        file.lock_shared()?;
        Ok(file)
    }

    pub fn await_release(&self) -> io::Result<()> {
        match File::open(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            file => file?.lock(),
        }
    }

    pub fn remove(&self) {
        let _ = fs::remove_file(&self.0);
    }
}
