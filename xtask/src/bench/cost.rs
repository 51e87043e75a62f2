//! What one run of a program costs.

use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    pub time: Duration,
    /// Resident, as Linux reports it.
    pub peak_mib: u64,
}

impl Cost {
    /// With what the program printed.
    pub fn of(command: &mut Command) -> Result<(Self, String)> {
        let output = tempfile::NamedTempFile::new()?;
        let started = Instant::now();
        let mut child = command.stdout(File::create(&output)?).spawn()?;
        let mut peak_kib = 0;
        while child.try_wait()?.is_none() {
            let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
            let high_water = status
                .lines()
                .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
            peak_kib = high_water.unwrap_or(peak_kib);
            std::thread::sleep(Duration::from_millis(2));
        }
        let time = started.elapsed();
        ensure!(peak_kib > 0, "{command:?} ended before its memory could be read");
        Ok((Self { time, peak_mib: peak_kib >> 10 }, fs::read_to_string(output)?))
    }

    /// That of the run whose time is in the middle.
    pub fn median(runs: usize, run: impl Fn() -> Result<Self>) -> Result<Self> {
        let mut costs = (0..runs).map(|_| run()).collect::<Result<Vec<_>>>()?;
        costs.sort();
        Ok(costs[runs / 2])
    }
}
