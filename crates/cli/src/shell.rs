//! Runs a roll's commands, and passes on what they print.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, PipeReader, Read};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use decant_engine::roll::{Command, CommandEnd};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::platform::ProcessGroup;

const LONGEST_LINE: u64 = 64 * 1024;
const GRACE: Duration = Duration::from_secs(5);

/// What a command has left running, such as ssh's control master, can hold its output open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(500);

/// Takes a node's name and one line.
pub type Printer = Arc<dyn Fn(&str, &str) + Send + Sync>;

pub struct Shell {
    /// With the process group of each that has not ended.
    started: BTreeMap<Command, Option<ProcessGroup>>,
    /// The groups that have had SIGTERM, and when each gets SIGKILL.
    ending: Vec<(ProcessGroup, Instant)>,
    print: Printer,
    ends: UnboundedReceiver<(Command, CommandEnd)>,
    end_sender: UnboundedSender<(Command, CommandEnd)>,
}

impl Shell {
    pub fn new(print: Printer) -> Self {
        let (end_sender, ends) = unbounded_channel();
        Self { started: BTreeMap::new(), ending: Vec::new(), print, ends, end_sender }
    }

    /// Starts those of the commands that are new, and ends any other.
    pub fn keep_running(&mut self, commands: Vec<&Command>) {
        for (_, group) in self.started.extract_if(.., |command, _| !commands.contains(&command)) {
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
        // One pipe for both streams keeps their lines in order.
        let (output, writer) = io::pipe()?;
        let mut shell = std::process::Command::new("sh");
        shell.arg("-c").arg(&command.script).env("DECANT_NODE", &command.node);
        shell.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let (group, wait) = ProcessGroup::spawn(shell)?;

        let (still_printing, printed) = std::sync::mpsc::channel::<()>();
        let print = Arc::clone(&self.print);
        let node = command.node.clone();
        thread::Builder::new().spawn(move || {
            for_each_line(output, |line| print(&node, line));
            drop(still_printing);
        })?;

        let end_sender = self.end_sender.clone();
        let command = command.clone();
        thread::Builder::new().spawn(move || {
            let end = end_of(wait());
            let _ = printed.recv_timeout(LAST_OUTPUT);
            let _ = end_sender.send((command, end));
        })?;
        Ok(Some(group))
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        // The next run must not meet a command of this one.
        self.keep_running(Vec::new());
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
