//! Network, mount and PID namespaces for a whole cluster, and for the program that drives it.
//!
//! The program starts itself again inside them. When their first process ends, the kernel takes every other
//! process, mount and link along. Only the cgroups and one folder are then left to remove, which a guard does.

use std::env;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};

use super::cgroups::Cgroups;
use super::programs::{NodePrograms, check_machine};
use crate::download::run;
use crate::process::Guarded;

/// Holds the enclosure's name, inside it.
const NAME_VARIABLE: &str = "DECANT_SANDBOX_ENCLOSURE";
/// The weight of the whole cluster. With that of one process, a busy machine would widen every race.
const PROCESSES: usize = 6;

/// Takes the folder, and then the cgroups. A cgroup cannot go until the kernel has killed all that was in it.
const CLEAN_UP: &str = r#"
    folder=$1
    shift
    for cgroup in "$@"; do
        for try in $(seq 300); do
            find "$cgroup" -depth -type d -exec rmdir {} +
            [ -d "$cgroup" ] || break
            sleep 0.1
        done
    done
    rm -rf "$folder"
"#;

/// Proof that this process is inside.
pub struct Enclosure {
    pub(super) cgroups: Cgroups,
}

pub enum Entry {
    Inside(Enclosure),
    /// This process stayed outside, and the one that it started inside has ended.
    Ended(ExitStatus),
}

impl Enclosure {
    /// Fails with the reason, where real nodes cannot run. Otherwise it fetches what they need.
    pub fn prepare() -> Result<()> {
        check_machine().and_then(|()| NodePrograms::find()).map(drop).context("real nodes cannot run here")
    }

    /// Outside, this runs the current program again inside, once `prepare` has given it its arguments. There it
    /// returns at once.
    pub fn enter(prepare: impl FnOnce(&mut Command) -> Result<()>) -> Result<Entry> {
        match env::var(NAME_VARIABLE) {
            Ok(name) => Self::move_in(&name).map(Entry::Inside),
            Err(_) => run_inside(prepare).map(Entry::Ended),
        }
    }

    fn move_in(name: &str) -> Result<Self> {
        // A stray variable must not turn the machine's own network and mounts into the cluster's.
        let is_under_first_process = std::os::unix::process::parent_id() == 1;
        let has_no_routes = run(Command::new("ip").args(["route", "show", "table", "all"]))?.is_empty();
        ensure!(is_under_first_process && has_no_routes, "{NAME_VARIABLE} is set outside an enclosure");

        // `ip netns` keeps its files there.
        run(Command::new("mount").args(["--no-mtab", "--types=tmpfs", "tmpfs", "/run"]))?;
        Ok(Self { cgroups: Cgroups::own()?.child(name) })
    }
}

fn run_inside(prepare: impl FnOnce(&mut Command) -> Result<()>) -> Result<ExitStatus> {
    Enclosure::prepare()?;
    let private = Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("decant-real-").permissions(private).tempdir()?.keep();
    let name = folder.file_name().and_then(|name| name.to_str()).context("a folder's name")?;
    let cgroups = Cgroups::own()?.child(name);
    let to_remove = std::iter::once(folder.as_path()).chain(cgroups.directories());
    let _cleaner = Guarded::run_later(CLEAN_UP, to_remove.map(|path| path.as_os_str()))?;
    cgroups.create(PROCESSES)?;

    let mut command = Command::new("unshare");
    command.args(["--net", "--mount", "--pid", "--kill-child", "--mount-proc"]);
    // The shell stays as the first process, since that one has to reap orphans.
    command.args(["sh", "-c", r#""$@"; exit"#, "enclosure"]).arg(env::current_exe()?);
    prepare(&mut command)?;
    command.env(NAME_VARIABLE, name).env("TMPDIR", &folder);
    for (key, _) in env::vars_os().filter(|(key, _)| key.to_string_lossy().to_lowercase().ends_with("_proxy"))
    {
        command.env_remove(key);
    }
    Guarded::run_to_end(&command)
}
