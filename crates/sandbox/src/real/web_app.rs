//! Workloads that run the sample app.

use serde_json::json;

use crate::App;

/// What the images on the nodes are named under. No registry is behind it.
pub const IMAGE_PREFIX: &str = "sandbox.invalid";

/// What an app does when it is told to stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Abrupt,
    /// It stops listening, and finishes the requests that it has begun.
    Graceful,
    /// The same, after a `preStop` sleep of 5 s.
    PreStop,
}

impl Exit {
    pub const ALL: [Self; 3] = [Self::Abrupt, Self::Graceful, Self::PreStop];

    pub fn name(self) -> &'static str {
        match self {
            Self::Abrupt => "abrupt",
            Self::Graceful => "graceful",
            Self::PreStop => "prestop",
        }
    }
}

pub(super) fn sample_image() -> String {
    format!("{IMAGE_PREFIX}/sample-app:{}", env!("CARGO_PKG_VERSION"))
}

/// The workload, running the sample app behind a Service.
pub fn web_app(workload: App, exit: Exit) -> App {
    let argument = if exit == Exit::Abrupt { "abrupt" } else { "graceful" };
    let probe = json!({"httpGet": {"path": "/ready", "port": 80}, "periodSeconds": 1, "timeoutSeconds": 3});
    let lifecycle = (exit == Exit::PreStop).then(|| json!({"preStop": {"sleep": {"seconds": 5}}}));
    let container =
        json!({"image": sample_image(), "args": [argument], "readinessProbe": probe, "lifecycle": lifecycle});
    workload.with_service().container(container)
}
