//! The platforms that a release is for, as Go, and so krew and an image, name them.

use std::env::consts::{ARCH, OS};
use std::fmt;

use anyhow::{Context, Result};

#[derive(Clone, Copy)]
pub struct Platform {
    pub os: &'static str,
    pub arch: &'static str,
}

impl Platform {
    pub const ALL: [Self; 6] = [
        Self { os: "linux", arch: "amd64" },
        Self { os: "linux", arch: "arm64" },
        Self { os: "darwin", arch: "amd64" },
        Self { os: "darwin", arch: "arm64" },
        Self { os: "windows", arch: "amd64" },
        Self { os: "windows", arch: "arm64" },
    ];

    pub fn here() -> Result<Self> {
        let os = OS.replace("macos", "darwin");
        let arch = ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
        Self::ALL
            .into_iter()
            .find(|it| it.os == os && it.arch == arch)
            .context("no release is made for this platform")
    }

    pub fn program(self, name: &str) -> String {
        if self.os == "windows" { format!("{name}.exe") } else { name.to_owned() }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.os, self.arch)
    }
}
