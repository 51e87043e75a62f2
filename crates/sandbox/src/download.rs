//! Installs the official releases of Kubernetes and etcd, checked against their published checksums.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use crate::programs::KUBERNETES;

const ETCD: &str = "v3.5.21";

pub struct Releases {
    kubernetes: String,
    etcd: String,
    architecture: &'static str,
}

impl Releases {
    pub fn official() -> Result<Self> {
        let architecture = match (std::env::consts::OS, std::env::consts::ARCH) {
            ("linux", "x86_64") => "amd64",
            ("linux", "aarch64") => "arm64",
            _ => bail!(
                "Kubernetes publishes no servers for this system; install micromamba, or set DECANT_SANDBOX_BIN"
            ),
        };
        let etcd = "https://github.com/etcd-io/etcd/releases/download".to_owned();
        Ok(Self { kubernetes: "https://dl.k8s.io/release".to_owned(), etcd, architecture })
    }

    pub fn install(&self, version: &str, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        for name in KUBERNETES {
            let url = format!("{}/v{version}/bin/linux/{}/{name}", self.kubernetes, self.architecture);
            let sum = String::from_utf8(fetch(&format!("{url}.sha256"))?)?;
            fs::write(folder.join(name), fetch_verified(&url, &sum)?)?;
            fs::set_permissions(folder.join(name), Permissions::from_mode(0o755))?;
        }
        let release = format!("etcd-{ETCD}-linux-{}", self.architecture);
        let name = format!("{release}.tar.gz");
        let sums = String::from_utf8(fetch(&format!("{}/{ETCD}/SHA256SUMS", self.etcd))?)?;
        let sum = sums
            .lines()
            .find(|line| line.ends_with(&name))
            .with_context(|| format!("{name} has no checksum"))?;
        let archive = folder.join(&name);
        fs::write(&archive, fetch_verified(&format!("{}/{ETCD}/{name}", self.etcd), sum)?)?;
        let member = format!("{release}/etcd");
        run(Command::new("tar")
            .arg("-xzf")
            .arg(&archive)
            .arg("-C")
            .arg(folder)
            .args(["--strip-components=1", &member]))?;
        Ok(fs::remove_file(archive)?)
    }
}

fn fetch(url: &str) -> Result<Vec<u8>> {
    run(Command::new("curl").args(["--fail", "--silent", "--show-error", "--location", "--retry", "3", url]))
}

/// `published` starts with the checksum.
fn fetch_verified(url: &str, published: &str) -> Result<Vec<u8>> {
    let bytes = fetch(url)?;
    ensure!(
        published.split_whitespace().next() == Some(&checksum(&bytes)),
        "{url} does not match its published checksum"
    );
    Ok(bytes)
}

fn checksum(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn run(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Server;

    /// Serves releases in which the file ending in `tampered` differs from its checksum.
    fn install(tampered: &'static str, folder: &Path) -> Result<()> {
        let source = tempfile::tempdir()?;
        let release = format!("etcd-{ETCD}-linux-amd64");
        fs::create_dir(source.path().join(&release))?;
        fs::write(source.path().join(&release).join("etcd"), "the etcd")?;
        let archive = run(Command::new("tar").arg("-C").arg(source.path()).args(["-czf", "-", &release]))?;
        let server = Server::plain(move |path, _| match path.rsplit('/').next().unwrap() {
            name if name.ends_with(tampered) => b"something else".to_vec(),
            "SHA256SUMS" => format!("0  other.zip\n{}  {release}.tar.gz\n", checksum(&archive)).into(),
            name if name.ends_with(".tar.gz") => archive.clone(),
            name => name
                .strip_suffix(".sha256")
                .map_or(name.into(), |program| checksum(program.as_bytes()).into()),
        });
        Releases { kubernetes: server.url.clone(), etcd: server.url.clone(), architecture: "amd64" }
            .install("1.34.3", folder)
    }

    #[test]
    fn releases_are_downloaded_and_unpacked() {
        let folder = tempfile::tempdir().unwrap();
        install("nothing", folder.path()).unwrap();
        assert_eq!(fs::read_to_string(folder.path().join("etcd")).unwrap(), "the etcd");
        assert_eq!(fs::read_to_string(folder.path().join("kubectl")).unwrap(), "kubectl");
        assert_eq!(folder.path().join("kubectl").metadata().unwrap().permissions().mode() & 0o111, 0o111);
    }

    #[test]
    fn a_download_that_fails_its_checksum_is_not_installed() {
        for (tampered, program) in [("kube-scheduler", "kube-scheduler"), (".tar.gz", "etcd")] {
            let folder = tempfile::tempdir().unwrap();
            let error = install(tampered, folder.path()).unwrap_err().to_string();
            assert!(error.contains("does not match its published checksum"), "{error}");
            assert!(!folder.path().join(program).exists());
        }
    }
}
