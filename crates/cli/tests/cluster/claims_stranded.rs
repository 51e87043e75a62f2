//! Stranded claims, with the real volume binder, scheduler and StatefulSet controller.
//!
//! No claim under a minute old is deleted, so the scenes are all set up at once and grow old together.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::support::*;

const OPT_IN: &str = "decant.dev/recover-volumes";
const FLAG: &str = "decant.dev/VolumeUnschedulable";
const CLAIM: &str = "persistentvolumeclaims/data-db-0";

/// Three members on nodes of their own, and a node `spare`. Each has a volume for each template.
fn members(scene: Scene, templates: &[&str], edit: impl Fn(App) -> App) -> Scene {
    for node in ["0", "1", "2", "spare"] {
        // As on some clouds, the hostname is not the node's name.
        add_node(&scene, node);
        for template in templates {
            scene.add_volume(
                template,
                if *template == "shared" { network_disk() } else { local_disk(&hostname(&scene, node)) },
            );
        }
    }
    scene.cordon("spare", true);
    scene.deploy(&[edit(App::stateful_set("db", 3).apart_by(HOSTNAME).claims(&scene, templates))]);
    scene.cordon("spare", false);
    scene
}

fn hostname(scene: &Scene, node: &str) -> String {
    format!("host-{}", scene.node_name(node))
}

fn add_node(scene: &Scene, node: &str) {
    scene.add_node_with(node, json!({"metadata": {"labels": {HOSTNAME: hostname(scene, node)}}}));
}

/// Loses the node of `db-0`, and returns its name and the UID of the claim that is stranded.
fn strand(scene: &Scene) -> (String, Value) {
    let node =
        scene.get("pods/db-0")["spec"]["nodeName"].as_str().unwrap().rsplit('-').next().unwrap().to_owned();
    scene.lose_node(&node);
    wait_until("db-0 to wait", || {
        scene
            .client
            .try_get(&scene.path("pods/db-0"))
            .is_ok_and(|pod| has_condition(&pod, "PodScheduled", "False"))
    });
    (node, uid(scene, CLAIM))
}

fn uid(scene: &Scene, resource: &str) -> Value {
    scene.get(resource)["metadata"]["uid"].take()
}

fn opted_in(app: App) -> App {
    app.annotated(OPT_IN, "true")
}

struct Fixture {
    /// With an operator.
    attended: (Release, Replica),
    /// In a control plane with none.
    unattended: Release,
    scenes: Mutex<HashMap<&'static str, Scene>>,
}

