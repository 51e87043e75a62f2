//! What a drain does to requests.

use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn a_drain_fails_no_request_and_without_withdrawal_it_does() {
    on_real_nodes(|cluster| {
        let scene = &cluster.scene;
        let apps = [
            web_app(App::deployment("one", 1).min_available(1), Exit::Abrupt),
            web_app(App::deployment("two", 2).max_unavailable(1).max_surge(2), Exit::Graceful),
            web_app(App::deployment("sleeper", 1), Exit::PreStop),
            web_app(App::stateful_set("members", 2).max_unavailable(1), Exit::Abrupt),
        ];
        cluster.deploy_on_a(&apps);
        let drain = |line: &str| {
            let load = cluster.load(&apps, REQUESTS_PER_SECOND);
            let ran = run(scene, line).exits(0);
            cluster.await_routes(&apps);
            (ran, load.stop())
        };

        let (ran, requests) = drain("drain @a -o json");
        assert_none_failed(scene, &requests, 1_000);
        let is_withdrawn = |app| ran.subjects("withdrawn").iter().any(|pod| pod.starts_with(app));
        assert_eq!(["one", "two", "sleeper", "members"].map(is_withdrawn), [true, true, false, true]);

        scene.cordon("a", false);
        let (_, requests) = drain("drain @b --withdraw 0");
        assert!(requests.routed().failed() > 0, "no request failed");
    });
}

#[test]
fn a_withdrawn_pod_serves_again_after_a_kill_and_when_its_replacement_fails() {
    on_real_nodes(|cluster| {
        let scene = &cluster.scene;
        let probe = json!({"readinessProbe": {"failureThreshold": 1}});
        let apps = [web_app(App::deployment("web", 1), Exit::Abrupt).container(probe)];
        cluster.deploy_on_a(&apps);

        let running = Running::start(decant(scene, "drain @a --withdraw 8s"));
        let old = await_withdrawn(scene, "web");
        wait_until("its Service to drop it", || !serves(scene, "web", &old));
        drop(running);
        let killed = Instant::now();
        wait_until("the kubelet to restore it", || serves(scene, "web", &old));
        assert!(killed.elapsed() < Duration::from_secs(15), "it took {:?}", killed.elapsed());

        // The kubelet has just had its tick, so the next withdrawal lasts until Decant ends it.
        let path = format!("pods/{}", name_of(&old));
        scene.patch(&path, json!({"metadata": {"annotations": {"decant.dev/evicting": null}}}));
        let running = Running::start(decant(scene, "drain @a --withdraw 8s -o json"));
        let replacement = scene.pods_on("b").remove(0);
        await_withdrawn(scene, "web");
        cluster.fail(&replacement);
        running.await_output("\"rejoined\"");
        wait_until("the old pod to serve", || serves(scene, "web", &old));
        assert!(!is_terminating(&scene.get(&path)));
    });
}
