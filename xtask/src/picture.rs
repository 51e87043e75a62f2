//! The README's picture of a forecast. It differs from one browser to the next, so `gen --check` leaves it out.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::snapshot::example;

const PICTURE: &str = "docs/forecast.png";

pub fn run(decant: &Path) -> Result<()> {
    let folder = Path::new("target/picture");
    std::fs::create_dir_all(folder)?;
    let folder = folder.canonicalize()?;
    let (snapshot, page) = (folder.join("example.json"), folder.join("forecast.html"));
    example::write(&snapshot)?;
    let mut forecast = Command::new(decant);
    forecast
        .args(["forecast", "--drainer", "kubectl", "--node-time", "3m", "-o", "html", "-f"])
        .arg(&snapshot);
    ensure!(forecast.stdout(File::create(&page)?).status()?.success(), "the forecast failed");

    let profile = tempfile::tempdir()?;
    let mut browser = Command::new("chromium");
    browser.args(["--headless", "--disable-gpu", "--no-first-run", "--hide-scrollbars"]);
    browser.args(["--disable-background-networking", "--disable-component-update", "--disable-sync"]);
    // Chromium refuses to start its sandbox as root.
    browser.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    browser.args(["--window-size=980,860", "--force-device-scale-factor=1.5"]);
    browser.arg(format!("--user-data-dir={}", profile.path().display()));
    browser.arg(format!("--screenshot={PICTURE}")).arg(&page).stderr(Stdio::null());
    ensure!(browser.status().context("cannot run chromium")?.success(), "chromium failed");
    println!("{PICTURE} shows {}", page.display());
    Ok(())
}
