//! Nodes that will be gone regardless, and nodes that load balancers need time to drop.

use decant_model::time::{Period, Timestamp};

use crate::support::*;

fn with_grace(app: App, seconds: u32) -> App {
    app.pod(json!({"terminationGracePeriodSeconds": seconds}))
}

#[track_caller]
fn time_of(ran: &Ran, event_type: &str) -> Timestamp {
    let event = ran.events().into_iter().find(|event| event["type"] == event_type).unwrap();
    event["time"].as_str().unwrap().parse().unwrap()
}

#[test]
fn replacements_start_at_once_beyond_max_surge() {
    let scene = on_a(&[App::deployment("web", 3).max_surge(1).with_service()]);
    let observer = scene.observe();
    scene.behave("web", Start::Unready);
    let running = start_drain(&scene, "--deadline 10m");
    wait_until("every replacement to run", || {
        scene.pods_on("b").iter().filter(|it| it["status"]["phase"] == "Running").count() == 3
    });
    for pod in scene.pods_on("b") {
        scene.set_ready(&pod, true);
    }
    let overridden = running.finish().exits(0).finding("deadline-override", "warning");
    assert_mentions(&overridden["message"], "maxSurge");
    assert_eq!(observer.lowest_ready()["web"], 3);
}

#[test]
fn a_pod_whose_replacement_is_late_goes_in_time_for_its_grace_period() {
    let scene = on_a(&[with_grace(App::deployment("web", 1), 300)]);
    scene.behave("web", Start::Unready);
    let started = Timestamp::now();
    let ran = drain(&scene, "--deadline 305s --downtime never").exits(0);
    assert!(time_of(&ran, "evicted") >= Period::seconds(4).after(started));
    assert_mentions(&ran.finding("deadline-override", "warning")["message"], "downtime of never");
    assert_eq!(ran.summary()["notBack"][0]["name"], "web");
}

#[test]
fn a_notice_shorter_than_the_grace_period_still_starts_the_replacements_that_open_a_budget() {
    let handed_over = App::deployment("web", 2).min_available(2).with_service();
    let scaled = App::stateful_set("db", 1).min_available(1).annotated(SURGE, "scale");
    let scene = on_a(&[with_grace(handed_over, 600), with_grace(scaled, 600)]);
    report(&scene, "plan @a --deadline 5m", 0);
    let observer = scene.observe();
    drain(&scene, "--deadline 5m").exits(0);
    assert_eq!(Vec::from_iter(observer.lowest_ready().into_values()), [1, 2]);
    await_unscaled(&scene, "statefulsets/db", 1);
}

#[test]
fn a_closed_budget_holds_past_the_deadline_unless_deletion_is_allowed() {
    let scene = on_a(&[with_grace(App::stateful_set("db", 1).min_available(1), 1)]);
    let before = scene.pods();
    drain(&scene, "--deadline 3s").exits(3);
    assert_eq!(uids(&scene.pods()), uids(&before));

    let ran = drain(&scene, "--deadline 3s --on-deadline delete").exits(0);
    assert_mentions(&ran.finding("deadline-override", "warning")["message"], "it was deleted");
    assert_mentions(run(&scene, "drain @a --on-deadline delete").exits(2).stderr, "--deadline");
}

#[test]
fn a_node_is_drained_only_once_its_load_balancers_have_had_their_time() {
    let scene = on_a(&[]);
    let ran = drain(&scene, "--exclude-from-load-balancers --load-balancer-delay 2s").exits(0);
    let delay = Period::between(time_of(&ran, "excluded"), time_of(&ran, "drained"));
    assert!(delay >= Period::millis(1_900), "{delay}");
    drain(&scene, "--exclude-from-load-balancers --load-balancer-delay 1h --deadline 1s").exits(0);
    assert_mentions(
        run(&scene, "drain @a --load-balancer-delay 2s").exits(2).stderr,
        "--exclude-from-load-balancers",
    );
}

#[test]
fn a_pod_that_goes_last_has_its_replacement_started_at_once() {
    let scene = on_a(&[App::deployment("dns", 1), App::deployment("web", 1)]);
    scene.behave("web", Start::Unready);
    let _running = start_default_drain(&scene, "--deadline 10m --last app=dns");
    scene.await_ready("dns", 2);
    assert_eq!(uids(&scene.pods_on("a")).len(), 2);
}