static FIXTURE: Shared<Fixture> = Shared::new(|| {
    let values = ["controllers={volumes}", "volumes.grace=3s", "volumes.recoveriesPerHour=50"];
    let [attended, unattended] = [(); 2].map(|()| Release::install(Sandbox::start().unwrap(), &values));
    type Recipe = (&'static str, bool, &'static [&'static str], fn(App) -> App);
    let recipes: [Recipe; 8] = [
        ("parallel", true, &["data", "shared"], opted_in),
        ("ordered", true, &["data", "logs"], |it| {
            opted_in(it).spec(json!({"podManagementPolicy": "OrderedReady"}))
        }),
        ("silent", true, &["data"], |it| it),
        ("leader", true, &["data"], |it| {
            opted_in(it).annotated("decant.dev/leader-selector", "role=primary")
        }),
        ("named", false, &["data"], |it| it),
        ("returning", false, &["data"], |it| it),
        ("blind", false, &["data"], |it| it),
        ("killed", false, &["data"], |it| it),
    ];
    let scenes = in_parallel(&recipes, 8, |(name, is_attended, templates, edit)| {
        let sandbox = if *is_attended { &attended } else { &unattended }.sandbox.clone();
        (*name, members(Scene::new(sandbox, name), templates, edit))
    });
    let operator = attended.start(DECANT, &[]);
    Arc::new(Fixture {
        attended: (attended, operator),
        unattended,
        scenes: Mutex::new(scenes.into_iter().collect()),
    })
});

fn aged(name: &str) -> Scene {
    let scene = FIXTURE.get().scenes.lock().unwrap().remove(name).unwrap();
    await_age(&scene.get(CLAIM), 62);
    scene
}

#[track_caller]
fn await_recovered(scene: &Scene, old_claim: &Value) {
    await_pod_on(scene, "spare", "db");
    scene.await_ready("db", 3);
    wait_until("the record to go", || {
        scene.get("statefulsets/db")["metadata"]["annotations"]["decant.dev/recovery"].is_null()
    });
    assert_ne!(&uid(scene, CLAIM), old_claim);
    wait_until("the condition to go", || !has_condition(&scene.get("pods/db-0"), FLAG, "True"));
}

/// One test for all its cases, which would otherwise hold every test thread for a minute.
#[test]
fn unattended_recovery() {
    let _in_use = FIXTURE.get();
    let cases = [
        ("parallel", only_the_local_claim_is_replaced as fn(&Scene)),
        ("ordered", an_ordered_member_has_both_its_local_claims_replaced),
        ("silent", a_claim_is_reported_and_replaced_only_once_its_class_opts_in),
        ("leader", a_leader_is_held_until_another_member_leads),
    ];
    in_parallel(&cases, 4, |(name, case)| case(&aged(name)));
    assert_eq!(FIXTURE.get().attended.1.metric("decant_events_total{reason=\"ClaimDeleted\"}"), 5.0);
    assert_eq!(FIXTURE.get().attended.1.metric("decant_stranded_claims"), 0.0);
}

/// kubernetes/kubernetes#89910
fn only_the_local_claim_is_replaced(scene: &Scene) {
    let shared = uid(scene, "persistentvolumeclaims/shared-db-0");
    let volume =
        format!("/api/v1/persistentvolumes/{}", scene.get(CLAIM)["spec"]["volumeName"].as_str().unwrap());
    let old = uid(scene, CLAIM);
    scene.patch(CLAIM, json!({"metadata": {"finalizers": ["example.com/backup"]}}));
    strand(scene);
    await_event(scene, "ClaimDeleted");
    wait_until("only its own finalizer to hold it", || {
        scene.get(CLAIM)["metadata"]["finalizers"] == json!(["example.com/backup"])
    });
    scene.patch(CLAIM, json!({"metadata": {"finalizers": null}}));
    await_recovered(scene, &old);
    assert_eq!(uid(scene, "persistentvolumeclaims/shared-db-0"), shared);
    let finished = await_event(scene, "RecoveryFinished");
    assert_eq!(finished["involvedObject"]["kind"], "StatefulSet");
    ["it keeps shared-db-0", "is left behind"]
        .iter()
        .for_each(|part| assert_mentions(&finished["message"], part));
    assert_eq!(scene.client.get(&volume)["status"]["phase"], "Released");
}

fn an_ordered_member_has_both_its_local_claims_replaced(scene: &Scene) {
    let old = uid(scene, CLAIM);
    strand(scene);
    await_recovered(scene, &old);
}

/// rancher/local-path-provisioner#31, kubernetes-sigs/sig-storage-local-static-provisioner#443
fn a_claim_is_reported_and_replaced_only_once_its_class_opts_in(scene: &Scene) {
    let (_, old) = strand(scene);
    wait_until("the condition", || has_condition(&scene.get("pods/db-0"), FLAG, "True"));
    assert_mentions(&await_event(scene, "VolumeStranded")["message"], "opted in");
    await_only_guard(scene, "recovery-not-enabled", &old);
    let class = format!("/apis/storage.k8s.io/v1/storageclasses/{}-data", scene.name);
    scene.client.patch(&class, &json!({"metadata": {"annotations": {OPT_IN: "true"}}}));
    await_recovered(scene, &old);
}

fn a_leader_is_held_until_another_member_leads(scene: &Scene) {
    let lead = |pod: &str| scene.patch(pod, json!({"metadata": {"labels": {"role": "primary"}}}));
    lead("pods/db-0");
    wait_until("the record", || {
        scene.get(CLAIM)["metadata"]["annotations"]["decant.dev/leadership"].to_string().contains("true")
    });
    let (_, old) = strand(scene);
    await_only_guard(scene, "recovery-leader", &old);
    scene.set_ready(&scene.get("pods/db-2"), false);
    lead("pods/db-1");
    await_only_guard(scene, "recovery-no-majority", &old);
    scene.set_ready(&scene.get("pods/db-2"), true);
    await_recovered(scene, &old);
}

/// Waits until the grace period is well over, and this guard alone has kept the claim.
#[track_caller]
fn await_only_guard(scene: &Scene, code: &str, claim: &Value) {
    let item = wait_for(code, || {
        let mut list = report(scene, "volumes -n @ --volume-grace 5s", 0);
        assert_eq!(list["items"].as_array().unwrap().len(), 1);
        Some(list["items"][0].take())
            .filter(|it| it["findings"].as_array().unwrap().len() == 2 && it["findings"][0]["code"] == code)
    });
    assert_eq!(
        (&item["claim"], &item["pod"], &item["recoverable"]),
        (&json!("data-db-0"), &json!("db-0"), &json!(false))
    );
    assert_eq!(&uid(scene, CLAIM), claim);
}

#[test]
fn recovery_by_name_and_under_faults() {
    let _in_use = FIXTURE.get();
    a_named_claim_is_replaced_only_when_agreed_to(&aged("named"));
    for (name, case) in [
        ("returning", a_node_that_returns_in_time_resets_the_clock as fn(&Scene)),
        ("blind", nothing_is_deleted_while_nodes_or_volumes_cannot_be_read),
        ("killed", killing_the_operator_after_each_step_changes_nothing),
    ] {
        let scene = aged(name);
        scene.patch("statefulsets/db", json!({"metadata": {"annotations": {OPT_IN: "true"}}}));
        case(&scene);
    }
}

fn start_operator(flags: &[&str]) -> Replica {
    FIXTURE.get().unattended.start(DECANT, &[&["--leader-elect=false"], flags].concat())
}

fn a_named_claim_is_replaced_only_when_agreed_to(scene: &Scene) {
    let recover = |flags: &str| run(scene, &format!("volumes recover data-db-0 -n @ {flags}"));
    assert_mentions(recover("--yes").exits(1).stderr, "is still bound to node");
    let (_, old) = strand(scene);
    let dump = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&dump, run(scene, "snapshot").exits(0).stdout).unwrap();
    assert_eq!(
        report(scene, &format!("volumes -n @ -f {}", dump.path().display()), 0),
        report(scene, "volumes -n @", 0)
    );
    assert_mentions(run(scene, "volumes -A").exits(0).stdout, "recovery-not-enabled");

    assert_mentions(recover("--dry-run").exits(0).stdout, "abandons the data in volume");
    assert_mentions(recover("").exits(1).stderr, "--yes");
    scene.set_ready(&scene.get("pods/db-1"), false);
    assert_mentions(recover("--yes").exits(3).stdout, "recovery-no-majority");
    assert_eq!(uid(scene, CLAIM), old);

    scene.cordon("spare", true);
    assert_mentions(recover("--yes --force --ready-timeout 3s").exits(3).stdout, "recovery-in-progress");
    scene.set_ready(&scene.get("pods/db-1"), true);
    scene.cordon("spare", false);
    assert_mentions(recover("").exits(0).stdout, "volume-left-behind");
    await_event(scene, "ClaimDeleted");
    await_recovered(scene, &old);
}

/// topolvm/topolvm#397
fn a_node_that_returns_in_time_resets_the_clock(scene: &Scene) {
    let clock = || scene.get(CLAIM)["metadata"]["annotations"]["decant.dev/node-missing"].take();
    let (first, (node, old)) = (start_operator(&["--volume-grace=10m"]), strand(scene));
    let started = wait_for("the clock", || Some(clock()).filter(Value::is_string));
    drop(first);
    let second = start_operator(&["--volume-grace=10m"]);
    wait_until("a look", || second.metric("decant_stranded_claims") == 1.0);
    assert_eq!(clock(), started);

    add_node(scene, &node);
    scene.await_ready("db", 3);
    wait_until("the marks to go", || {
        clock().is_null() && !has_condition(&scene.get("pods/db-0"), FLAG, "True")
    });
    assert_eq!(uid(scene, CLAIM), old);
}

fn nothing_is_deleted_while_nodes_or_volumes_cannot_be_read(scene: &Scene) {
    const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/decant-volumes";
    let ((_, old), rules) = (strand(scene), scene.client.get(ROLE)["rules"].take());
    for resource in ["nodes", "persistentvolumes"] {
        let operator = start_operator(&["--volume-grace=4s"]);
        wait_until("the condition", || has_condition(&scene.get("pods/db-0"), FLAG, "True"));
        // Its open watches go on, so only the fresh read before the deletion is refused.
        let mut narrowed = rules.clone();
        narrowed[0]["resources"].as_array_mut().unwrap().retain(|it| it != resource);
        scene.client.patch(ROLE, &json!({"rules": narrowed}));
        assert_mentions(&operator.await_log("a write failed")["error"], &format!("{resource} is forbidden"));
        drop(operator);

        let _blind = start_operator(&[]);
        wait_until("the marks to go", || {
            !has_condition(&scene.get("pods/db-0"), FLAG, "True")
                && ![scene.get(CLAIM), scene.get("statefulsets/db")].iter().any(|it| {
                    ["node-missing", "decant.dev/recovery"].iter().any(|mark| it.to_string().contains(mark))
                })
        });
        assert_eq!(uid(scene, CLAIM), old);
        scene.client.patch(ROLE, &json!({"rules": rules}));
    }
    scene.client.delete(&scene.path("statefulsets/db"));
}

fn killing_the_operator_after_each_step_changes_nothing(scene: &Scene) {
    let (_, old) = strand(scene);
    // With no controller manager and no room, each step has to wait for the test.
    scene.cordon("spare", true);
    scene.sandbox.stop("kube-controller-manager");
    let record =
        || scene.get("statefulsets/db")["metadata"]["annotations"]["decant.dev/recovery"].to_string();
    let run_until = |what: &str, holds: &dyn Fn() -> bool| {
        let _operator = start_operator(&[]);
        wait_until(what, holds);
    };
    run_until("the clock", &|| scene.get(CLAIM).to_string().contains("node-missing"));
    run_until("the record", &|| record() != "null");
    run_until("the deletion", &|| is_terminating(&scene.get(CLAIM)));
    scene.patch(CLAIM, json!({"metadata": {"finalizers": null}}));
    run_until("the claim to be seen gone", &|| record().contains(r#"gone\":\"2"#));
    // No controller recreates the claim, so the Pending pod has to go.
    run_until("the Pending pod to go", &|| scene.pods().len() == 2);
    scene.sandbox.launch("kube-controller-manager").unwrap();
    run_until("the new claim to be seen", &|| record().contains(r#"recreated\":true"#));
    scene.cordon("spare", false);
    let _operator = start_operator(&[]);
    await_recovered(scene, &old);
}

#[test]
fn plan_and_drain_warn_about_a_local_volume_that_no_pod_uses() {
    let scene = on_a(&[]);
    with_claim(&scene, App::stateful_set("asleep", 0), "ReadWriteOnce", local_disk(&scene.node_name("a")));
    finding(&report(&scene, "plan @a", 0)["nodes"][0], "volume-pinned", "warning");
    assert_mentions(&drain(&scene, "").exits(0).finding("volume-pinned", "warning")["message"], "asleep");
}
