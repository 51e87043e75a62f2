//! Decant in place of Kubernetes' disruption controller.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

fn start(sandbox: Arc<Sandbox>) -> (Release, Replica) {
    sandbox.drop_disruption_controller().unwrap();
    let release = Release::install(sandbox, &["controllers={disruption}"]);
    let replica = release.start(DECANT, &[]);
    (release, replica)
}

static CONTROLLER: Shared<(Release, Replica)> = Shared::new(|| Arc::new(start(Sandbox::start().unwrap())));

fn scene(apps: &[App]) -> Scene {
    on_a_in(Scene::numbered(CONTROLLER.get().0.sandbox.clone()), apps)
}

#[track_caller]
fn await_status(scene: &Scene, budget: &str, field: &str, value: usize) {
    wait_until(&format!("{budget}'s {field} to be {value}"), || scene.budget_status(budget)[field] == value);
}

#[test]
fn fifty_evictions_at_once_spend_a_budget_of_one_exactly_once() {
    let scene = scene(&[App::deployment("web", 50).max_unavailable(1)]);
    // Only the test makes a replacement ready, so nothing reopens the budget within a round.
    scene.behave("web", Start::Unready);
    let is_over = AtomicBool::new(false);
    std::thread::scope(|threads| {
        // Pods that the budget counts come and go, and each has the controller compute it again.
        threads.spawn(|| {
            for number in (0..1000).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                let metadata = json!({"name": format!("churn-{number}"), "labels": {"app": "web"}});
                scene.create(
                    "pods",
                    json!({"metadata": metadata, "spec": scene.pod_spec(json!({"schedulerName": "none"}))}),
                );
                scene.client.delete(&scene.path(&format!("pods/churn-{number}")));
            }
        });
        for round in seeds(10) {
            await_status(&scene, "web", "disruptionsAllowed", 1);
            let pods: Vec<_> = scene.pods().into_iter().filter(is_ready).collect();
            let granted = in_parallel(&pods, 50, |pod| evict(&scene, name_of(pod), false).is_ok());
            assert_eq!((pods.len(), granted.iter().filter(|it| **it).count()), (50, 1), "round {round}");
            let is_new =
                |pod: &Value| pod["status"]["phase"] == "Running" && !has_condition(pod, "Ready", "True");
            scene.set_ready(&wait_for("the replacement", || scene.pods().into_iter().find(is_new)), true);
        }
        is_over.store(true, Ordering::Relaxed);
    });
}

#[test]
fn every_budget_that_a_pod_leaves_or_an_owner_resizes_is_brought_up_to_date() {
    let scene = scene(&[App::deployment("web", 2).max_unavailable(1)]);
    let pod = scene.add_pod("lone", json!({}));
    ["first", "second"].iter().for_each(|name| scene.add_budget(name, "lone", json!({"maxUnavailable": 1})));
    ["first", "second"].iter().for_each(|name| await_status(&scene, name, "currentHealthy", 1));
    await_event(&scene, "UnmanagedPods");
    assert_eq!(
        await_event(&scene, "MultiplePodDisruptionBudgets")["involvedObject"]["uid"],
        pod["metadata"]["uid"]
    );
    scene.patch("pods/lone", json!({"metadata": {"labels": {"app": "other"}}}));
    ["first", "second"].iter().for_each(|name| await_status(&scene, name, "currentHealthy", 0));
    await_event(&scene, "NoPods");

    // With no pod to be created, only the owner's own change can wake its budget.
    scene.create("resourcequotas", json!({"metadata": {"name": "full"}, "spec": {"hard": {"pods": 0}}}));
    scene.patch("deployments/web", json!({"spec": {"replicas": 5}}));
    await_status(&scene, "web", "desiredHealthy", 4);
}

#[test]
fn stale_entries_and_conditions_expire_and_other_conditions_stay() {
    const LONG_AGO: &str = "2020-01-01T00:00:00Z";
    let scene = scene(&[App::deployment("web", 2).max_unavailable(1)]);
    let pods = scene.pods();
    let theirs = json!({"type": "Audited", "status": "True", "reason": "Yes", "message": "", "lastTransitionTime": LONG_AGO});
    let status = json!({"disruptedPods": {name_of(&pods[0]): LONG_AGO}, "conditions": [theirs]});
    scene.patch("poddisruptionbudgets/web/status", json!({"status": status}));
    assert_eq!(await_event(&scene, "NotDeleted")["involvedObject"]["name"], name_of(&pods[0]));
    let budget = scene.get("poddisruptionbudgets/web");
    assert!(budget["status"]["disruptedPods"].is_null());
    assert!(has_condition(&budget, "Audited", "True") && has_condition(&budget, "DisruptionAllowed", "True"));

    for (pod, reason) in pods.iter().zip(["TerminationByKubelet", "PreemptionByScheduler"]) {
        let target = json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": LONG_AGO});
        scene.patch(
            &format!("pods/{}/status", name_of(pod)),
            json!({"status": {"conditions": [target, {"type": "Ready", "status": "True"}]}}),
        );
    }
    wait_until("the stale condition to end", || has_condition(&scene.pods()[1], "DisruptionTarget", "False"));
    assert!(has_condition(&scene.pods()[0], "DisruptionTarget", "True") && scene.pods().iter().all(is_ready));
}

#[test]
fn a_failed_sync_allows_nothing_and_another_writer_is_named() {
    let scene = scene(&[App::deployment("web", 2).max_unavailable(1)]);
    scene.patch(
        "poddisruptionbudgets/web/status?fieldManager=rival",
        json!({"status": {"currentHealthy": 3, "disruptionsAllowed": 2}}),
    );
    assert_mentions(&await_event(&scene, "AnotherDisruptionController")["message"], "rival writes");
    await_status(&scene, "web", "disruptionsAllowed", 1);

    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": scene.pod_spec(json!({"restartPolicy": "Never"}))});
    scene.create("jobs", json!({"metadata": {"name": "migrate"}, "spec": {"template": template}}));
    assert_mentions(&await_event(&scene, "CalculateExpectedPodCountFailed")["message"], "migrate");
    await_status(&scene, "web", "disruptionsAllowed", 0);
    assert_eq!(scene.budget_status("web")["expectedPods"], 2);
}

#[test]
fn two_thousand_updates_that_change_nothing_we_read_cause_no_decision_and_no_write() {
    let (release, controller) = start(Sandbox::start().unwrap());
    let scene =
        on_a_in(Scene::numbered(release.sandbox.clone()), &[App::deployment("web", 4).max_unavailable(1)]);
    ["kube-controller-manager", "kube-scheduler"].iter().for_each(|name| scene.sandbox.stop(name));
    scene.sandbox.stop_kubelets();
    let counts = || {
        ["decision_passes_total", "writes_total{result=\"done\"}"]
            .map(|it| controller.metric(&format!("decant_{it}")))
    };
    let make_noise = |beats: std::ops::Range<u32>| {
        let target = controller.metric("decant_watch_events_ignored_total") + 4.0 * beats.len() as f64;
        in_parallel(&scene.pods(), 4, |pod| {
            for beat in beats.clone() {
                scene.patch(
                    &format!("pods/{}", name_of(pod)),
                    json!({"metadata": {"annotations": {"beat": beat.to_string()}}}),
                );
            }
        });
        wait_until("the noise to arrive", || {
            controller.metric("decant_watch_events_ignored_total") >= target
        });
    };
    // Whatever the set-up caused has been decided on by the time that this has arrived.
    make_noise(0..100);
    let before = counts();
    make_noise(100..600);
    assert_eq!(counts(), before);
}
