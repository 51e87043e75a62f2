//! An operator that only says what it would do.

use crate::support::*;

#[test]
fn it_tells_what_it_would_do_and_writes_only_events_and_statuses() {
    let apps = [web(), App::deployment("single", 1)];
    let scene = on_a_in(alone(), &apps);
    label_namespace(&scene, "decant.dev/protect", Some("true"));
    let values = ["observe=true", "allNamespaces=true", "controllers={gate,drains,protect}"];
    let [listen, register] = gate_flags();
    let operator = Release::install(scene.sandbox.clone(), &values).start(DECANT, &[&listen, &register]);
    operator.await_ready();
    let budgeted = scene.pods_of("web");
    let await_told = |words: &str| {
        let path = scene.path("events?fieldSelector=reason%3DObserved");
        wait_until(words, || json!(scene.client.list(&path)).to_string().contains(words));
    };

    await_told("decant-single: Decant only observes, and would go ahead with its creation");
    scene.cordon("a", true);
    await_told("would go ahead with the handover");
    wait_until("the gate to be asked", || {
        evict(&scene, "nobody", true).is_err()
            && operator.metric("decant_gate_answers_total{answer=\"admitted\"}") > 0.0
    });
    evict(&scene, name_of(&scene.pods_of("single")[0]), false).unwrap();
    await_told("wait to evict it");
    let drain = scene.add_node_drain("pool", json!({"nodeNames": [scene.node_name("b")]}));
    wait_until("its status", || scene.client.get(&drain)["status"].to_string().contains("Observing"));

    assert_eq!(operator.metric("decant_events_total{reason=\"Observed\"}"), 3.0);
    assert_eq!(scene.pods_of("web"), budgeted);
    assert_eq!(scene.client.list(&scene.path("poddisruptionbudgets")).len(), 1);
    assert_eq!(scene.client.get(&scene.node_path("b"))["spec"], json!({}));
    assert!(scene.client.get(&drain)["metadata"]["finalizers"].is_null());
}
