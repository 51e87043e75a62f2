//! The `decant` command, which is also `kubectl decant`.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod args;
mod commands;
mod exit;
mod render;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use decant_model::text::printable;

use crate::args::Cli;
use crate::exit::Exit;

/// The command line's definition, from which the reference is generated.
pub fn command() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    raise_file_limit();
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let exit = runtime.block_on(commands::run(cli));
        // A name look-up or an exec plugin that hangs must not keep us from exiting.
        runtime.shutdown_background();
        exit
    };
    let exit = run().unwrap_or_else(|error| {
        let is_closed_pipe = error.chain().any(|it| {
            it.downcast_ref::<std::io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe)
        });
        if !is_closed_pipe {
            let style = render::BAD;
            let _ = writeln!(anstream::stderr(), "{style}error:{style:#} {}", printable(&error.to_string()));
        }
        Exit::Error
    });
    ExitCode::from(exit as u8)
}

/// Each watch is a connection, and some systems start a process with room for only 256.
fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const ENOUGH: u64 = 10_000;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < ENOUGH) {
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: Some(maximum.unwrap_or(ENOUGH).min(ENOUGH)), maximum },
        );
    }
}
