//! A StatefulSet's member is deleted after its template has changed, among neighbours of all priorities that may be
//! in mid-resize. What we foresaw for its next pod is set beside what kube-scheduler does with it.

use std::collections::BTreeSet;

use decant_cluster::api::Api;
use decant_cluster::connect::Connection;
use decant_cluster::read;
use decant_model::objects::Pod;
use decant_model::time::Timestamp;
use decant_rules::fit::{Old, Placement, Room};
use decant_rules::view::ClusterView;
use fastrand::Rng;

use crate::support::*;

const NODES: [&str; 2] = ["b", "c"];
const ZONE: &str = "topology.kubernetes.io/zone";

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Fits,
    Preempts,
    Pending,
}

#[test]
fn the_next_pod_and_its_victims_agree_with_the_scheduler() {
    let sandbox = Sandbox::start().unwrap();
    // Before 1.33, resizing is off by default.
    sandbox.launch_with("kube-scheduler", &["--feature-gates=InPlacePodVerticalScaling=true"]).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let connection = Connection { kubeconfig: Some(sandbox.kubeconfig()), ..Connection::default() };
    let api = runtime.block_on(Api::connect(&connection)).unwrap();
    let classes = Scene::new(sandbox.clone(), "classes");
    let classes = [-10, 10, 100, 1000].map(|value| add_priority_class(&classes, value));

    let seeds: Vec<u64> = seeds(20).collect();
    let fates = in_parallel(&seeds, 4, |seed| {
        let scene = Scene::new(sandbox.clone(), &format!("seed-{seed}"));
        let neighbours = set_up(&scene, &mut Rng::with_seed(*seed), &classes);
        let cluster = runtime.block_on(read::once(&api, &read::PLANNED, &"".into())).unwrap();
        let view = ClusterView::new(&cluster, Timestamp::now());
        let old = cluster.get::<Pod>(&scene.name, "db-0").unwrap();
        let room = Placement::new(&view, []).find(old, Old::Gone);

        let node = recreate(&scene, &old.meta.uid);
        let left: BTreeSet<String> =
            scene.pods().iter().filter(|it| !is_terminating(it)).map(|it| name_of(it).to_owned()).collect();
        let victims: BTreeSet<&str> = neighbours.difference(&left).map(String::as_str).collect();
        let story = format!("seed {seed}: the scheduler chose {node:?} and preempted {victims:?}");
        match room {
            Room::On(_) => {
                assert!(node.is_some() && victims.is_empty(), "{story}, and we found room");
                Fate::Fits
            }
            Room::Preempting(foreseen, foreseen_victims) => {
                let names: BTreeSet<&str> =
                    foreseen_victims.iter().map(|pod| pod.meta.name.as_str()).collect();
                assert_eq!((Some(foreseen.meta.name.as_str()), names), (node.as_deref(), victims), "{story}");
                Fate::Preempts
            }
            Room::None(objections) => {
                assert!(node.is_none() && victims.is_empty(), "{story}, and we said {objections}");
                Fate::Pending
            }
            Room::Unknown(reason, _) => panic!("{story}, and we could not tell, since {reason}"),
        }
    });
    assert_eq!(BTreeSet::from_iter(fates).len(), 3, "too one-sided to show much");
}

/// Returns the names of the neighbours.
fn set_up(scene: &Scene, random: &mut Rng, classes: &[String]) -> BTreeSet<String> {
    scene.add_node("a");
    let mut database =
        with_cpus(App::stateful_set("db", 1), 1).spec(json!({"updateStrategy": {"type": "OnDelete"}}));
    let has_volume = random.u8(..4) == 0;
    if has_volume {
        database = with_claim(scene, database, "ReadWriteOnce", network_disk());
    }
    scene.deploy(&[database]);
    scene.cordon("a", true);
    if has_volume {
        let zone = json!({"metadata": {"labels": {ZONE: "b"}}});
        scene.client.patch(&format!("/api/v1/persistentvolumes/{}-db", scene.name), &zone);
    }

    // No two have the same priority, since the scheduler breaks a tie by start times and by chance.
    let mut unused = Vec::from_iter(&classes[..3]);
    random.shuffle(&mut unused);
    let mut neighbours = BTreeSet::new();
    for node in NODES {
        scene.add_node_with(
            node,
            json!({"metadata": {"labels": {ZONE: node}}, "status": {"allocatable": {"cpu": "4"}}}),
        );
    }
    for (number, class) in unused.into_iter().enumerate() {
        let name = format!("neighbour-{number}");
        let cpus = if number == 0 { random.u8(2..=4) } else { random.u8(1..=2) };
        add_neighbour(scene, random, &name, NODES[number.min(1)], class, cpus);
        neighbours.insert(name);
    }

    let container = json!({"name": "main", "image": "app:1", "resources": {"requests": {"cpu": random.u8(1..=4).to_string()}}});
    let mut spec = json!({"containers": [container], "priorityClassName": random.choice(classes).filter(|_| random.u8(..4) > 0)});
    if random.u8(..4) == 0 {
        let term = json!({"labelSelector": {"matchLabels": {"app": "neighbour-1"}}, "topologyKey": HOSTNAME});
        spec["affinity"] =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    }
    let changed = scene.patch("statefulsets/db", json!({"spec": {"template": {"spec": spec}}}));
    wait_until("the controller to see the template", || {
        scene.get("statefulsets/db")["status"]["observedGeneration"] == changed["metadata"]["generation"]
    });
    neighbours
}

fn add_neighbour(scene: &Scene, random: &mut Rng, name: &str, node: &str, class: &str, cpus: u8) {
    // One that is being shrunk asks for little, and still holds what its status says.
    let is_shrinking = random.u8(..3) == 0;
    let held = json!({"cpu": cpus.to_string()});
    let asked = if is_shrinking { json!({"cpu": "100m"}) } else { held.clone() };
    let container = json!({"name": "main", "image": "app:1", "resources": {"requests": asked}});
    scene.add_pod(
        name,
        json!({"nodeName": scene.node_name(node), "priorityClassName": class, "containers": [container]}),
    );
    scene.await_ready(name, 1);
    if is_shrinking {
        let mut statuses = scene.get(&format!("pods/{name}"))["status"]["containerStatuses"].take();
        merge(&mut statuses[0], json!({"resources": {"requests": held}, "allocatedResources": held}));
        scene.patch(&format!("pods/{name}/status"), json!({"status": {"containerStatuses": statuses}}));
    }
}

/// The node of the member's next pod, once the scheduler has had its last word.
fn recreate(scene: &Scene, old_uid: &str) -> Option<String> {
    scene.client.delete(&scene.path("pods/db-0"));
    wait_for("the scheduler's answer", || {
        let pod = scene
            .client
            .try_get(&scene.path("pods/db-0"))
            .ok()
            .filter(|pod| pod["metadata"]["uid"] != old_uid)?;
        let node = pod["spec"]["nodeName"].as_str().map(str::to_owned);
        let is_refused =
            has_condition(&pod, "PodScheduled", "False") && pod["status"]["nominatedNodeName"].is_null();
        (node.is_some() || is_refused).then_some(node)
    })
}
