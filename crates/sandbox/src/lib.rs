//! A real Kubernetes control plane on loopback, with simulated kubelets, for tests, benchmarks and the demo.
//! The `real` module gives it real nodes instead.
//!
//! It shares no code with the product, so what it observes is an independent account. Its calls block, and
//! panic when the cluster misbehaves: whoever uses it wants to stop there.

mod app;
mod client;
mod control_plane;
mod credentials;
mod download;
mod flags;
mod flaky;
mod gate;
mod kubelet;
mod observer;
mod pool;
mod process;
mod programs;
mod prometheus;
mod proxy;
pub mod real;
mod registry;
mod release;
mod scene;
mod server;
mod shared;
pub mod soak;
mod storage;
mod time;

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

pub use self::app::{App, merge};
pub use self::client::{Client, Refusal};
pub use self::control_plane::{DISRUPTION_VARIABLE, Sandbox};
pub use self::credentials::AUDITED_USER;
pub use self::flaky::Flaky;
pub use self::gate::{GATE, eviction_review, gate_flags};
pub use self::kubelet::{Behaviour, Start};
pub use self::observer::Observer;
pub use self::pool::{NODE_DRAINS, POLICIES};
pub use self::process::Usage;
pub use self::programs::promtool;
pub use self::prometheus::Prometheus;
pub use self::proxy::{Fault, Hold, Proxy, Requests, Stall};
pub use self::registry::Registry;
pub use self::release::{CHART, Release, Replica, succeed};
pub use self::scene::Scene;
pub use self::server::{Server, base64};
pub use self::shared::Shared;
pub use self::storage::local_disk;
pub use self::time::{time_after, time_now};

static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .expect("a runtime starts")
});

/// Finds or installs the control plane's programs, ahead of the first sandbox.
pub fn install() -> anyhow::Result<()> {
    programs::Programs::find().and_then(|_| promtool()).map(drop)
}

/// Long enough for a loaded machine; a passing test never waits it out.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `probe` finds something, and panics with `what` if it never does.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    wait_up_to(PATIENCE, what, probe)
}

#[track_caller]
fn wait_up_to<T>(patience: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < patience, "timed out waiting for {what}");
        std::thread::sleep(
            (started.elapsed() / 5).clamp(Duration::from_millis(50), Duration::from_millis(250)),
        );
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Gives something that should not happen the time to happen, and returns early if it does.
pub fn allow_time_for(time: Duration, mut has_happened: impl FnMut() -> bool) {
    let started = Instant::now();
    wait_until("the time to pass", || has_happened() || started.elapsed() >= time);
}

/// Does the work for every item, and returns the results in order. Each thread takes the next item once it is free.
pub fn in_parallel<'i, T: Sync, R: Send>(
    items: &'i [T],
    threads: usize,
    work: impl Fn(&'i T) -> R + Sync,
) -> Vec<R> {
    assert!(threads > 0 || items.is_empty(), "there is work and no thread to do it");
    let queue = Mutex::new(items.iter().enumerate());
    let next = || queue.lock().expect("no holder panics").next();
    let work_through =
        || std::iter::from_fn(next).map(|(place, item)| (place, work(item))).collect::<Vec<_>>();
    let results: BTreeMap<usize, R> = std::thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|_| scope.spawn(work_through)).collect();
        running
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    results.into_values().collect()
}

/// The `ownerReferences` of an object that this one controls.
pub fn controlled_by(owner: &serde_json::Value) -> serde_json::Value {
    let metadata = &owner["metadata"];
    serde_json::json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"],
        "controller": true,
    }])
}

pub fn name_of(object: &serde_json::Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn is_terminating(object: &serde_json::Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn has_condition(object: &serde_json::Value, name: &str, status: &str) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == name && condition["status"] == status)
}

pub fn is_ready(pod: &serde_json::Value) -> bool {
    has_condition(pod, "Ready", "True") && !is_terminating(pod)
}

/// Whether Decant has taken the pod out of its Services.
pub fn is_withdrawn(pod: &serde_json::Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|it| it["type"] == "Ready" && it["status"] == "False" && it["reason"] == "DecantWithdrawn")
}
