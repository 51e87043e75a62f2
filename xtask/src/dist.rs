//! The release archive for this platform, and a trial of both ways to install.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use decant_sandbox::{App, Sandbox, Scene, succeed};
use serde_json::json;
use sha2::{Digest, Sha256};

const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));
const FILES: [&str; 4] = ["kubectl-decant", "decant", "LICENSE", "README.md"];

pub fn run(decant: &Path, base_url: Option<String>, verify: bool) -> Result<()> {
    // As Go, and so krew, names them.
    let os = std::env::consts::OS.replace("macos", "darwin");
    let arch = go_architecture();
    let (folder, name) = (Path::new("target/dist"), format!("decant-{VERSION}-{os}-{arch}.tar.gz"));
    let (archive, staging) = (folder.join(&name), tempfile::tempdir()?);
    fs::create_dir_all(folder)?;
    let [plugin, short_name, documents @ ..] = FILES;
    fs::copy(decant, staging.path().join(plugin))?;
    // krew unpacks no links, and needs only the plugin.
    fs::copy(decant, staging.path().join(short_name))?;
    documents.iter().try_for_each(|file| fs::copy(file, staging.path().join(file)).map(drop))?;
    succeed(Command::new("tar").arg("-czf").arg(&archive).arg("-C").arg(staging.path()).args(FILES));

    let sha256 = sha256(&fs::read(&archive)?);
    fs::write(folder.join(format!("{name}.sha256")), format!("{sha256}  {name}\n"))?;
    let platform = json!({
        "selector": {"matchLabels": {"os": os, "arch": arch}}, "sha256": sha256, "bin": plugin,
        "uri": base_url.map_or_else(|| name.clone(), |url| format!("{}/{name}", url.trim_end_matches('/'))),
        "files": ([plugin, "LICENSE"].map(|file| json!({"from": file, "to": "."}))),
    });
    let spec = json!({
        "version": VERSION, "shortDescription": "Drain nodes without downtime or getting stuck", "platforms": [platform],
        "description": "Starts each pod's replacement before evicting it, and explains in advance what will block a drain.",
    });
    let manifest = json!({"apiVersion": "krew.googlecontainertools.github.com/v1alpha2", "kind": "Plugin", "metadata": {"name": "decant"}, "spec": spec});
    fs::write(folder.join("decant.yaml"), serde_saphyr::to_string(&manifest)?)?;
    println!("Wrote {}, its checksum and decant.yaml", archive.display());
    if verify { try_installs(&archive) } else { Ok(()) }
}

pub fn go_architecture() -> String {
    std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64")
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn try_installs(archive: &Path) -> Result<()> {
    let (unpacked, installed, here) = (tempfile::tempdir()?, tempfile::tempdir()?, std::env::current_dir()?);
    succeed(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(unpacked.path()));
    let mut install = crate::build::cargo();
    install
        .args([
            "install",
            "--locked",
            "--git",
            &format!("file://{}", here.display()),
            "kubectl-decant",
            "--root",
        ])
        .arg(installed.path());
    // Only to reuse the dependencies that are already built.
    ensure!(install.arg("--target-dir").arg(here.join("target")).status()?.success(), "cargo install failed");

    let sandbox = Sandbox::start()?;
    for (way, programs) in
        [("archive", unpacked.path().to_owned()), ("cargo-install", installed.path().join("bin"))]
    {
        let scene = Scene::new(sandbox.clone(), way);
        scene.add_node("old");
        scene.deploy(&[App::deployment("web", 1).min_available(1)]);
        scene.add_node("new");
        let path = std::env::join_paths(
            std::iter::once(programs)
                .chain(std::env::split_paths(&std::env::var_os("PATH").context("no PATH")?)),
        )?;
        let mut kubectl = sandbox.kubectl();
        print!(
            "{}",
            succeed(kubectl.env("PATH", path).current_dir(unpacked.path()).args([
                "decant",
                "drain",
                &scene.node_name("old")
            ]))
        );
        ensure!(scene.pods_on("old").is_empty(), "the {way} did not drain the node");
    }
    Ok(())
}
