//! Pods that a drain waits for, moves last, or skips.

use crate::support::*;

const DRAIN: &str = "decant.dev/drain";

#[test]
fn an_awaited_pod_finishes_by_itself_while_the_others_move() {
    for (metadata, flags) in
        [(json!({}), "--wait-for app=backup"), (json!({"annotations": {DRAIN: "wait"}}), "")]
    {
        let scene = on_a(&[web()]);
        let job = add_job(&scene, "backup", "a", metadata);
        let plan = report(&scene, &format!("plan @a {flags}"), 0);
        assert_eq!(plan["verdict"], "waiting");
        finding(planned(&plan, "backup"), "pod-awaited", "waiting");

        let running = start_drain(&scene, flags);
        wait_until("the other pod to go", || scene.pods_on("a").len() == 1);
        running.await_output("left to finish");
        assert!(is_running(&scene, &job));
        finish_pod(&scene, &job);
        let ran = running.finish().exits(0);
        assert!(!ran.stdout.contains("job-interrupted") && !ran.stderr.contains("will be ended"));
    }
}

#[test]
fn a_pod_that_does_not_finish_in_time_blocks_and_is_left_running() {
    let scene = on_a(&[]);
    let job = add_job(&scene, "backup", "a", json!({}));
    drain(&scene, "--wait-for app=backup --ready-timeout 1s").exits(3).finding("pod-awaited", "blocking");
    assert!(is_running(&scene, &job));
    assert_mentions(run(&scene, "drain @a --wait-for=").exits(2).stderr, "every pod");
}

#[test]
fn the_last_resort_warns_before_it_ends_a_running_job_whatever_other_tools_are_told() {
    let scene = on_a(&[]);
    add_job(&scene, "backup", "a", json!({}));
    add_job(&scene, "marked", "a", json!({"annotations": {"karpenter.sh/do-not-disrupt": "4h"}}));
    let ran = drain(&scene, "--downtime any").exits(0);
    assert_mentions(&ran.stderr, &format!("job {}/backup is still running, and may lose a pod", scene.name));
    assert_mentions(&ran.finding("job-interrupted", "warning")["message"], "fails for good");
    ran.finding("pod-do-not-disrupt", "warning");
}

#[test]
fn a_last_pod_is_not_touched_until_the_others_have_ended() {
    let apps = [web(), App::deployment("logs", 1), App::deployment("mesh", 1).annotated(DRAIN, "last")];
    let scene = on_a(&apps);
    scene.behave("web", Behaviour { stop: None, ..Behaviour::default() });
    let running = start_drain(&scene, "--last app=logs");
    let old = wait_for("the eviction", || scene.pods_on("a").into_iter().find(is_terminating));
    running.await_output("\"message\":\"terminating\"");
    assert_eq!([scene.pods_of("logs").len(), scene.pods_of("mesh").len()], [1, 1]);

    scene.client.delete(&scene.path(&format!("pods/{}?gracePeriodSeconds=0", name_of(&old))));
    assert_eq!(running.finish().exits(0).subjects("evicted").len(), 3);
}

#[test]
fn a_node_is_drained_with_its_skipped_pods_still_there() {
    let labelled = json!({"template": {"metadata": {"labels": {"cluster.x-k8s.io/drain": "skip"}}}});
    let scene = on_a(&[
        web(),
        App::deployment("agent", 1).annotated(DRAIN, "skip"),
        App::deployment("other", 1).spec(labelled),
    ]);
    assert_eq!(planned(&report(&scene, "plan @a", 0), "agent")["action"], "skip");
    assert_eq!(drain(&scene, "").exits(0).subjects("evicted").len(), 1);
    assert_eq!(scene.pods_on("a").len(), 2);
}
