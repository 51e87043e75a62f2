//! The mirror itself, against real watches.

use std::path::PathBuf;
use std::time::Duration;

use decant_cluster::api::Api;
use decant_cluster::connect::Connection;
use decant_cluster::mirror::Mirror;
use decant_model::objects::{Kind, Pod};
use decant_model::state::Scope;
use tokio::runtime::Runtime;

use crate::support::*;

fn mirror_pods(scene: &Scene, runtime: &Runtime) -> Mirror {
    mirror_pods_through(scene.sandbox.kubeconfig(), scene, runtime)
}

fn mirror_pods_through(kubeconfig: PathBuf, scene: &Scene, runtime: &Runtime) -> Mirror {
    let connection = Connection { kubeconfig: Some(kubeconfig), chunk_size: 2, ..Connection::default() };
    runtime.block_on(async {
        let mirror = Mirror::new(Api::connect(&connection).await.unwrap());
        mirror.load([(Kind::Pod, Scope::Namespace(scene.name.as_str().into()))]).await.unwrap();
        mirror
    })
}

fn pods(mirror: &Mirror) -> Vec<Pod> {
    mirror.read(|state| state.cluster.all::<Pod>().cloned().collect())
}

#[test]
fn an_update_that_changes_nothing_we_read_wakes_nobody() {
    let (scene, runtime) = (on_a(&[web()]), Runtime::new().unwrap());
    let mirror = mirror_pods(&scene, &runtime);
    let (pod, changes) = (scene.pods().remove(0), mirror.changes());
    let noise =
        scene.patch(&format!("pods/{}", name_of(&pod)), json!({"metadata": {"annotations": {"noise": "1"}}}));
    wait_until("the new version", || {
        noise["metadata"]["resourceVersion"] == pods(&mirror)[0].meta.version.0.as_str()
    });
    assert!(!changes.has_changed().unwrap());

    scene.set_ready(&pod, false);
    wait_until("a wake-up", || changes.has_changed().unwrap());
}

#[test]
fn a_watch_that_is_gone_is_replaced_by_a_list_that_finds_the_deletions() {
    let scene = alone();
    ["a", "b", "c", "d", "e"].iter().for_each(|name| drop(scene.add_pod(name, json!({}))));
    // This runtime runs only when the test lets it, so the mirror misses all that happens meanwhile.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mirror = mirror_pods(&scene, &runtime);
    let restart = || {
        scene.sandbox.stop("kube-apiserver");
        scene.sandbox.launch("kube-apiserver").unwrap();
    };
    restart();
    scene.client.delete(&scene.path("pods/b"));
    scene.add_pod("f", json!({}));
    // The new server's history begins after these changes, so it answers the old version with 410.
    restart();
    assert_eq!(pods(&mirror).len(), 5);

    let names = |state: &decant_cluster::mirror::State| {
        state.cluster.all::<Pod>().map(|pod| &*pod.meta.name).collect::<String>()
    };
    let caught_up = mirror.wait_for(|state| (state.lag().is_none() && names(state) == "acdef").then_some(()));
    runtime.block_on(async { tokio::time::timeout(PATIENCE, caught_up).await }).unwrap();
}

#[test]
fn a_watch_that_dies_in_silence_is_reported_and_replaced() {
    let (scene, runtime) = (on_a(&[web()]), Runtime::new().unwrap());
    let proxy = Proxy::start(&scene.sandbox);
    let mirror = mirror_pods_through(proxy.kubeconfig().to_owned(), &scene, &runtime);
    proxy.sever_watches();
    // The next watch opens, and delivers nothing either.
    let stall = proxy.stall_watches();
    scene.set_ready(&scene.pods()[0], false);

    let lag = || mirror.read(|state| state.lag());
    assert_mentions(wait_for("the silence to be noticed", lag), "the watch was silent for 23s");
    allow_time_for(Duration::from_secs(2), || lag().is_none());
    assert!(lag().is_some() && pods(&mirror).iter().all(Pod::is_ready));

    stall.release();
    wait_until("the mirror to catch up", || lag().is_none());
    assert!(!pods(&mirror).iter().all(Pod::is_ready));
}
