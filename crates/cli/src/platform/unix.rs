use std::io;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, ExitStatus};

use futures::future::OptionFuture;
use process_wrap::std::{CommandWrap, ProcessSession};
use rustix::process::{
    Pid, Resource, Rlimit, Signal, getrlimit, kill_process_group, setrlimit, test_kill_process_group,
};
use tokio::signal::unix::{self, SignalKind, signal};

/// Listening begins when this is made.
pub struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    /// `None` under `nohup`.
    hang_up: Option<unix::Signal>,
}

impl Signals {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hang_up: (!is_hang_up_ignored()).then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    /// A lost terminal counts too: a drain over SSH should not leave pods half moved.
    pub async fn any(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            Some(_) = OptionFuture::from(self.hang_up.as_mut().map(unix::Signal::recv)) => {}
        }
    }

    pub async fn interrupt(&mut self) {
        self.interrupt.recv().await;
    }
}

/// A child inherits a signal that is ignored, so it survives its own SIGHUP just then. Asking the kernel takes `unsafe`.
fn is_hang_up_ignored() -> bool {
    Command::new("sh").args(["-c", "kill -HUP $$"]).status().is_ok_and(|status| status.success())
}

/// A command, and all that it has started.
#[derive(Clone, Copy)]
pub struct ProcessGroup(Pid);

impl ProcessGroup {
    /// Also returns a way to wait for the command itself.
    pub fn spawn(command: Command) -> io::Result<(Self, impl FnOnce() -> io::Result<ExitStatus> + Send)> {
        // With no terminal, a prompt for a password fails at once, where it would hang unseen.
        let mut child = CommandWrap::from(command).wrap(ProcessSession).spawn()?;
        let leader = i32::try_from(child.id()).ok().and_then(Pid::from_raw);
        Ok((Self(leader.ok_or_else(|| io::Error::other("it has no process ID"))?), move || {
            child.inner_mut().wait()
        }))
    }

    pub fn terminate(self) {
        let _ = kill_process_group(self.0, Signal::TERM);
    }

    pub fn kill(self) {
        let _ = kill_process_group(self.0, Signal::KILL);
    }

    pub fn lingers(self) -> bool {
        test_kill_process_group(self.0).is_ok()
    }
}

/// A temporary file that others may read, as they may any other once it is renamed.
pub fn ordinary_file() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.permissions(PermissionsExt::from_mode(0o666));
    builder
}

/// Each watch is a connection, and some systems start a process with room for only 256.
pub fn raise_file_limit() {
    const ENOUGH: u64 = 10_000;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < ENOUGH) {
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit { current: Some(maximum.unwrap_or(ENOUGH).min(ENOUGH)), maximum },
        );
    }
}
