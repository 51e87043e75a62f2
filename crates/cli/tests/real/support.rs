use decant_sandbox::real::{Enclosure, Entry};
pub use decant_sandbox::real::{Exit, RealCluster, Tally, web_app};
pub use decant_sandbox::*;
pub use serde_json::{Value, json};

pub use crate::running::*;

/// To each app, in each of the four ways.
pub const REQUESTS_PER_SECOND: u32 = 15;

/// Runs the calling test again inside an enclosure, where it gets a cluster.
pub fn on_real_nodes(test: impl FnOnce(&RealCluster)) {
    on_these_real_nodes(&["a", "b"], test);
}

pub fn on_these_real_nodes(workers: &'static [&'static str], test: impl FnOnce(&RealCluster)) {
    let name = std::thread::current().name().unwrap().to_owned();
    let only_this_test = |command: &mut std::process::Command| {
        command.args(["--exact", &name, "--nocapture", "--format=terse"]);
        Ok(())
    };
    match Enclosure::enter(only_this_test).unwrap() {
        Entry::Inside(enclosure) => test(&RealCluster::start(enclosure, workers).unwrap()),
        Entry::Ended(status) => assert!(status.success(), "it failed inside its enclosure"),
    }
}

/// A failure shows the requests among the cluster's Events, since the cluster goes with the test.
#[track_caller]
pub fn assert_none_failed(scene: &Scene, tally: &Tally, fewest_sent: usize) {
    let requests = tally.routed();
    assert!(requests.sent > fewest_sent, "only {} requests were sent", requests.sent);
    if requests.failed() == 0 {
        return;
    }
    let mut lines = tally.routed_failures();
    for event in scene.client.list("/api/v1/events") {
        let [time, object, reason, message] = [
            &event["metadata"]["creationTimestamp"],
            &event["involvedObject"]["name"],
            &event["reason"],
            &event["message"],
        ]
        .map(|field| field.as_str().unwrap_or_default());
        lines.push(format!("{time} {object} {reason}: {message}"));
    }
    lines.sort();
    panic!("{requests} failed\n{}", lines.join("\n"));
}

#[track_caller]
pub fn await_withdrawn(scene: &Scene, app: &str) -> Value {
    wait_for("a withdrawal", || scene.pods_of(app).into_iter().find(is_withdrawn))
}

/// Whether the app's Service sends the pod traffic.
pub fn serves(scene: &Scene, app: &str, pod: &Value) -> bool {
    let slices = scene
        .client
        .list(&scene.path(&format!("endpointslices?labelSelector=kubernetes.io/service-name%3D{app}")));
    let mut endpoints = slices.iter().filter_map(|slice| slice["endpoints"].as_array()).flatten();
    endpoints.any(|it| it["targetRef"]["uid"] == pod["metadata"]["uid"] && it["conditions"]["ready"] == true)
}
