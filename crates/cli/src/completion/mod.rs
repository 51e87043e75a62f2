//! Completes a command line. A shell's script, or kubectl, calls the program back for each Tab.

mod candidates;

use std::ffi::OsString;
use std::io::{self, Write};

use clap_complete::CompleteEnv;
use clap_complete::env::Shells;
use decant_model::text::printable;

use crate::args;

const VARIABLE: &str = "DECANT_COMPLETE";
/// The first argument of a call from kubectl or from our bash script.
const FOR_KUBECTL: &str = "__complete";
/// Cobra's directive not to offer files.
const NO_FILES: &str = ":4";

pub fn write_script(shell: &str, out: &mut impl Write) -> io::Result<()> {
    match Shells::builtins().completer(shell) {
        _ if shell == "bash" => out.write_all(include_bytes!("decant.bash")),
        Some(completer) => completer.write_registration(VARIABLE, "decant", "decant", "decant", out),
        None => writeln!(out, "#!/bin/sh\nexec kubectl-decant {FOR_KUBECTL} \"$@\""),
    }
}

/// Returns whether this process was started to complete a line.
pub fn answer_if_asked() -> bool {
    let words: Vec<OsString> = std::env::args_os().collect();
    if words.get(1).is_some_and(|word| word == FOR_KUBECTL) {
        let _ = answer_kubectl(&words[1..]);
        return true;
    }
    let line = words.iter().skip_while(|word| *word != "--").skip(1).cloned().collect::<Vec<_>>();
    let command = || candidates::add_to(args::definition(), &line);
    let folder = std::env::current_dir().ok();
    CompleteEnv::with_factory(command).var(VARIABLE).try_complete(&words, folder.as_deref()).unwrap_or(true)
}

/// The first word stands for the program, and the last is the one to complete.
fn answer_kubectl(line: &[OsString]) -> io::Result<()> {
    let mut command = candidates::add_to(args::definition(), line);
    let folder = std::env::current_dir().ok();
    let found =
        clap_complete::engine::complete(&mut command, line.to_vec(), line.len() - 1, folder.as_deref());
    // kubectl's scripts have taken a flag and its equals sign off the word, and want only the value.
    let word = line.last().map(|word| word.to_string_lossy()).unwrap_or_default();
    let flag = word.split_inclusive('=').next().filter(|it| it.starts_with('-') && it.ends_with('='));
    let mut out = io::stdout().lock();
    for candidate in found.unwrap_or_default() {
        let value = candidate.get_value().to_string_lossy();
        let help = candidate.get_help().map(|help| format!("\t{}", printable(&help.to_string())));
        writeln!(out, "{}{}", value.trim_start_matches(flag.unwrap_or_default()), help.unwrap_or_default())?;
    }
    writeln!(out, "{NO_FILES}")
}
