//! What `plan` and `budgets` say about situations that users have reported.

use crate::support::*;

/// kubereboot/kured#78
#[test]
fn waiting_for_a_sibling_is_told_from_being_blocked() {
    let scene = on_a(&[
        App::stateful_set("db", 1).max_unavailable(1),
        App::deployment("frozen", 1).max_unavailable(0),
    ]);
    scene.cordon("a", true);
    scene.behave("db", Start::Unready);
    scene.patch("statefulsets/db", json!({"spec": {"replicas": 2}}));
    wait_until("the budget to close", || scene.budget_status("db")["disruptionsAllowed"] == 0);
    let plan = report(&scene, "plan @a", 3);
    assert_mentions(&finding(planned(&plan, "db"), "budget-exhausted", "waiting")["message"], "db-1");
    finding(planned(&plan, "frozen"), "budget-zero", "blocking");
    assert_eq!([&planned(&plan, "db")["action"], &planned(&plan, "frozen")["action"]], ["evict", "blocked"]);
    assert_eq!(report(&scene, "plan @a --allow-zero-budgets", 0)["verdict"], "waiting");
}

/// kubernetes/kubernetes#75957
#[test]
fn two_budgets_on_one_pod_are_both_named() {
    let scene = on_a(&[App::deployment("web", 2).max_unavailable(1)]);
    scene.add_budget("everything", "", json!({"minAvailable": 1, "selector": {}}));
    let (plan, budgets) = (report(&scene, "plan @a", 3), report(&scene, "budgets -n @", 0));
    for holder in [planned(&plan, "web"), &budgets["items"][0], &budgets["items"][1]] {
        assert_mentions(&finding(holder, "budget-overlap", "blocking")["message"], "everything and web");
    }
}

/// kubernetes/kubernetes#72320
#[test]
fn crashing_pods_are_freed_by_pasting_the_remedy_and_get_no_surge() {
    let scene = on_a(&[App::deployment("web", 2).max_unavailable(1)]);
    scene.pods().iter().for_each(|pod| scene.set_ready(pod, false));
    wait_until("the budget to close", || scene.budget_status("web")["currentHealthy"] == 0);
    let unhealthy = finding(planned(&report(&scene, "plan @a", 3), "web"), "pod-unhealthy", "blocking");
    assert_mentions(&unhealthy["remedy"], "AlwaysAllow");
    paste(&scene, &unhealthy);
    assert!(drain(&scene, "").exits(0).subjects("handed-over").is_empty());
}

/// bucketeer-io/bucketeer#2609
#[test]
fn a_jobs_pod_that_shares_the_labels_is_named() {
    let scene = on_a(&[App::deployment("web", 2).max_unavailable(1)]);
    let spec = scene.pod_spec(json!({"restartPolicy": "Never", "nodeName": scene.node_name("b")}));
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": spec});
    scene.create("jobs", json!({"metadata": {"name": "migrate"}, "spec": {"template": template}}));
    let culprit = await_pod_on(&scene, "b", "web");
    let plan = report(&scene, "plan @a", 3);
    assert_mentions(
        &finding(planned(&plan, "web"), "budget-sync-failed", "blocking")["message"],
        name_of(&culprit),
    );
}

/// kubeshark/kubeshark#1953
#[test]
fn a_single_replica_on_a_read_write_once_claim_cannot_open_its_budget() {
    let scene = Scene::shared();
    let app = with_claim(&scene, web(), "ReadWriteOnce", network_disk());
    let plan = report(&on_a_in(scene, &[app]), "plan @a", 3);
    assert_eq!(
        finding(planned(&plan, "web"), "no-second-copy", "blocking")["object"]["kind"],
        "PersistentVolumeClaim"
    );
}

/// kubernetes/kubernetes#64510
#[test]
fn a_pod_behind_a_service_without_pre_stop_gets_a_note_unless_it_is_withdrawn() {
    let hook = json!({"lifecycle": {"preStop": {"exec": {"command": ["sleep", "5"]}}}});
    let scene = on_a(&[
        web(),
        App::deployment("careful", 1).with_service().container(hook),
        App::deployment("worker", 1),
    ]);
    assert_eq!(planned(&report(&scene, "plan @a", 0), "web")["findings"], json!([]));
    let plan = report(&scene, "plan @a --withdraw 0", 0);
    finding(planned(&plan, "web"), "no-prestop", "info");
    assert_eq!(
        [&planned(&plan, "careful")["findings"], &planned(&plan, "worker")["findings"]],
        [&json!([]); 2]
    );
}

/// kubevirt/kubevirt#12696
#[test]
fn no_dry_run_eviction_is_sent() {
    let scene = on_a(&[App::stateful_set("vm", 2)]);
    let (_webhook, asked) = refusing_webhook(&scene, "migrating");
    run(&scene, "plan @a").exits(0);
    run(&scene, "drain @a --dry-run=server").exits(0);
    assert!(asked.lock().unwrap().is_empty());
}

/// kubernetes-sigs/karpenter#2600
#[test]
fn a_node_that_a_budget_pins_is_shown_with_that_budget() {
    let scene = on_a_in(alone(), &[web()]);
    assert_eq!(
        report(&scene, "plan --all", 0)["nodes"][0]["pinnedBy"],
        json!([{"kind": "PodDisruptionBudget", "namespace": "s", "name": "web"}])
    );
    insta::assert_snapshot!(run(&scene, "plan --all").stdout);
}

#[test]
fn budgets_shows_each_fault() {
    let scene = on_a(&[
        App::deployment("fine", 2).max_unavailable(1),
        App::deployment("greedy", 1).min_available(2),
        web(),
    ]);
    scene.add_budget("stray", "nothing", json!({"maxUnavailable": 1}));
    let owner = scene.create("configmaps", json!({"metadata": {"name": "operator"}}));
    scene.patch("poddisruptionbudgets/fine", json!({"metadata": {"ownerReferences": controlled_by(&owner)}}));
    let items = report(&scene, "budgets -n @", 0)["items"].take();
    let status = json!({"expectedPods": 2, "currentHealthy": 2, "desiredHealthy": 1, "disruptionsAllowed": 1, "reason": "SufficientPods"});
    assert_eq!([&items[0]["computed"], &items[0]["stored"]], [&status; 2]);
    assert_eq!(items[0]["workloads"][0]["name"], "fine");
    finding(&items[0], "budget-operator-managed", "info");
    finding(&items[1], "budget-unreachable", "blocking");
    finding(&items[2], "budget-matches-nothing", "warning");
    finding(&items[3], "budget-unreachable", "warning");
}

#[test]
fn a_pod_behind_a_service_without_a_readiness_probe_gets_a_note() {
    let scene = on_a(&[web().container(json!({"readinessProbe": null})), App::deployment("worker", 1)]);
    let plan = report(&scene, "plan @a", 0);
    finding(planned(&plan, "web"), "no-readiness-probe", "info");
    assert_eq!(planned(&plan, "worker")["findings"], json!([]));
}
