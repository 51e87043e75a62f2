//! The operator as a process: leading, standing by, stopping, and being installed and removed.

use std::process::Command;

use rustix::process::Signal;

use crate::support::*;

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/decant/leases/decant";

fn installed(apps: &[App]) -> (Release, Scene) {
    let scene = on_a_in(alone(), apps);
    (
        Release::install(
            scene.sandbox.clone(),
            &["allNamespaces=true", "policy.settle=100ms", "policy.withdraw=100ms"],
        ),
        scene,
    )
}

#[test]
fn a_standby_finishes_the_move_of_a_leader_that_is_killed() {
    let (release, scene) = installed(&[web()]);
    let leader = release.start(DECANT, &["--lease-duration=6s"]);
    leader.await_log("leading");
    let standby = release.start(DECANT, &[]);
    standby.await_ready();
    assert_eq!((leader.metric("decant_leader"), standby.metric("decant_leader")), (1.0, 0.0));
    assert!(standby.get("/healthz").starts_with("HTTP/1.0 200"));
    // The restricted Pod Security Standard has admitted the chart's own pods.
    wait_until("the chart's two pods", || scene.client.list("/api/v1/namespaces/decant/pods").len() == 2);

    let observer = scene.observe();
    scene.behave("web", Start::Unready);
    scene.cordon("a", true);
    let replacement = await_pod_on(&scene, "b", "web");
    drop(leader);
    scene.set_ready(&replacement, true);
    wait_until("the move to end", || scene.pods_on("a").is_empty());
    assert_eq!((observer.created("web"), observer.lowest_ready()["web"]), (1, 1));
}

#[test]
fn a_leader_that_cannot_renew_stops_before_its_lease_ends_and_one_that_is_stopped_resigns() {
    let (release, scene) = installed(&[web()]);
    let cut_off = release.start(DECANT, &["--lease-duration=6s"]);
    cut_off.await_log("leading");
    let binding = "/apis/rbac.authorization.k8s.io/v1/namespaces/decant/rolebindings/decant-lease";
    let subjects = scene.client.get(binding)["subjects"].take();
    scene.client.patch(binding, &json!({"subjects": null}));
    let time = |value: &Value| value.as_str().unwrap().parse::<decant_model::time::Timestamp>().unwrap();
    let stopped = time(&cut_off.await_log("no longer leading")["timestamp"]);
    assert!(stopped.duration_since(time(&scene.client.get(LEASE)["spec"]["renewTime"])).as_secs() < 6);
    scene.cordon("a", true);
    let seen = cut_off.log().len();
    wait_until("two more tries at the lease", || cut_off.log().len() > seen + 1);
    assert!(!is_handed_over(&scene.pods()[0]));

    drop(cut_off);
    scene.client.patch(binding, &json!({"subjects": subjects}));
    let mut command = Command::new(DECANT);
    command.args(release.operator_arguments());
    let successor = Running::start(command);
    wait_until("the successor to move the pod", || scene.pods_on("a").is_empty());
    successor.signal(Signal::TERM);
    successor.finish().exits(0);
    assert!(scene.client.get(LEASE)["spec"]["holderIdentity"].is_null());
}

#[test]
fn a_failed_move_backs_off_and_then_nothing_is_written() {
    let (release, scene) = installed(&[web(), App::deployment("api", 1).min_available(1)]);
    let operator = release.start(DECANT, &["--ready-timeout=3s", "--max-extra-pods=1"]);
    let observer = scene.observe();
    scene.behave("", Start::Unready);
    scene.cordon("a", true);
    assert_mentions(&await_event(&scene, "ReplacementNotReady")["message"], "is not ready yet");
    wait_until("both to back off", || {
        assert!(operator.metric("decant_extra_pods") <= 1.0);
        scene.get("evictionautoscalers").to_string().matches(r#""blockedBy":"retry-pending"#).count() == 2
            && scene.pods().len() == 2
    });

    let counts = || {
        ["decant_writes_total{result=\"done\"}", "decant_watch_events_ignored_total"]
            .map(|series| operator.metric(series))
    };
    wait_until("the blockage to be timed", || operator.metric("decant_longest_blocked_seconds") >= 6.0);
    let [writes, ignored] = counts();
    // From another field manager than the cordon's, whose last write is something that Decant reads.
    let node = format!("{}?fieldManager=heartbeat", scene.node_path("a"));
    for beat in 0..50 {
        scene.client.patch(&node, &json!({"metadata": {"annotations": {"beat": beat.to_string()}}}));
    }
    wait_until("the noise to be ignored", || counts()[1] >= ignored + 50.0);
    assert_eq!((counts()[0], observer.created("web"), observer.created("api")), (writes, 1, 1));

    scene.cordon("a", false);
    wait_until("the back-off to go with the cordon", || {
        !scene.get("pods").to_string().contains("decant.dev")
    });
}

#[test]
fn a_bad_flag_or_value_stops_start_up() {
    let scene = Scene::shared();
    for flag in [
        "--controllers=nonsense",
        "--metrics-addr=everywhere",
        "--leaving-taint=*",
        "--lease-duration=1s",
        "--ready-timeout=0s",
    ] {
        assert_mentions(
            run(&scene, &format!("operator {flag}")).exits(2).stderr,
            flag.split('=').next().unwrap(),
        );
    }
    let render = |value: &str| {
        scene
            .sandbox
            .helm()
            .args(["template", CHART, "--kube-version=1.34.0", "--set", value])
            .output()
            .unwrap()
    };
    assert_mentions(String::from_utf8_lossy(&render("policy.setle=1s").stderr), "setle");
    assert_mentions(String::from_utf8_lossy(&render("monitoring=true").stdout), "DecantHasNoLeader");
    for (value, has_budget) in [("true", true), ("null", true), ("false", false)] {
        let chart = render(&format!("podDisruptionBudget={value}")).stdout;
        let chart = String::from_utf8_lossy(&chart);
        assert!(chart.contains("kind: Deployment"));
        assert_eq!(chart.contains("kind: PodDisruptionBudget"), has_budget, "{value}");
    }
}
