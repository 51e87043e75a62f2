//! The set-up that most tests begin with.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use decant_model::time::{Period, Timestamp};
pub use decant_sandbox::*;
pub use serde_json::{Value, json};

pub use crate::running::*;

pub const HOSTNAME: &str = "kubernetes.io/hostname";

/// The apps running on node `a`, and an empty node `b`.
pub fn on_a(apps: &[App]) -> Scene {
    on_a_in(Scene::shared(), apps)
}

pub fn on_a_in(scene: Scene, apps: &[App]) -> Scene {
    scene.add_node("a");
    scene.deploy(apps);
    scene.add_node("b");
    scene
}

/// A scene with a control plane to itself, for tests that stop a component or look at the whole cluster.
pub fn alone() -> Scene {
    Scene::new(Sandbox::start().unwrap(), "s")
}

/// One replica under `minAvailable: 1`, behind a Service.
pub fn web() -> App {
    App::deployment("web", 1).min_available(1).with_service()
}

/// Starts draining node `a` with JSON events, and a short settle and withdrawal.
pub fn start_default_drain(scene: &Scene, flags: &str) -> Running {
    Running::start(decant(scene, &format!("drain @a -o json --settle 100ms --withdraw 100ms {flags}")))
}

pub fn default_drain(scene: &Scene, flags: &str) -> Ran {
    start_default_drain(scene, flags).finish()
}

/// The same, with consent to brief outages unless `flags` say otherwise.
pub fn start_drain(scene: &Scene, flags: &str) -> Running {
    start_default_drain(scene, &format!("--downtime brief {flags}"))
}

pub fn drain(scene: &Scene, flags: &str) -> Ran {
    start_drain(scene, flags).finish()
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, part: &str) {
    assert!(text.to_string().contains(part), "{part:?} is not in {}", text.to_string());
}

pub fn is_handed_over(pod: &Value) -> bool {
    pod["metadata"]["ownerReferences"][0]["kind"] == "Deployment"
}

pub fn uids(pods: &[Value]) -> Vec<&Value> {
    pods.iter().filter(|pod| !is_terminating(pod)).map(|pod| &pod["metadata"]["uid"]).collect()
}

/// Waits for a pod of the app to exist on a node, and returns it.
#[track_caller]
pub fn await_pod_on(scene: &Scene, node: &str, app: &str) -> Value {
    let is_it = |pod: &Value| pod["metadata"]["labels"]["app"] == app && pod["status"]["phase"] == "Running";
    wait_for(&format!("a pod of {app} on {node}"), || scene.pods_on(node).into_iter().find(is_it))
}

/// Starts a drain of `web` whose replacement runs but is not ready, and returns that replacement too.
pub fn drain_midway(scene: &Scene, flags: &str) -> (Running, Value) {
    scene.behave("web", Start::Unready);
    let running = start_drain(scene, flags);
    (running, await_pod_on(scene, "b", "web"))
}

/// Exactly these pods are left, with their ReplicaSets and without a trace of Decant.
#[track_caller]
pub fn assert_as_before(scene: &Scene, before: &[Value]) {
    let now = scene.pods();
    assert_eq!(uids(&now), uids(before));
    for (now, before) in now.iter().filter(|pod| !is_terminating(pod)).zip(before) {
        for field in ["annotations", "labels", "ownerReferences"] {
            assert_eq!(now["metadata"][field], before["metadata"][field]);
        }
    }
}

pub fn is_cordoned(scene: &Scene, node: &str) -> bool {
    scene.client.get(&scene.node_path(node))["spec"]["unschedulable"] == true
}

/// A bound claim, and the app changed to mount it. `volume` is merged into the PersistentVolume's spec.
pub fn with_claim(scene: &Scene, app: App, mode: &str, volume: Value) -> App {
    let name = format!("{}-{}", scene.name, app.name);
    let mut spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": [mode], "claimRef": {"namespace": scene.name, "name": app.name}});
    merge(&mut spec, volume);
    scene.client.post("/api/v1/persistentvolumes", &json!({"metadata": {"name": name}, "spec": spec}));
    let spec =
        json!({"accessModes": [mode], "volumeName": name, "resources": {"requests": {"storage": "1Gi"}}});
    scene.create("persistentvolumeclaims", json!({"metadata": {"name": app.name}, "spec": spec}));
    let volumes = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": app.name}}]});
    app.pod(volumes)
}

pub fn network_disk() -> Value {
    json!({"nfs": {"server": "storage.invalid", "path": "/"}})
}

