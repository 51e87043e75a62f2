//! What the agent does to the machine that it runs on. Its pod shares that machine's process namespace.

use std::io;

#[cfg(target_os = "linux")]
pub fn signal_init(number: i32) -> io::Result<()> {
    use rustix::process::{Pid, Signal, kill_process};
    use rustix_libc_wrappers::process::SignalExt;

    let signal =
        Signal::from_raw(number).ok_or_else(|| io::Error::other(format!("{number} is no signal")))?;
    Ok(kill_process(Pid::INIT, signal)?)
}

/// Becomes this command, among the files of process 1. It returns only with why it cannot.
#[cfg(target_os = "linux")]
pub fn exec(words: &[String]) -> io::Error {
    use std::os::fd::AsFd;
    use std::os::unix::process::CommandExt;

    use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

    let entered = std::fs::File::open("/proc/1/ns/mnt").and_then(|namespace| {
        Ok(move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Mount))?)
    });
    match (entered, words.split_first()) {
        (Ok(()), Some((program, arguments))) => std::process::Command::new(program).args(arguments).exec(),
        (Ok(()), None) => io::ErrorKind::InvalidInput.into(),
        (Err(error), _) => error,
    }
}

#[cfg(not(target_os = "linux"))]
pub fn signal_init(_: i32) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(target_os = "linux"))]
pub fn exec(_: &[String]) -> io::Error {
    io::ErrorKind::Unsupported.into()
}
