//! Runs cargo.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Profile {
    Dev,
    Release,
}

impl Profile {
    pub fn name(self) -> &'static str {
        match self {
            Self::Dev => "dev",
            Self::Release => "release",
        }
    }
}

/// Builds `decant`, and returns its path.
pub fn build(profile: Profile) -> Result<PathBuf> {
    let mut command = building("build", "decant", profile);
    // The workspace's features match what this program was built with, which saves a rebuild.
    command.args((profile == Profile::Dev).then_some("--workspace"));
    executable_of(command)
}

/// Builds `decant` and its launchers, and returns their folder.
pub fn build_programs(profile: Profile) -> Result<PathBuf> {
    let mut command = building("build", "decant", profile);
    command.arg("--bins");
    Ok(executable_of(command)?.with_file_name(""))
}

/// Builds a program that needs no other file to run.
pub fn build_static(package: &str, program: &str, profile: Profile) -> Result<PathBuf> {
    // `cargo rustc` gives the flag to the program alone, so its libraries are not built again.
    let mut command = building("rustc", program, profile);
    command.args(["--package", package, "--", "-C", "target-feature=+crt-static"]);
    executable_of(command)
}

fn building(subcommand: &str, program: &str, profile: Profile) -> Command {
    let mut command = cargo();
    command.args([subcommand, "--locked", "--message-format=json-render-diagnostics"]);
    command.args(["--profile", profile.name(), "--bin", program]);
    command
}

pub fn executable_of(mut command: Command) -> Result<PathBuf> {
    let output = command.stderr(Stdio::inherit()).output()?;
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let built = messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from)).last();
    built.filter(|_| output.status.success()).context("the build failed")
}

pub fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // Build scripts that watch these would rerun each time cargo is started from here and then from a shell.
    for (key, _) in std::env::vars_os() {
        if key.to_str().is_some_and(|key| key.starts_with("CARGO_PKG_") || key.starts_with("CARGO_MANIFEST_"))
        {
            command.env_remove(key);
        }
    }
    command
}
