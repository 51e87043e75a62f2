//! Installs the official releases of Kubernetes and the tools beside it, checked against their published checksums.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

pub const KUBERNETES: [&str; 4] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

const ETCD: &str = "v3.5.21";
const HELM: &str = "v4.0.0";
const PROMETHEUS: &str = "3.5.0";

pub struct Releases {
    kubernetes: String,
    github: String,
    helm: String,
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
        let [kubernetes, github, helm] =
            ["https://dl.k8s.io/release", "https://github.com", "https://get.helm.sh"].map(String::from);
        Ok(Self { kubernetes, github, helm, architecture })
    }

    pub fn install(&self, version: &str, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        for name in KUBERNETES {
            let url = format!("{}/v{version}/bin/linux/{}/{name}", self.kubernetes, self.architecture);
            let sum = String::from_utf8(fetch(&format!("{url}.sha256"))?)?;
            fs::write(folder.join(name), fetch_verified(&url, &sum)?)?;
            fs::set_permissions(folder.join(name), Permissions::from_mode(0o755))?;
        }
        let (etcd, platform) = (
            format!("{}/etcd-io/etcd/releases/download/{ETCD}", self.github),
            format!("linux-{}", self.architecture),
        );
        let release = format!("etcd-{ETCD}-{platform}");
        unpack(
            &format!("{etcd}/{release}.tar.gz"),
            &format!("{etcd}/SHA256SUMS"),
            &format!("{release}/etcd"),
            folder,
        )?;
        let helm = format!("{}/helm-{HELM}-{platform}.tar.gz", self.helm);
        unpack(&helm, &format!("{helm}.sha256sum"), &format!("{platform}/helm"), folder)
    }

    pub fn install_prometheus(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        let site = format!("{}/prometheus/prometheus/releases/download/v{PROMETHEUS}", self.github);
        let release = format!("prometheus-{PROMETHEUS}.linux-{}", self.architecture);
        let (archive, sums) = (format!("{site}/{release}.tar.gz"), format!("{site}/sha256sums.txt"));
        ["promtool", "prometheus"]
            .iter()
            .try_for_each(|name| unpack(&archive, &sums, &format!("{release}/{name}"), folder))
    }
}

/// Takes one file from an archive that is named in a list of checksums.
fn unpack(url: &str, sums_url: &str, member: &str, folder: &Path) -> Result<()> {
    let name = url.rsplit('/').next().unwrap_or(url);
    let sums = String::from_utf8(fetch(sums_url)?)?;
    let sum =
        sums.lines().find(|line| line.ends_with(name)).with_context(|| format!("{name} has no checksum"))?;
    let archive = folder.join(name);
    fs::write(&archive, fetch_verified(url, sum)?)?;
    run(Command::new("tar")
        .arg("-xzf")
        .arg(&archive)
        .arg("-C")
        .arg(folder)
        .args(["--strip-components=1", member]))?;
    Ok(fs::remove_file(archive)?)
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

pub fn run(command: &mut Command) -> Result<Vec<u8>> {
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
        for (inner, program) in [(&*release, "etcd"), ("linux-amd64", "helm")] {
            fs::create_dir(source.path().join(inner))?;
            fs::write(source.path().join(inner).join(program), format!("the {program}"))?;
        }
        let archive = run(Command::new("tar").arg("-C").arg(source.path()).args([
            "-czf",
            "-",
            &release,
            "linux-amd64",
        ]))?;
        let server = Server::plain(move |path, _| match path.rsplit('/').next().unwrap() {
            name if name.ends_with(tampered) => b"something else".to_vec(),
            "SHA256SUMS" => format!("0  other.zip\n{}  {release}.tar.gz\n", checksum(&archive)).into(),
            name if name.ends_with(".sha256sum") => {
                format!("{}  {}\n", checksum(&archive), name.trim_end_matches(".sha256sum")).into()
            }
            name if name.ends_with(".tar.gz") => archive.clone(),
            name => name
                .strip_suffix(".sha256")
                .map_or(name.into(), |program| checksum(program.as_bytes()).into()),
        });
        Releases {
            kubernetes: server.url.clone(),
            github: server.url.clone(),
            helm: server.url.clone(),
            architecture: "amd64",
        }
        .install("1.34.3", folder)
    }

    #[test]
    fn releases_are_downloaded_and_unpacked() {
        let folder = tempfile::tempdir().unwrap();
        install("nothing", folder.path()).unwrap();
        assert_eq!(fs::read_to_string(folder.path().join("etcd")).unwrap(), "the etcd");
        assert_eq!(fs::read_to_string(folder.path().join("helm")).unwrap(), "the helm");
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
