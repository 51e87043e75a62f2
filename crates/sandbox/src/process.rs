//! Child processes that cannot outlive this one, even if it is killed.
//!
//! Each runs under a shell that waits on a pipe from us. However we end, the pipe closes and the shell acts.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result};

/// Runs its arguments, and kills them once its own input closes.
const GUARD: &str = r#"
    exec 3<&0
    "$@" </dev/null 3<&- &
    charge=$!
    (read _ <&3; kill -9 $charge) &
    wait $charge
    status=$?
    kill $! 2>/dev/null
    exit $status
"#;

/// The process, and how to start it again.
pub struct Guarded(Child, Command);

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

impl Guarded {
    pub fn run(program: &Path, args: &[String], log: &Path) -> Result<Self> {
        let log = File::options().create(true).append(true).open(log)?;
        let mut shell = shell(GUARD, [program.as_os_str()]);
        shell.args(args).stdout(log.try_clone()?).stderr(log);
        Ok(Self(shell.spawn().with_context(|| format!("cannot start {}", program.display()))?, shell))
    }

    /// Runs a command to its end, with our output as its own.
    pub fn run_to_end(command: &Command) -> Result<ExitStatus> {
        let mut shell = shell(GUARD, [command.get_program()].into_iter().chain(command.get_args()));
        for (key, value) in command.get_envs() {
            match value {
                Some(value) => shell.env(key, value),
                None => shell.env_remove(key),
            };
        }
        let mut child = shell.spawn()?;
        // Waiting would close it, and so end the command.
        let _pipe = child.stdin.take();
        Ok(child.wait()?)
    }

    /// Runs a script once we are gone.
    pub fn run_later<'a>(script: &str, args: impl IntoIterator<Item = &'a OsStr>) -> Result<Self> {
        let mut shell = shell(&format!("read _; {script}"), args);
        Ok(Self(shell.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?, shell))
    }

    /// Removes the folder once we are gone. The second try catches what a dying process still wrote.
    pub fn remove_later(folder: &Path) -> Result<Self> {
        Self::run_later(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#, [folder.as_os_str()])
    }

    /// From Linux's `/proc`, for a program started by [`Self::run`].
    pub fn usage(&self) -> Option<Usage> {
        const TICKS_PER_SECOND: f64 = 100.0;
        let read = |pid: &str, file: &str| std::fs::read_to_string(format!("/proc/{pid}/{file}")).ok();
        let shell = self.0.id().to_string();
        let candidates =
            std::fs::read_dir("/proc").ok()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        // The shell's other child is the guard, which is a shell too.
        let (pid, fields) =
            candidates.filter_map(|pid| Some((read(&pid, "stat")?, pid))).find_map(|(stat, pid)| {
                let (name, rest) = stat.rsplit_once(") ")?;
                let fields: Vec<_> = rest.split(' ').map(str::to_owned).collect();
                (fields[1] == shell && !name.ends_with("(sh")).then_some((pid, fields))
            })?;
        let ticks = fields[11].parse::<f64>().ok()? + fields[12].parse::<f64>().ok()?;
        let status = read(&pid, "status")?;
        let mib = |field: &str| {
            let kib: f64 = status.split_once(field)?.1.split_whitespace().next()?.parse().ok()?;
            Some(kib / 1024.0)
        };
        Some(Usage { cpu_seconds: ticks / TICKS_PER_SECOND, peak_mib: mib("VmHWM:")? })
    }

    /// Starts it again, if it has exited.
    pub fn revive(&mut self) -> Result<()> {
        if self.has_exited() {
            self.0 = self.1.spawn()?;
        }
        Ok(())
    }

    pub fn has_succeeded(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(Some(status)) if status.success())
    }

    pub fn has_exited(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }
}

/// In a group of its own, so that a Ctrl-C meant for us does not kill the guard before its charge.
fn shell<'a>(script: &str, args: impl IntoIterator<Item = &'a OsStr>) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script, "sandbox"]).args(args).stdin(Stdio::piped()).process_group(0);
    command
}

impl Drop for Guarded {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use rustix::process::{Pid, test_kill_process};

    use super::*;

    const ROLE: &str = "DECANT_SANDBOX_TEST_LOG";

    /// The test starts itself again, as the parent that it then kills.
    #[test]
    fn a_child_dies_when_its_parent_is_killed() {
        if let Some(log) = std::env::var_os(ROLE) {
            let args = ["-c", "echo $$; exec sleep 600"].map(String::from);
            let _child = Guarded::run(Path::new("sh"), &args, Path::new(&log)).unwrap();
            BufReader::new(std::io::stdin()).lines().for_each(drop);
            return;
        }
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut parent = Command::new(std::env::current_exe().unwrap());
        parent.arg("a_child_dies_when_its_parent_is_killed").env(ROLE, log.path());
        let mut parent = parent.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        let child = crate::wait_for("the child's id", || {
            Pid::from_raw(std::fs::read_to_string(&log).ok()?.trim().parse().ok()?)
        });
        assert!(test_kill_process(child).is_ok());

        parent.kill().unwrap();
        parent.wait().unwrap();
        crate::wait_until("the child to die", || test_kill_process(child).is_err());
    }
}
