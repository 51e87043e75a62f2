//! Starts the `decant` that is beside this program, which spares linking all of it again under another name.

use std::env::consts::EXE_SUFFIX;
use std::io;
use std::process::{Command, ExitCode};

/// `first` goes before this program's own arguments.
pub fn launch(first: &[&str]) -> ExitCode {
    let started = std::env::current_exe().and_then(|own| {
        let mut command = Command::new(own.canonicalize()?.with_file_name(format!("decant{EXE_SUFFIX}")));
        hand_over_to(command.args(first).args(std::env::args_os().skip(1)))
    });
    started.unwrap_or_else(|error| {
        eprintln!("error: cannot run the decant that should be in the same folder as this program: {error}");
        ExitCode::FAILURE
    })
}

#[cfg(unix)]
fn hand_over_to(command: &mut Command) -> io::Result<ExitCode> {
    use std::os::unix::process::CommandExt;
    // Remedies are then spelled `kubectl decant`.
    Err(command.arg0("kubectl-decant").exec())
}

#[cfg(windows)]
fn hand_over_to(command: &mut Command) -> io::Result<ExitCode> {
    let code = command.status()?.code().and_then(|code| u8::try_from(code).ok());
    Ok(code.map_or(ExitCode::FAILURE, ExitCode::from))
}
