//! A NodeDrain's checks, against a real Prometheus.

use crate::support::*;

#[test]
fn a_firing_alert_holds_the_next_node_and_so_does_a_prometheus_that_is_down() {
    let scene = on_a_in(alone(), &[web()]);
    let release = Release::install(scene.sandbox.clone(), &["policy.settle=100ms", "policy.withdraw=100ms"]);
    let _operator = release.start(DECANT, &["--leader-elect=false"]);
    let mut prometheus = Prometheus::beside(&scene.sandbox);
    let check = |query: &str| json!([{"prometheus": {"url": prometheus.url, "query": query}}]);
    let (mistyped, firing) = (check("ALERTS{"), check(r#"ALERTS{alertstate="firing"}"#));
    prometheus.restart(false);

    let names = ["a", "b"].map(|node| scene.node_name(node));
    let spec = json!({"nodeNames": names, "returnWhen": "Rebooted", "ahead": 0, "checks": mistyped});
    let drain = scene.add_node_drain("pool", spec);
    let await_words =
        |words: &str| wait_until(words, || scene.client.get(&drain)["status"].to_string().contains(words));
    await_words("parse error");
    assert!(!is_cordoned(&scene, "a"));

    scene.client.patch(&drain, &json!({"spec": {"checks": firing}}));
    scene.await_condition(&scene.node_path("a"), "Drained");
    prometheus.restart(true);
    await_words(Prometheus::ALERT);
    scene.report_node("a", true, "second");
    await_words("\"Done\"");
    prometheus.stop();
    await_words("got no answer");
    assert!(!is_cordoned(&scene, "b"));

    // An alert that begins during a drain keeps that node from going down.
    scene.behave("web", Start::Unready);
    prometheus.restart(false);
    let replacement = await_pod_on(&scene, "a", "web");
    prometheus.restart(true);
    scene.set_ready(&replacement, true);
    await_words("and is tried again");
    assert!(
        scene.pods_on("b").is_empty()
            && !has_condition(&scene.client.get(&scene.node_path("b")), "Drained", "True")
    );
    prometheus.restart(false);
    scene.await_condition(&scene.node_path("b"), "Drained");
}
