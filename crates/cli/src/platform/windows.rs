use std::io;
use std::process::{Command, ExitStatus};

use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};

/// Listening begins when this is made.
pub struct Signals {
    interrupt: CtrlC,
    terminate: CtrlBreak,
    hang_up: CtrlClose,
}

impl Signals {
    pub fn new() -> io::Result<Self> {
        Ok(Self { interrupt: ctrl_c()?, terminate: ctrl_break()?, hang_up: ctrl_close()? })
    }

    pub async fn any(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            _ = self.hang_up.recv() => {}
        }
    }

    pub async fn interrupt(&mut self) {
        self.interrupt.recv().await;
    }
}

/// A command, and all that it has started.
#[derive(Clone, Copy)]
pub struct ProcessGroup(u32);

impl ProcessGroup {
    /// Also returns a way to wait for the command itself.
    pub fn spawn(mut command: Command) -> io::Result<(Self, impl FnOnce() -> io::Result<ExitStatus> + Send)> {
        let mut child = command.spawn()?;
        Ok((Self(child.id()), move || child.wait()))
    }

    /// A console program cannot be asked to stop, so it gets no grace.
    pub fn terminate(self) {
        self.kill();
    }

    pub fn kill(self) {
        let _ = Command::new("taskkill").args(["/T", "/F", "/PID", &self.0.to_string()]).output();
    }

    pub fn lingers(self) -> bool {
        false
    }
}

pub fn ordinary_file() -> tempfile::Builder<'static, 'static> {
    tempfile::Builder::new()
}

/// Windows has no such limit.
pub fn raise_file_limit() {}
