//! The `decant` command, which is also `kubectl decant`.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod args;
mod commands;
mod completion;
mod console;
mod exit;
mod log;
mod platform;
mod render;
mod shell;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::FromArgMatches;

use crate::args::{Cli, Command, spelling, unused};
use crate::exit::Exit;

/// The command line's definition, from which the reference is generated.
pub fn command() -> clap::Command {
    args::definition()
}

pub fn main() -> ExitCode {
    if completion::answer_if_asked() {
        return ExitCode::SUCCESS;
    }
    let (cli, warnings) = match parse() {
        Ok(parsed) => parsed,
        Err(exit) => return exit,
    };
    match cli.command {
        Command::Operator(_) | Command::Agent(_) => log::start_json(cli.connection.verbosity),
        _ => log::start_plain(cli.connection.verbosity),
    }
    warnings.iter().for_each(|warning| log::warn(warning));
    platform::raise_file_limit();
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let exit = runtime.block_on(commands::run(cli));
        // A name look-up or an exec plugin that hangs must not keep us from exiting.
        runtime.shutdown_background();
        console::flush();
        exit
    };
    let exit = run().unwrap_or_else(|error| {
        let is_closed_pipe = error.chain().any(|it| {
            it.downcast_ref::<std::io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe)
        });
        if !is_closed_pipe {
            log::error(&error.to_string());
        }
        Exit::Error
    });
    ExitCode::from(exit as u8)
}

/// The command, and a warning for each flag that has no effect. On an error, its message has been printed.
fn parse() -> Result<(Cli, Vec<String>), ExitCode> {
    let words = spelling::words();
    let parsed = args::definition()
        .try_get_matches_from(&words)
        .and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, unused::warnings(&matches))));
    parsed.map_err(|error| {
        let _ = error.print();
        let exit = match error.use_stderr() {
            false => Exit::Done,
            true if spelling::asks_for_kubectl(&words) => Exit::Error,
            true => Exit::Usage,
        };
        ExitCode::from(exit as u8)
    })
}
