//! Finds the control plane's programs, installing them once if need be.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::download::{KUBERNETES, Releases, run};

const FOLDER_VARIABLE: &str = "DECANT_SANDBOX_BIN";
const VERSION_VARIABLE: &str = "DECANT_KUBERNETES_VERSION";
const DEFAULT_VERSION: &str = "1.34.3";

pub struct Programs(Vec<PathBuf>);

impl Programs {
    pub fn find() -> Result<Self> {
        if let Some(folder) = env::var_os(FOLDER_VARIABLE) {
            let programs = Self(vec![folder.into()]);
            return match programs.missing() {
                Some(name) => bail!("{FOLDER_VARIABLE} names a folder without {name}"),
                None => Ok(programs),
            };
        }
        let on_path = Self::on_path();
        // Whatever is on PATH may be any version, so asking for one rules it out.
        let version = match env::var(VERSION_VARIABLE) {
            Err(_) if on_path.missing().is_none() => return Ok(on_path),
            version => version.unwrap_or_else(|_| DEFAULT_VERSION.to_owned()),
        };
        let prefix = cached(&format!("kubernetes-{version}"), |prefix| {
            match ["micromamba", "mamba", "conda"].iter().find_map(|name| on_path.locate(name)) {
                Some(installer) => from_conda_forge(&installer, prefix, &version),
                None => Releases::official()?.install(&version, &prefix.join("bin")),
            }
        })?;
        Ok(Self(vec![prefix.join("bin")]))
    }

    fn on_path() -> Self {
        Self(env::var_os("PATH").map(|path| env::split_paths(&path).collect()).unwrap_or_default())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.locate(name).unwrap_or_else(|| name.into())
    }

    fn locate(&self, name: &str) -> Option<PathBuf> {
        self.0.iter().map(|folder| folder.join(name)).find(|path| path.is_file())
    }

    fn missing(&self) -> Option<&'static str> {
        KUBERNETES.into_iter().chain(["etcd", "helm"]).find(|name| self.locate(name).is_none())
    }
}

fn from_conda_forge(installer: &Path, prefix: &Path, version: &str) -> Result<()> {
    let mut command = Command::new(installer);
    command
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix);
    command.args([
        &format!("kubernetes-server={version}"),
        &format!("kubernetes-client={version}"),
        "etcd",
        "kubernetes-helm>=4",
    ]);
    run(&mut command).map(drop)
}

/// From PATH, from Debian's package (unpacked, not installed), or from the official release.
pub fn promtool() -> Result<PathBuf> {
    let on_path = Programs::on_path();
    if let Some(found) = on_path.locate("promtool") {
        return Ok(found);
    }
    let prefix = cached("promtool", |prefix| {
        if on_path.locate("apt-get").is_none() {
            return Releases::official()?.install_promtool(&prefix.join("usr/bin"));
        }
        // Package lists of our own, so that this needs no root.
        let script = "mkdir -p lists/partial cache && own=\"-o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD/cache\" &&
            apt-get $own update && { apt-get $own download promtool || apt-get $own download prometheus; } &&
            dpkg -x ./*.deb . && rm -r lists cache ./*.deb";
        fs::create_dir_all(prefix)?;
        run(Command::new("sh").args(["-c", script]).current_dir(prefix)).map(drop)
    })?;
    Ok(prefix.join("usr/bin/promtool"))
}

/// A folder in the user's cache, filled by `install` unless an earlier run completed it.
fn cached(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache =
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache.context("there is no home folder to cache programs in")?.join("decant");
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    let prefix = cache.join(name);
    if !prefix.join("complete").exists() {
        eprintln!("Installing {name} in {}", cache.display());
        let _ = fs::remove_dir_all(&prefix);
        install(&prefix)?;
        File::create(prefix.join("complete"))?;
    }
    Ok(prefix)
}
