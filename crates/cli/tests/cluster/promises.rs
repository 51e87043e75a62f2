//! The main promise, under each form of budget.

use crate::support::*;

#[track_caller]
fn assert_drains_unharmed(apps: &[App], flags: &str) {
    let scene = on_a(apps);
    let observer = scene.observe();
    drain(&scene, flags).exits(0);
    assert!(scene.pods_on("a").is_empty());
    for App { name, replicas, .. } in apps {
        assert_eq!(observer.lowest_ready()[name], *replicas, "{name} lost a ready pod");
        assert_eq!(observer.created(name), *replicas, "{name} made more than one new pod for each moved");
        assert_eq!(scene.get(&format!("deployments/{name}"))["metadata"]["generation"], 1);
    }
}

#[test]
fn every_ordinary_budget_drains_without_losing_a_ready_pod() {
    let apps = [
        App::deployment("min-1", 1).min_available(1),
        App::deployment("min-half", 2).min_available("50%"),
        App::deployment("min-80", 2).min_available("80%"),
        App::deployment("max-1", 3).max_unavailable(1).max_surge("100%"),
        App::deployment("max-tenth", 3).max_unavailable("10%"),
        App::deployment("unguarded", 2),
    ];
    assert_drains_unharmed(&apps, "");
}

#[test]
fn zero_budgets_drain_when_allowed() {
    let apps =
        [App::deployment("max-0", 2).max_unavailable(0), App::deployment("min-all", 2).min_available("100%")];
    assert_drains_unharmed(&apps, "--allow-zero-budgets");
}

#[test]
fn one_blocked_pod_does_not_hold_up_the_rest() {
    let scene = on_a(&[App::deployment("frozen", 1).max_unavailable(0), web()]);
    let running = start_drain(&scene, "");
    running.await_output("budget-zero");
    wait_until("web to move", || scene.pods_on("a").len() == 1);
    assert_eq!(scene.pods_on("a")[0]["metadata"]["labels"]["app"], "frozen");

    scene.patch("deployments/frozen", json!({"metadata": {"annotations": {"decant.dev/surge": "handover"}}}));
    running.finish().exits(0);
}

#[test]
fn a_replacement_that_never_starts_stops_further_evictions() {
    let scene = on_a(&[App::stateful_set("db", 3)]);
    scene.behave("db", Start::Crashes);
    let ran = drain(&scene, "--ready-timeout 4s").exits(3);
    assert_mentions(&ran.finding("replacement-not-ready", "blocking")["message"], "CrashLoopBackOff");
    assert_eq!(scene.pods_on("a").len(), 2);
}

#[test]
fn a_last_pod_on_a_local_disk_goes_only_with_downtime_any() {
    let scene = Scene::shared();
    let app =
        with_claim(&scene, App::stateful_set("db", 1), "ReadWriteOnce", local_disk(&scene.node_name("a")));
    let scene = on_a_in(scene, &[app]);
    drain(&scene, "").exits(3).finding("last-ready-pod", "blocking");
    drain(&scene, "--downtime any").exits(0).finding("volume-pinned", "warning");
}

#[test]
fn a_refused_pod_does_not_hold_up_its_siblings() {
    let scene = on_a(&[App::stateful_set("db", 2)]);
    let selector = json!({"matchLabels": {"statefulset.kubernetes.io/pod-name": "db-0"}});
    scene.add_budget("primary", "", json!({"maxUnavailable": 0, "selector": selector}));
    let _running = start_drain(&scene, "");
    assert_eq!(name_of(&await_pod_on(&scene, "b", "db")), "db-1");
}
