//! The replacement turns unready during `--settle`, and Decant's watches have not told it so.

use std::time::Duration;

use rustix::process::Signal;

use super::helpers::start_drain_through;
use crate::support::*;

const SETTLE: Duration = Duration::from_secs(4);

/// With no budget, nothing but Decant's own care protects the old pod.
fn unbudgeted_web() -> Scene {
    on_a(&[App::deployment("web", 1).with_service()])
}

/// Returns the drain and the replacement, once that serves and the drain is waiting out [`SETTLE`].
fn drain_until_settling(proxy: &Proxy, scene: &Scene) -> (Running, Value) {
    let flags = format!("--settle {}s --ready-timeout 12s", SETTLE.as_secs());
    let running = start_drain_through(proxy, scene, "a", &flags);
    running.await_output("settling");
    (running, await_pod_on(scene, "b", "web"))
}

#[track_caller]
fn assert_old_pod_kept_serving(running: Running, observer: &Observer) {
    let ran = running.finish();
    assert_eq!(observer.lowest_ready()["web"], 1, "the old pod went while its replacement was unready");
    assert_eq!(observer.lowest_serving("web"), 1);
    ran.exits(3).finding("replacement-not-ready", "blocking");
}

#[test]
fn a_suspended_drain_reads_afresh_before_it_evicts() {
    let scene = unbudgeted_web();
    let observer = scene.observe();
    let proxy = Proxy::start(&scene.sandbox);
    let (running, replacement) = drain_until_settling(&proxy, &scene);

    running.signal(Signal::STOP);
    // On waking, the expired timer races the news from the watch. This delay has the timer win every time.
    proxy.delay_watches(SETTLE + Duration::from_secs(1));
    scene.set_ready(&replacement, false);
    // A stopped process shows nothing to wait for: only the clock has to move.
    std::thread::sleep(SETTLE);
    running.signal(Signal::CONT);
    proxy.delay_watches(Duration::ZERO);

    assert_old_pod_kept_serving(running, &observer);
}

#[test]
fn a_drain_with_stalled_watches_reads_afresh_before_it_evicts() {
    let scene = unbudgeted_web();
    let observer = scene.observe();
    let proxy = Proxy::start(&scene.sandbox);
    let (running, replacement) = drain_until_settling(&proxy, &scene);

    let stall = proxy.stall_watches();
    scene.set_ready(&replacement, false);
    allow_time_for(SETTLE + Duration::from_secs(1), || !scene.pods_on("a").iter().any(is_ready));
    stall.release();

    assert_old_pod_kept_serving(running, &observer);
}
