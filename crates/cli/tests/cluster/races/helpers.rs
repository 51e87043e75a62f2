//! What several of these tests share.

use std::time::Duration;

use crate::support::*;

/// Slow enough that two pods evicted in quick succession are seen to be down together.
pub const SLOW_START: Start = Start::ReadyAfter(Duration::from_secs(1));

/// Starts draining a node by way of the proxy, with JSON events.
pub fn start_drain_through(proxy: &Proxy, scene: &Scene, node: &str, flags: &str) -> Running {
    let mut command = decant(scene, &format!("drain @{node} -o json {flags}"));
    command.env("KUBECONFIG", proxy.kubeconfig());
    Running::start(command)
}

/// A StatefulSet whose one member can be moved only by a scale surge.
pub fn surging_db() -> App {
    App::stateful_set("db", 1).min_available(1).annotated(SURGE, "scale")
}
