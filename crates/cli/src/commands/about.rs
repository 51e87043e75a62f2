//! `decant explain` and `decant version`. Neither needs a cluster.

use std::env::consts::{ARCH, OS};
use std::io::Write;

use anyhow::Result;
use decant_rules::finding::Code;
use serde_json::json;

use super::reports::print;
use crate::args::Format;
use crate::exit::Exit;
use crate::render::explain;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const OLDEST_KUBERNETES: &str = "1.31";
const NEWEST_KUBERNETES: &str = "1.34";

pub fn explain(code: Option<Code>) -> Result<Exit> {
    anstream::stdout().write_all(code.map_or_else(explain::all, explain::one).as_bytes())?;
    Ok(Exit::Done)
}

pub fn version(format: Format) -> Result<Exit> {
    let kubernetes = json!({"oldest": OLDEST_KUBERNETES, "newest": NEWEST_KUBERNETES});
    let report = json!({"version": VERSION, "platform": format!("{OS}/{ARCH}"), "kubernetes": kubernetes});
    let text = |_| {
        format!("decant {VERSION} ({OS}/{ARCH}), for Kubernetes {OLDEST_KUBERNETES} to {NEWEST_KUBERNETES}\n")
    };
    print("Version", &report, format, text)?;
    Ok(Exit::Done)
}
