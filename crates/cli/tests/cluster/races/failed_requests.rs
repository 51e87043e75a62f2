//! Requests that are refused, slow, or never answered.

use std::time::Duration;

use super::helpers::{SLOW_START, start_drain_through, surging_db};
use crate::support::*;

#[track_caller]
fn assert_never_reported(ran: &Ran, code: &str) {
    for event in ran.events() {
        let mut findings = event["findings"].as_array().into_iter().flatten();
        assert!(findings.all(|finding| finding["code"] != code), "{code} is in {event}");
    }
}

#[test]
fn an_eviction_whose_answer_is_lost_counts_as_made() {
    let scene = on_a(&[App::stateful_set("db", 2)]);
    scene.behave("db", SLOW_START);
    let observer = scene.observe();
    let proxy = Proxy::start(&scene.sandbox);
    let lost = proxy.lose_answer(Requests::post("/eviction"), 1);
    proxy.delay_watches(Duration::from_millis(200));

    let ran = start_drain_through(&proxy, &scene, "a", "--downtime never").finish().exits(0);

    assert_eq!(lost.hits(), 1);
    assert_eq!(observer.lowest_ready()["db"], 1, "both members were down at once");
    let summary = ran.events().pop().unwrap();
    assert_mentions(&summary["message"], "2 pods evicted");
}

#[test]
fn intents_are_written_and_not_reported() {
    let scene = on_a(&[App::stateful_set("db", 2)]);
    let changes = scene.client.changes(scene.path("pods"));

    let events = drain(&scene, "").exits(0).events();

    let has_intent = |pod: &Value| pod["metadata"]["annotations"]["decant.dev/evicting"].is_string();
    assert!(changes.try_iter().any(|(_, pod)| has_intent(&pod)));
    assert!(events.iter().all(|event| event["type"] != "declared" && event["type"] != "undeclared"));
}

#[test]
fn server_errors_on_scale_are_retried() {
    let scene = on_a(&[surging_db()]);
    let observer = scene.observe();
    let proxy = Proxy::start(&scene.sandbox);
    let errors = proxy.refuse(Requests::patch("/scale"), 500, 3);

    let ran =
        start_drain_through(&proxy, &scene, "a", "--settle 100ms --withdraw 100ms --timeout 30s").finish();

    assert_eq!(errors.hits(), 3);
    assert_never_reported(&ran, "surge-reverted");
    ran.exits(0);
    await_unscaled(&scene, "statefulsets/db", 1);
    assert_eq!(observer.lowest_ready()["db"], 1);
}

#[test]
fn a_watch_that_is_throttled_at_start_up_is_retried() {
    let scene = on_a(&[App::deployment("web", 1)]);
    let proxy = Proxy::start(&scene.sandbox);
    let throttled = proxy.refuse(Requests::watch("/nodes"), 429, 1);

    start_drain_through(&proxy, &scene, "a", "--settle 100ms --withdraw 100ms").finish().exits(0);

    assert_eq!(throttled.hits(), 1);
    assert!(scene.pods_on("a").is_empty());
}

#[test]
fn a_server_error_on_the_first_reading_ends_the_drain_before_its_cordon() {
    let scene = on_a(&[App::deployment("web", 1)]);
    let proxy = Proxy::start(&scene.sandbox);
    let _errors = proxy.refuse(Requests::get("/resourcequotas"), 500, usize::MAX);

    let ran = start_drain_through(&proxy, &scene, "a", "").finish().exits(1);

    assert!(ran.stderr.starts_with("error: cannot read resourcequotas: "), "{}", ran.stderr);
    assert!(!is_cordoned(&scene, "a"));
}

#[test]
fn a_list_that_is_still_being_read_is_a_wait_and_no_refusal() {
    // To tell whether `single` has somewhere to go, Decant lists the whole cluster's pods.
    // The pods of `db` and `web` have their turn while that list is on its way.
    let scene = on_a(&[
        App::deployment("single", 1).recreate(),
        App::stateful_set("db", 2),
        App::deployment("web", 1),
    ]);
    let proxy = Proxy::start(&scene.sandbox);
    let list = proxy.hold(Requests::get("/api/v1/pods").without("fieldSelector"));

    let running =
        start_drain_through(&proxy, &scene, "a", "--downtime brief --settle 100ms --withdraw 100ms");
    wait_until("the list of all pods to be asked for", || list.hits() >= 1);
    // Long enough for a wait to be printed, with any findings.
    allow_time_for(Duration::from_secs(4), || scene.pods_on("a").is_empty());
    list.release();
    let ran = running.finish().exits(0);

    assert_never_reported(&ran, "eviction-refused");
    assert_never_reported(&ran, "write-failed");
}
