//! Waits that end by themselves, and so are no reason to give up.

use std::time::Duration;

use crate::support::*;

#[test]
fn a_sibling_that_stops_within_its_grace_period_is_progress() {
    let db = App::stateful_set("db", 2).pod(json!({"terminationGracePeriodSeconds": 3600}));
    let scene = on_a(&[db]);
    scene.behave("db", Behaviour { stop: Some(Duration::from_secs(6)), ..Behaviour::default() });
    let observer = scene.observe();

    drain(&scene, "--ready-timeout 4s").exits(0);

    assert!(scene.pods_on("a").is_empty());
    assert_eq!(observer.lowest_ready()["db"], 1);
}

/// The API server lists a pod in `status.disruptedPods` before it deletes it. If the caller dies in between,
/// the pod runs on, and its budget counts it as gone for two minutes.
#[test]
fn an_eviction_that_never_completed_is_named_with_its_expiry() {
    let scene = on_a(&[web()]);
    let old_pod = name_of(&scene.pods()[0]).to_owned();
    let set_entry = |time: Option<&str>| {
        let status = json!({"status": {"disruptedPods": {&old_pod: time}}});
        scene.patch("poddisruptionbudgets/web/status", status);
    };
    let await_healthy = |count: usize| {
        wait_until("the budget to recount", || scene.budget_status("web")["currentHealthy"] == count);
    };
    let (killed, replacement) = drain_midway(&scene, "");
    drop(killed);
    let evicted_at = time_now();
    set_entry(Some(&evicted_at));
    await_healthy(0);
    scene.set_ready(&replacement, true);
    await_healthy(1);

    let running = start_drain(&scene, "");
    running.await_output("budget-exhausted");
    // As the disruption controller would, two minutes on.
    set_entry(None);
    let events = running.finish().exits(0).events();

    let event = events.iter().find(|event| event.to_string().contains("budget-exhausted")).unwrap();
    assert_eq!(event["type"], "waiting");
    let message = &finding(event, "budget-exhausted", "waiting")["message"];
    assert_mentions(message, "status.disruptedPods");
    assert_mentions(message, &old_pod);
    assert_mentions(message, &format!("until {}", time_after(&evicted_at, Duration::from_secs(120))));
}