/// Gives a user these verbs on these resources, everywhere.
pub fn grant(scene: &Scene, user: &str, verbs: &[&str], resources: &[&str]) {
    let (root, name) =
        ("/apis/rbac.authorization.k8s.io/v1", format!("{user}-{}-{}", verbs[0], resources.len()));
    let rules = json!([{"apiGroups": ["*"], "resources": resources, "verbs": verbs}]);
    scene.client.post(&format!("{root}/clusterroles"), &json!({"metadata": {"name": name}, "rules": rules}));
    let (role, subject) =
        (json!({"kind": "ClusterRole", "name": name}), json!({"kind": "User", "name": user}));
    let binding = json!({"metadata": {"name": name}, "roleRef": role, "subjects": [subject]});
    scene.client.post(&format!("{root}/clusterrolebindings"), &binding);
    let resource = resources[0].split('/').next();
    let attributes =
        json!({"verb": verbs[0], "resource": resource, "subresource": resources[0].split('/').nth(1)});
    let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
    wait_until("the grant to take effect", || {
        scene.client.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)["status"]["allowed"]
            == true
    });
}

pub fn evict(scene: &Scene, pod: &str, is_dry_run: bool) -> Result<Value, Refusal> {
    let options = if is_dry_run { json!({"dryRun": ["All"]}) } else { json!({}) };
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}, "deleteOptions": options});
    scene.client.try_post(&scene.path(&format!("pods/{pod}/eviction")), &eviction)
}

/// A webhook that refuses every eviction in the scene, and the names of the pods it has been asked about.
pub fn refusing_webhook(scene: &Scene, message: &'static str) -> (Server, Arc<Mutex<Vec<String>>>) {
    let asked = Arc::<Mutex<Vec<String>>>::default();
    let log = Arc::clone(&asked);
    let server = Server::tls(move |_: &str, body: &[u8]| {
        let request = serde_json::from_slice::<Value>(body).unwrap()["request"].take();
        log.lock().unwrap().push(request["name"].as_str().unwrap().to_owned());
        let response =
            json!({"uid": request["uid"], "allowed": false, "status": {"code": 429, "message": message}});
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
            .to_string()
            .into()
    });
    register_for_evictions(scene, "validatingwebhookconfigurations", &server);
    wait_until("the webhook to be called", || {
        evict(scene, "nobody", true).is_err_and(|refusal| refusal.code == 429)
    });
    asked.lock().unwrap().clear();
    (server, asked)
}

/// `resource` says which kind of webhook it is.
pub fn register_for_evictions(scene: &Scene, resource: &str, server: &Server) {
    let webhook = json!({
        "name": "evictions.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": server.url, "caBundle": server.ca_bundle()},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.name}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}],
    });
    let path = format!("/apis/admissionregistration.k8s.io/v1/{resource}");
    scene.client.post(&path, &json!({"metadata": {"name": scene.name}, "webhooks": [webhook]}));
}

/// Runs a report with `-o json`, and checks its exit status.
#[track_caller]
pub fn report(scene: &Scene, line: &str, code: i32) -> Value {
    serde_json::from_str(&run(scene, &format!("{line} -o json")).exits(code).stdout).unwrap()
}

/// The seeds of a differential test: the first few, or as many as `DECANT_ROUNDS` says.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("DECANT_ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap())
}

/// For a test that plays many rounds at once. Two such tests together starve each other's control planes.
pub fn take_the_machine() -> MutexGuard<'static, ()> {
    static MACHINE: Mutex<()> = Mutex::new(());
    MACHINE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn pick<T: Clone>(random: &mut fastrand::Rng, options: &[T]) -> T {
    random.choice(options).unwrap().clone()
}

/// Defines a namespaced kind in `example.com`, and returns the path of its objects in the scene.
pub fn define_kind(scene: &Scene, kind: &str, has_scale: bool) -> String {
    define_kind_in(scene, ("example.com", "v1"), kind, has_scale)
}

pub fn define_kind_in(scene: &Scene, (group, served): (&str, &str), kind: &str, has_scale: bool) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let scale =
        json!({"scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": served, "served": true, "storage": true, "schema": schema, "subresources": has_scale.then_some(scale)});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
    let definition = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec});
    scene.client.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition);
    let path = format!("/apis/{group}/{served}/namespaces/{}/{plural}", scene.name);
    wait_until("the kind to be served", || {
        scene
            .client
            .try_get(&format!("/apis/{group}/{served}"))
            .is_ok_and(|it| it.to_string().contains(&plural))
    });
    path
}

pub const SURGE: &str = "decant.dev/surge";

/// Waits for a workload to have this many replicas, all ready, with no trace of a surge anywhere.
#[track_caller]
pub fn await_unscaled(scene: &Scene, workload: &str, replicas: usize) {
    let traces = || {
        ["deployments", "replicasets", "statefulsets", "horizontalpodautoscalers"]
            .map(|it| scene.get(it).to_string())
            .concat()
    };
    wait_until("the surge's marks to go", || {
        !["decant.dev/scale", "decant.dev/floor", "\"manager\":\"decant\""]
            .iter()
            .any(|it| traces().contains(it))
    });
    assert_eq!(scene.get(workload)["spec"]["replicas"], replicas);
    scene.await_ready(workload.rsplit('/').next().unwrap(), replicas);
}

