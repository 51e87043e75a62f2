//! Beside a controller that undoes Decant's writes.

use std::time::Duration;

use crate::support::*;

const EVICTION_SURGE: &str = "evictionSurgeReplicas";

#[test]
fn a_taint_that_keeps_being_removed_is_backed_off_from_and_its_remover_is_named() {
    let scene = on_a(&[web()]);
    scene.add_node("c");
    scene.behave("web", Start::Unready);
    let running = start_drain(&scene, "@c");
    let path = format!("{}?fieldManager=gitops", scene.node_path("c"));
    let mut removals = 0;
    let mut remove = || {
        if scene.client.get(&scene.node_path("c"))["spec"]["taints"].to_string().contains("decant.dev/queued")
        {
            scene.client.patch(&path, &json!({"spec": {"taints": [{"key": "own", "effect": "NoSchedule"}]}}));
            removals += 1;
        }
        removals
    };
    wait_until("a fight", || remove() == 4);
    allow_time_for(Duration::from_secs(3), || remove() > 5);
    assert!(remove() <= 5);

    running.await_output("field manager gitops keeps undoing the taint");
    scene.set_ready(&await_pod_on(&scene, "b", "web"), true);
    running.finish().exits(0).finding("write-undone", "warning");
}

#[test]
fn a_standing_budget_that_has_lost_its_owner_stays_for_as_long_as_its_deployment() {
    let scene = on_a_in(alone(), &[App::deployment("web", 1), App::deployment("other", 1)]);
    [ENABLED, "decant.dev/protect"].iter().for_each(|key| label_namespace(&scene, key, Some("true")));
    let release = Release::install(scene.sandbox.clone(), &["controllers={protect}"]);
    let operator = release.start(DECANT, &["--leader-elect=false"]);
    let uid_of = |name: &str| {
        let budget = scene.client.try_get(&scene.path(&format!("poddisruptionbudgets/decant-{name}")));
        budget.ok().map(|budget| budget["metadata"]["uid"].clone())
    };
    let first = wait_for("the budget", || uid_of("web"));

    // As eviction-autoscaler does.
    scene.patch("poddisruptionbudgets/decant-web", json!({"metadata": {"ownerReferences": null}}));
    for _ in 0..4 {
        wait_for("the other budget", || uid_of("other"));
        scene.client.delete(&scene.path("poddisruptionbudgets/decant-other"));
    }
    wait_until("the fight to be told", || {
        json!(operator.log()).to_string().contains("keeps undoing its creation")
    });
    assert_eq!(uid_of("web"), Some(first));

    scene.client.delete(&scene.path("deployments/web"));
    wait_until("the budget to go", || uid_of("web").is_none());
}

fn scaled() -> App {
    App::deployment("web", 1).min_available(1).annotated(SURGE, "scale")
}

/// eviction-autoscaler's own answer to a cordon.
fn surge_to(scene: &Scene, replicas: usize) {
    let annotations = json!({EVICTION_SURGE: replicas.to_string()});
    scene.patch(
        "deployments/web",
        json!({"metadata": {"annotations": annotations}, "spec": {"replicas": replicas}}),
    );
}

#[test]
fn a_count_that_eviction_autoscaler_has_raised_is_left_to_it() {
    let scene = on_a(&[scaled()]);
    scene.cordon("a", true);
    surge_to(&scene, 2);
    scene.await_ready("web", 2);
    let ran = drain(&scene, "").exits(0);
    assert_eq!(ran.subjects("scaled-up"), [""; 0]);
    assert_mentions(&ran.finding("surge-limited", "warning")["message"], "eviction-autoscaler");
}

#[test]
fn a_count_that_it_has_raised_on_top_of_a_surge_is_reported() {
    let scene = on_a(&[scaled()]);
    let (running, _) = drain_midway(&scene, "");
    scene.behave("web", Behaviour::default());
    surge_to(&scene, 3);
    scene.set_ready(&await_pod_on(&scene, "b", "web"), true);
    scene.pods_on("b").iter().for_each(|pod| scene.set_ready(pod, true));
    assert_mentions(running.finish().exits(0).summary(), "may leave it at 2 in place of 1");
}
