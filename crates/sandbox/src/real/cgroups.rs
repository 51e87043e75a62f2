//! One cgroup in each of the machine's cgroup v1 hierarchies.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The CPU weight of one ordinary process.
const SHARES_OF_A_PROCESS: usize = 1024;

/// Each directory is filed under its hierarchy's mount options, such as `cpu,cpuacct` or `name=systemd`.
pub(super) struct Cgroups(BTreeMap<String, PathBuf>);

impl Cgroups {
    /// Those that this process is in.
    pub fn own() -> Result<Self> {
        Ok(Self::parse(&fs::read_to_string("/proc/self/cgroup")?))
    }

    fn parse(listing: &str) -> Self {
        let entry = |line: &str| {
            let (_, rest) = line.split_once(':')?;
            // The line with no controllers is cgroup v2's.
            let (options, path) = rest.split_once(":/").filter(|(options, _)| !options.is_empty())?;
            let mount = Path::new("/sys/fs/cgroup").join(options.trim_start_matches("name="));
            Some((options.to_owned(), mount.join(path)))
        };
        Self(listing.lines().filter_map(entry).collect())
    }

    pub fn child(&self, name: &str) -> Self {
        Self(self.0.iter().map(|(options, directory)| (options.clone(), directory.join(name))).collect())
    }

    pub fn hierarchies(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn directories(&self) -> impl Iterator<Item = &Path> {
        self.0.values().map(PathBuf::as_path)
    }

    pub fn directory_of(&self, controller: &str) -> Option<&Path> {
        let has_it = |(options, _): &(&String, &PathBuf)| options.split(',').any(|it| it == controller);
        self.0.iter().find(has_it).map(|(_, directory)| directory.as_path())
    }

    /// Makes them, with the CPU weight of this many processes.
    pub fn create(&self, processes: usize) -> Result<()> {
        for directory in self.directories() {
            fs::create_dir(directory).with_context(|| format!("cannot make {}", directory.display()))?;
        }
        // A new cpuset is empty, and takes no process until it is filled.
        if let Some(cpuset) = self.directory_of("cpuset") {
            for file in ["cpuset.cpus", "cpuset.mems"] {
                fs::write(cpuset.join(file), fs::read(cpuset.join("..").join(file))?)?;
            }
        }
        if let Some(cpu) = self.directory_of("cpu") {
            fs::write(cpu.join("cpu.shares"), (processes * SHARES_OF_A_PROCESS).to_string())?;
        }
        Ok(())
    }

    /// Moves this process, and so its later children, into them.
    pub fn join(&self) -> Result<()> {
        self.directories().try_for_each(|directory| Ok(fs::write(directory.join("cgroup.procs"), "0")?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_cgroup_v1_hierarchies_are_found() {
        let hybrid = Cgroups::parse("3:name=systemd:/\n2:cpu,cpuacct:/user.slice\n0::/user.slice\n");
        assert_eq!(Vec::from_iter(hybrid.hierarchies()), ["cpu,cpuacct", "name=systemd"]);
        assert_eq!(hybrid.directory_of("cpu"), Some(Path::new("/sys/fs/cgroup/cpu,cpuacct/user.slice")));
        assert_eq!(Cgroups::parse("0::/user.slice\n").directory_of("cpu"), None);
    }
}
