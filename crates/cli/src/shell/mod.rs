//! Runs a roll's commands, and passes on what they print.

mod lock;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Read};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use decant_engine::command::{Command, CommandEnd, Purpose};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use self::lock::NodeLock;
use crate::platform::ProcessGroup;

const LONGEST_LINE: u64 = 64 * 1024;
const GRACE: Duration = Duration::from_secs(5);

/// What a command has left running, such as ssh's control master, can hold its output open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(500);

/// Runs the script in `$1`. Its own input is the node's lock, which it so holds for just as long as the script runs.
const LOCK_HOLDER: &str = r#"trap : TERM; sh -c "$1" </dev/null; exit $?"#;

/// Passes a command's output on and, once this process is gone, throws it away. A patch must not die of SIGPIPE.
const RELAY: &str = "cat || exec cat >/dev/null";

/// Takes a node's name and one line.
pub type Printer = Arc<dyn Fn(&str, &str) + Send + Sync>;

pub struct Shell {
    /// The API server's address, which tells this cluster's nodes from another's.
    server: String,
    /// With the process group of each that has not ended.
    started: BTreeMap<Command, Option<ProcessGroup>>,
    /// The groups that have had SIGTERM, and when each gets SIGKILL.
    ending: Vec<(ProcessGroup, Instant)>,
    print: Printer,
    ends: UnboundedReceiver<(Command, CommandEnd)>,
    end_sender: UnboundedSender<(Command, CommandEnd)>,
}

impl Shell {
    pub fn new(server: String, print: Printer) -> Self {
        let (end_sender, ends) = unbounded_channel();
        Self { server, started: BTreeMap::new(), ending: Vec::new(), print, ends, end_sender }
    }

    /// Starts those of the commands that are new, and ends any other.
    pub fn keep_running(&mut self, commands: &[Command]) {
        for (_, group) in self.started.extract_if(.., |command, _| !commands.contains(command)) {
            if let Some(group) = group {
                group.terminate();
                self.ending.push((group, Instant::now() + GRACE));
            }
        }
        self.kill_overdue();
        for command in commands {
            if self.started.contains_key(command) {
                continue;
            }
            let group = self.start(command).unwrap_or_else(|error| {
                let end = CommandEnd::Broke(format!("could not be started: {error}"));
                let _ = self.end_sender.send((command.clone(), end));
                None
            });
            self.started.insert(command.clone(), group);
        }
    }

    fn kill_overdue(&mut self) {
        self.ending.retain(|(group, _)| group.lingers());
        for (group, _) in self.ending.extract_if(.., |(_, deadline)| *deadline <= Instant::now()) {
            group.kill();
        }
    }

    pub async fn next_end(&mut self) -> (Command, CommandEnd) {
        let Some((command, end)) = self.ends.recv().await else { return std::future::pending().await };
        if let Some(group) = self.started.get_mut(&command) {
            *group = None;
        }
        (command, end)
    }

    fn start(&self, command: &Command) -> io::Result<Option<ProcessGroup>> {
        let lock = NodeLock::new(&self.server, &command.node);
        // One pipe for both streams keeps their lines in order.
        let (output, writer) = io::pipe()?;
        match &command.purpose {
            Purpose::AwaitEarlierExec => {
                let wait = move || match lock.await_release() {
                    Ok(()) => CommandEnd::SUCCESS,
                    Err(error) => CommandEnd::Broke(error.to_string()),
                };
                self.report_end(command, wait).map(|()| None)
            }
            Purpose::Check(script) | Purpose::Before(script) => {
                self.run(command, sh(script, Stdio::null(), writer)?, output, || {}).map(Some)
            }
            Purpose::Query(_) => Err(io::Error::other("only the operator asks Prometheus")),
            Purpose::Exec(script) => {
                let mut shell = sh(LOCK_HOLDER, lock.hold()?.into(), writer)?;
                shell.args(["sh", script]);
                self.run(command, shell, relayed(output)?, move || lock.remove()).map(Some)
            }
        }
    }

    fn run(
        &self,
        command: &Command,
        mut shell: std::process::Command,
        output: PipeReader,
        afterwards: impl FnOnce() + Send + 'static,
    ) -> io::Result<ProcessGroup> {
        shell.env("DECANT_NODE", &command.node);
        let (group, wait) = ProcessGroup::spawn(shell)?;

        let (still_printing, printed) = std::sync::mpsc::channel::<()>();
        let print = Arc::clone(&self.print);
        let node = command.node.clone();
        thread::Builder::new().spawn(move || {
            for_each_line(output, |line| print(&node, line));
            drop(still_printing);
        })?;

        self.report_end(command, move || {
            let end = end_of(wait());
            afterwards();
            let _ = printed.recv_timeout(LAST_OUTPUT);
            end
        })?;
        Ok(group)
    }

    fn report_end(
        &self,
        command: &Command,
        wait: impl FnOnce() -> CommandEnd + Send + 'static,
    ) -> io::Result<()> {
        let end_sender = self.end_sender.clone();
        let command = command.clone();
        thread::Builder::new().spawn(move || end_sender.send((command, wait()))).map(drop)
    }
}

fn sh(script: &str, input: Stdio, output: PipeWriter) -> io::Result<std::process::Command> {
    let mut shell = std::process::Command::new("sh");
    shell.arg("-c").arg(script).stdin(input).stdout(output.try_clone()?).stderr(output);
    Ok(shell)
}

fn relayed(output: PipeReader) -> io::Result<PipeReader> {
    let (relayed, writer) = io::pipe()?;
    let (_, wait) = ProcessGroup::spawn(sh(RELAY, output.into(), writer)?)?;
    thread::Builder::new().spawn(wait)?;
    Ok(relayed)
}

impl Drop for Shell {
    fn drop(&mut self) {
        // The next run must not meet a command of this one.
        self.keep_running(&[]);
        while !self.ending.is_empty() {
            thread::sleep(Duration::from_millis(50));
            self.kill_overdue();
        }
    }
}

fn for_each_line(output: PipeReader, take: impl Fn(&str)) {
    let mut output = BufReader::new(output);
    let mut line = Vec::new();
    while output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        // A progress meter redraws itself after each carriage return.
        let text = String::from_utf8_lossy(&line);
        let shown = text.trim_end().rsplit('\r').next().unwrap_or_default();
        take(&anstream::adapter::strip_str(shown).to_string());
        line.clear();
    }
}

fn end_of(status: io::Result<ExitStatus>) -> CommandEnd {
    match status {
        Ok(status) => status
            .code()
            .map_or_else(|| CommandEnd::Broke(format!("was ended by {status}")), CommandEnd::Exited),
        Err(error) => CommandEnd::Broke(format!("was lost track of: {error}")),
    }
}
