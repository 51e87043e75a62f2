//! Finds the control plane's programs, installing them once if need be.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::download::Releases;

pub const KUBERNETES: [&str; 4] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];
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
        let on_path =
            Self(env::var_os("PATH").map(|path| env::split_paths(&path).collect()).unwrap_or_default());
        // Whatever is on PATH may be any version, so asking for one rules it out.
        let version = match env::var(VERSION_VARIABLE) {
            Err(_) if on_path.missing().is_none() => return Ok(on_path),
            version => version.unwrap_or_else(|_| DEFAULT_VERSION.to_owned()),
        };
        let cache = env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".cache")));
        let cache = cache.context("there is no home folder to cache Kubernetes in")?.join("decant");
        fs::create_dir_all(&cache)?;
        let lock = File::create(cache.join("lock"))?;
        lock.lock()?;

        let prefix = cache.join(format!("kubernetes-{version}"));
        let complete = prefix.join("complete");
        if !complete.exists() {
            eprintln!("Installing Kubernetes {version} and etcd in {}", prefix.display());
            let _ = fs::remove_dir_all(&prefix);
            match ["micromamba", "mamba", "conda"].iter().find_map(|name| on_path.locate(name)) {
                Some(installer) => from_conda_forge(&installer, &prefix, &version)?,
                None => Releases::official()?.install(&version, &prefix.join("bin"))?,
            }
            File::create(complete)?;
        }
        Ok(Self(vec![prefix.join("bin")]))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.locate(name).unwrap_or_else(|| name.into())
    }

    fn locate(&self, name: &str) -> Option<PathBuf> {
        self.0.iter().map(|folder| folder.join(name)).find(|path| path.is_file())
    }

    fn missing(&self) -> Option<&'static str> {
        KUBERNETES.into_iter().chain(["etcd"]).find(|name| self.locate(name).is_none())
    }
}

fn from_conda_forge(installer: &Path, prefix: &Path, version: &str) -> Result<()> {
    let mut command = Command::new(installer);
    command
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix);
    command.args([&format!("kubernetes-server={version}"), &format!("kubernetes-client={version}"), "etcd"]);
    let output = command.output()?;
    ensure!(
        output.status.success(),
        "{} failed: {}",
        installer.display(),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}
