//! The files of a release: an archive for each platform, their checksums, and one krew manifest.

mod platform;
mod trial;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use decant_sandbox::succeed;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub use self::platform::Platform;
use crate::build::{Profile, build_programs};

const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));
const FOLDER: &str = "target/dist";
const DOCUMENTS: [&str; 2] = ["LICENSE", "README.md"];

/// `built` holds a folder of programs for each of the platforms. Without it, this one's are built.
pub fn run(built: Option<&Path>, base_url: Option<&str>, verify: bool) -> Result<()> {
    let programs: Vec<(Platform, PathBuf)> = match built {
        Some(root) => Platform::ALL.into_iter().map(|it| (it, root.join(it.to_string()))).collect(),
        None => vec![(Platform::here()?, build_programs(Profile::Release)?)],
    };
    write_release(&programs, Path::new("."), Path::new(FOLDER), base_url)?;
    println!("Wrote {FOLDER}: the archives, their checksums and decant.yaml");
    if verify {
        trial::try_installs(&Path::new(FOLDER).join(archive_name(Platform::here()?)))
    } else {
        Ok(())
    }
}

fn write_release(
    programs: &[(Platform, PathBuf)],
    source: &Path,
    folder: &Path,
    base_url: Option<&str>,
) -> Result<()> {
    fs::create_dir_all(folder)?;
    let mut entries = Vec::new();
    for (platform, programs) in programs {
        let name = archive_name(*platform);
        pack(*platform, programs, source, &folder.join(&name))?;
        let sha256 = sha256(&fs::read(folder.join(&name))?);
        fs::write(folder.join(format!("{name}.sha256")), format!("{sha256}  {name}\n"))?;
        let plugin = platform.program("kubectl-decant");
        entries.push(json!({
            "selector": {"matchLabels": {"os": platform.os, "arch": platform.arch}},
            "uri": base_url.map_or_else(|| name.clone(), |url| format!("{}/{name}", url.trim_end_matches('/'))),
            "sha256": sha256,
            "bin": plugin,
            "files": ([&plugin, "LICENSE"].map(|file| json!({"from": file, "to": "."}))),
        }));
    }
    Ok(fs::write(folder.join("decant.yaml"), serde_saphyr::to_string(&krew_manifest(&entries))?)?)
}

fn archive_name(platform: Platform) -> String {
    format!("decant-{VERSION}-{platform}.tar.gz")
}

fn pack(platform: Platform, programs: &Path, source: &Path, archive: &Path) -> Result<()> {
    // krew installs the plugin alone, so there it is the whole program and not a launcher.
    let copies = [
        ("decant", "decant"),
        ("decant", "kubectl-decant"),
        ("kubectl_complete-decant", "kubectl_complete-decant"),
    ];
    let staging = tempfile::tempdir()?;
    let mut files = Vec::new();
    for (from, to) in copies {
        let (from, to) = (programs.join(platform.program(from)), platform.program(to));
        fs::copy(&from, staging.path().join(&to))
            .with_context(|| format!("cannot read {}", from.display()))?;
        // A workflow's artifact has lost its modes.
        fs::set_permissions(staging.path().join(&to), std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        files.push(to);
    }
    for document in DOCUMENTS {
        fs::copy(source.join(document), staging.path().join(document))?;
    }
    succeed(
        Command::new("tar")
            .arg("-czf")
            .arg(archive)
            .arg("-C")
            .arg(staging.path())
            .args(files)
            .args(DOCUMENTS),
    );
    Ok(())
}

fn krew_manifest(platforms: &[Value]) -> Value {
    let spec = json!({
        "version": VERSION,
        "shortDescription": "Drain nodes without downtime or getting stuck",
        "description": "Starts each pod's replacement before evicting it, and explains in advance what will block a drain.",
        "caveats": "For completion, see `kubectl decant completion --help`.",
        "platforms": platforms,
    });
    json!({"apiVersion": "krew.googlecontainertools.github.com/v1alpha2", "kind": "Plugin", "metadata": {"name": "decant"}, "spec": spec})
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

    #[test]
    fn one_manifest_leads_to_each_platforms_own_program_by_a_true_checksum() {
        let root = tempfile::tempdir().unwrap();
        let programs = Platform::ALL.map(|platform| {
            let folder = root.path().join(platform.to_string());
            fs::create_dir(&folder).unwrap();
            for name in ["decant", "kubectl_complete-decant"] {
                fs::write(folder.join(platform.program(name)), format!("{name} for {platform}")).unwrap();
            }
            (platform, folder)
        });
        write_release(&programs, Path::new(SOURCE), root.path(), None).unwrap();

        let manifest: Value =
            serde_saphyr::from_str(&fs::read_to_string(root.path().join("decant.yaml")).unwrap()).unwrap();
        let entries = manifest["spec"]["platforms"].as_array().unwrap();
        assert_eq!(entries.len(), 6);
        for entry in entries {
            let text = |pointer| entry.pointer(pointer).and_then(Value::as_str).unwrap();
            let archive = root.path().join(text("/uri"));
            assert_eq!(sha256(&fs::read(&archive).unwrap()), text("/sha256"));
            let plugin = succeed(Command::new("tar").arg("-xzOf").arg(archive).arg(text("/bin")));
            assert_eq!(
                plugin,
                format!(
                    "decant for {}-{}",
                    text("/selector/matchLabels/os"),
                    text("/selector/matchLabels/arch")
                )
            );
        }
    }

    #[test]
    fn the_release_workflow_builds_for_every_platform() {
        let text = fs::read_to_string(format!("{SOURCE}/.github/workflows/release.yml")).unwrap();
        let workflow: Value = serde_saphyr::from_str(&text).unwrap();
        let matrix = workflow["jobs"]["build"]["strategy"]["matrix"]["include"].as_array().unwrap();
        let built: Vec<_> = matrix.iter().map(|job| job["platform"].as_str().unwrap()).collect();
        assert_eq!(built, Platform::ALL.map(|platform| platform.to_string()));
    }
}
