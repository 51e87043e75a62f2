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
            if conda().is_none() {
                return Releases::official()?.install(&version, &prefix.join("bin"));
            }
            let [server, client] = ["server", "client"].map(|part| format!("kubernetes-{part}={version}"));
            from_conda_forge(prefix, &[&server, &client, "etcd", "kubernetes-helm>=4"])
        })?;
        Ok(Self(vec![prefix.join("bin")]))
    }

    pub fn on_path() -> Self {
        Self(env::var_os("PATH").map(|path| env::split_paths(&path).collect()).unwrap_or_default())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.locate(name).unwrap_or_else(|| name.into())
    }

    pub fn locate(&self, name: &str) -> Option<PathBuf> {
        self.0.iter().map(|folder| folder.join(name)).find(|path| path.is_file())
    }

    fn missing(&self) -> Option<&'static str> {
        KUBERNETES.into_iter().chain(["etcd", "helm"]).find(|name| self.locate(name).is_none())
    }
}

fn conda() -> Option<PathBuf> {
    ["micromamba", "mamba", "conda"].iter().find_map(|name| Programs::on_path().locate(name))
}

pub fn from_conda_forge(prefix: &Path, packages: &[&str]) -> Result<()> {
    let mut command = Command::new(conda().context("micromamba, mamba or conda must be on PATH")?);
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    run(command.arg("--prefix").arg(prefix).args(packages)).map(drop)
}

/// Unpacks the first of these sets of packages that Debian has. Nothing is installed, so no service starts.
pub fn from_debian(prefix: &Path, alternatives: &[&str]) -> Result<()> {
    // Package lists of our own, so that this needs no root.
    let script = r#"
        set -e
        mkdir -p lists/partial cache
        apt() { apt-get -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache" "$@"; }
        apt update
        for packages in "$@"; do apt download $packages && break; done
        for package in ./*.deb; do dpkg -x "$package" .; done
        rm -r lists cache ./*.deb
    "#;
    fs::create_dir_all(prefix)?;
    run(Command::new("sh").args(["-c", script, "unpack"]).args(alternatives).current_dir(prefix)).map(drop)
}

pub fn promtool() -> Result<PathBuf> {
    of_prometheus("promtool")
}

/// From PATH, from Debian's packages (unpacked, not installed), or from the official release.
pub fn of_prometheus(program: &str) -> Result<PathBuf> {
    let on_path = Programs::on_path();
    if let Some(found) = on_path.locate(program) {
        return Ok(found);
    }
    let prefix = cached("prometheus", |prefix| {
        if on_path.locate("apt-get").is_none() {
            return Releases::official()?.install_prometheus(&prefix.join("usr/bin"));
        }
        from_debian(prefix, &["promtool prometheus", "prometheus"])
    })?;
    Ok(prefix.join("usr/bin").join(program))
}

/// The CNCF's image registry, from PATH or from Debian's package.
pub fn registry() -> Result<PathBuf> {
    let on_path = Programs::on_path();
    if let Some(found) = ["registry", "docker-registry"].iter().find_map(|name| on_path.locate(name)) {
        return Ok(found);
    }
    let prefix = cached("registry", |prefix| from_debian(prefix, &["docker-registry"]));
    Ok(prefix.context("put the CNCF's `registry` on PATH")?.join("usr/bin/docker-registry"))
}

/// A folder in the user's cache, filled by `install` unless an earlier run completed it.
pub fn cached(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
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