pub fn add_hpa(scene: &Scene, name: &str, (min, max): (usize, usize)) {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
    let spec = json!({"scaleTargetRef": target, "minReplicas": min, "maxReplicas": max});
    scene.create("horizontalpodautoscalers", json!({"metadata": {"name": name}, "spec": spec}));
}

#[track_caller]
pub fn await_event(scene: &Scene, reason: &str) -> Value {
    wait_for(&format!("a {reason} Event"), || {
        scene.client.list(&scene.path(&format!("events?fieldSelector=reason%3D{reason}"))).pop()
    })
}

pub const ENABLED: &str = "decant.dev/enabled";

pub fn label_namespace(scene: &Scene, key: &str, value: Option<&str>) {
    scene
        .client
        .patch(&format!("/api/v1/namespaces/{}", scene.name), &json!({"metadata": {"labels": {key: value}}}));
}

pub fn ten_single_replicas() -> Vec<App> {
    (0..10).map(|number| App::deployment(&format!("app-{number}"), 1).with_service()).collect()
}

#[track_caller]
pub fn kubectl_drain(scene: &Scene, flags: &[&str]) {
    succeed(scene.sandbox.kubectl().args(["drain", &scene.node_name("a"), "--timeout=100s"]).args(flags));
}

pub fn await_age(object: &Value, seconds: u64) {
    let created: Timestamp = object["metadata"]["creationTimestamp"].as_str().unwrap().parse().unwrap();
    wait_until("the object to come of age", || Period::seconds(seconds).after(created) < Timestamp::now());
}

/// The first pod of an app, on the plan's first node.
#[track_caller]
pub fn planned<'a>(plan: &'a Value, app: &str) -> &'a Value {
    let mut pods = plan["nodes"][0]["pods"].as_array().unwrap().iter();
    pods.find(|pod| pod["name"].as_str().unwrap().starts_with(app)).unwrap()
}

/// Runs a finding's remedy in a shell, as its reader would.
#[track_caller]
pub fn paste(scene: &Scene, finding: &Value) {
    let kubectl = PathBuf::from(scene.sandbox.kubectl().get_program());
    let folders = [kubectl.parent().unwrap(), Path::new(DECANT).parent().unwrap(), Path::new("/usr/bin")];
    let mut shell = scene.sandbox.command("/bin/sh");
    succeed(
        shell
            .env("PATH", std::env::join_paths(folders).unwrap())
            .args(["-c", finding["remedy"].as_str().unwrap()]),
    );
}

pub fn with_cpus(app: App, cpus: u32) -> App {
    app.container(json!({"resources": {"requests": {"cpu": cpus.to_string()}}}))
}

pub fn add_node_with_cpus(scene: &Scene, name: &str, cpus: u32) {
    scene.add_node_with(name, json!({"status": {"allocatable": {"cpu": cpus.to_string()}}}));
}

/// Returns its name.
pub fn add_priority_class(scene: &Scene, value: i32) -> String {
    let name = format!("{}-priority{value}", scene.name);
    let class = json!({"metadata": {"name": name}, "value": value});
    scene.client.post("/apis/scheduling.k8s.io/v1/priorityclasses", &class);
    let pod =
        json!({"metadata": {"name": "probe"}, "spec": scene.pod_spec(json!({"priorityClassName": name}))});
    wait_until("admission to know the class", || {
        scene.client.try_post(&scene.path("pods?dryRun=All"), &pod).is_ok()
    });
    name
}

pub fn with_empty_dirs(app: App, volumes: &[(&str, &str)]) -> App {
    let volume = |(name, medium): &(&str, &str)| json!({"name": name, "emptyDir": {"medium": medium}});
    app.pod(json!({"volumes": volumes.iter().map(volume).collect::<Value>()}))
}

/// Starts a Job of one pod with this metadata, and returns that pod.
pub fn add_job(scene: &Scene, name: &str, node: &str, mut metadata: Value) -> Value {
    metadata["labels"]["app"] = name.into();
    let spec = scene.pod_spec(json!({"restartPolicy": "Never", "nodeName": scene.node_name(node)}));
    let template = json!({"metadata": metadata, "spec": spec});
    scene.create(
        "jobs",
        json!({"metadata": {"name": name}, "spec": {"backoffLimit": 0, "template": template}}),
    );
    await_pod_on(scene, node, name)
}

pub fn finish_pod(scene: &Scene, pod: &Value) {
    scene.patch(&format!("pods/{}/status", name_of(pod)), json!({"status": {"phase": "Succeeded"}}));
}

pub fn is_running(scene: &Scene, pod: &Value) -> bool {
    uids(&scene.pods()).contains(&&pod["metadata"]["uid"])
}
