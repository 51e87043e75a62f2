//! Tries both ways to install, through the real kubectl.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use decant_sandbox::{App, Sandbox, Scene, succeed};

pub fn try_installs(archive: &Path) -> Result<()> {
    let unpacked = tempfile::tempdir()?;
    succeed(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(unpacked.path()));
    let installed = tempfile::tempdir()?;
    cargo_install(installed.path())?;

    let sandbox = Sandbox::start()?;
    try_programs(&Scene::new(sandbox.clone(), "archive"), unpacked.path())?;
    try_programs(&Scene::new(sandbox, "cargo-install"), &installed.path().join("bin"))
}

/// It installs the last commit.
fn cargo_install(root: &Path) -> Result<()> {
    let here = std::env::current_dir()?;
    let mut install = crate::build::cargo();
    install.args(["install", "--locked", "--git", &format!("file://{}", here.display()), "kubectl-decant"]);
    // The target folder is given only to reuse the dependencies that are already built.
    install.arg("--root").arg(root).arg("--target-dir").arg(here.join("target"));
    ensure!(install.status()?.success(), "cargo install failed");
    Ok(())
}

fn try_programs(scene: &Scene, programs: &Path) -> Result<()> {
    scene.add_node("old");
    scene.deploy(&[App::deployment("web", 1).min_available(1)]);
    scene.add_node("new");
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").context("no PATH")?);
    let kubectl = |words: &[&str]| {
        succeed(scene.sandbox.kubectl().env("PATH", &path).current_dir(programs).args(words))
    };

    let node = scene.node_name("old");
    ensure!(
        kubectl(&["__complete", "decant", "drain", ""]).contains(&node),
        "{} completes no node",
        scene.name
    );
    print!("{}", kubectl(&["decant", "drain", &node]));
    ensure!(scene.pods_on("old").is_empty(), "{} did not drain the node", scene.name);
    Ok(())
}
