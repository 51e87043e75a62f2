//! `decant lint`, which needs no cluster.

use std::process::Command;

use crate::support::*;

const HEALTHY: &str = include_str!("../data/chart.yaml");

fn on_file(command: &str, text: &str, flags: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("my chart.yaml"), text).unwrap();
    let mut decant = Command::new(DECANT);
    decant
        .args([command, "-f", "my chart.yaml"])
        .args(flags)
        .current_dir(folder.path())
        .env("KUBECONFIG", "absent");
    Running::start(decant).finish()
}

/// Each finding as "severity code object".
pub fn outline(text: &str, drainer: &str) -> Vec<String> {
    let ran = on_file("lint", text, &["-o=json", "--fail-on=never", "--drainer", drainer]).exits(0);
    let lint: Value = serde_json::from_str(&ran.stdout).unwrap();
    let line =
        |it: &Value| format!("{} {} {}", it["severity"], it["code"], it["object"]["name"]).replace('"', "");
    lint["findings"].as_array().unwrap().iter().map(line).collect()
}

pub fn workload(kind: &str, replicas: u32, change: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": "x"}}, "spec": {"containers": [{"name": "main"}]}});
    let mut workload = json!({
        "apiVersion": if kind == "Job" { "batch/v1" } else { "apps/v1" }, "kind": kind, "metadata": {"name": "x"},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": "x"}}, "template": template},
    });
    merge(&mut workload, change);
    workload
}

fn deployment(replicas: u32) -> Value {
    workload("Deployment", replicas, json!({}))
}

fn with_pod(replicas: u32, spec: Value) -> Value {
    workload("Deployment", replicas, json!({"spec": {"template": {"spec": spec}}}))
}

fn annotated(replicas: u32, key: &str, value: &str) -> Value {
    workload("Deployment", replicas, json!({"metadata": {"annotations": {key: value}}}))
}

pub fn budget(name: &str, change: Value) -> Value {
    let mut spec =
        json!({"selector": {"matchLabels": {"app": "x"}}, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
    merge(&mut spec, change);
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec})
}

#[test]
fn a_healthy_chart_is_clean_and_a_finding_has_its_file_and_line() {
    assert_mentions(
        on_file("lint", HEALTHY, &["--fail-on=info"]).exits(0).stdout,
        "Clean: nothing in 1 workload",
    );
    let fewer = HEALTHY.replace("minReplicas: 3", "minReplicas: 2");
    assert_mentions(
        on_file("lint", &fewer, &[]).exits(3).stdout,
        "my chart.yaml:26\nblocking budget-unreachable",
    );

    let unprobed = HEALTHY.replace("readinessProbe", "livenessProbe");
    assert_mentions(
        on_file("lint", &unprobed, &[]).exits(0).stdout,
        "my chart.yaml:5\nwarning  no-readiness-probe",
    );
    on_file("lint", &unprobed, &["--fail-on=warning"]).exits(3);
}

#[test]
fn an_item_of_a_json_list_has_its_own_line() {
    let items = [deployment(1), budget("first", json!({"minAvailable": 1}))];
    let text = format!("{{\"kind\": \"List\", \"items\": [\n{},\n\n{}]}}", items[0], items[1]);
    let report = on_file("lint", &text, &["--fail-on=never"]).exits(0).stdout;
    assert_mentions(&report, "my chart.yaml:4\n");
}

#[test]
fn one_cause_gives_one_finding() {
    let one_of = || budget("pdb", json!({"maxUnavailable": 1}));
    let keep_one = || budget("pdb", json!({"minAvailable": 1}));
    let own = json!({"matchLabels": {"app": "x"}});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": own, "topologyKey": HOSTNAME}]}}});
    let spread = |policy: &str| {
        let rule = json!({"maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own, "nodeTaintsPolicy": policy});
        with_pod(3, json!({"topologySpreadConstraints": [rule]}))
    };
    let mounting = |replicas| {
        with_pod(
            replicas,
            json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}),
        )
    };
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"]}});
    let rollout = workload("Rollout", 3, json!({"apiVersion": "argoproj.io/v1alpha1"}));
    let unsized_rollout =
        workload("Rollout", 0, json!({"apiVersion": "argoproj.io/v1alpha1", "spec": {"replicas": null}}));
    let hook = json!({"metadata": {"annotations": {"helm.sh/hook-delete-policy": "hook-succeeded"}}});
    let hpa = |kind: &str, minimum: u32| {
        let spec =
            json!({"scaleTargetRef": {"kind": kind, "name": "x"}, "minReplicas": minimum, "maxReplicas": 9});
        json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "x"}, "spec": spec})
    };
    let other = workload("Deployment", 2, json!({"metadata": {"namespace": "other"}}));
    let set = || workload("StatefulSet", 3, json!({}));
    let of_member = |name: &str, mut spec: Value| {
        spec["selector"] = json!({"matchLabels": {"statefulset.kubernetes.io/pod-name": name}});
        budget("pdb", spec)
    };
    let referring = |replicas| {
        let spec = json!({"template": null, "workloadRef": {"kind": "Deployment", "name": "x"}});
        workload("Rollout", replicas, json!({"apiVersion": "argoproj.io/v1alpha1", "spec": spec}))
    };
    let mut apart_from_others = apart.clone();
    apart_from_others["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0]["mismatchLabelKeys"] =
        json!(["app"]);

    let cases: Vec<(Vec<Value>, &[&str])> = vec![
        (vec![deployment(1)], &["warning last-ready-pod x"]),
        (vec![deployment(30), one_of()], &[]),
        (vec![deployment(0), keep_one()], &[]),
        (vec![rollout, keep_one()], &[]),
        (vec![workload("DaemonSet", 1, json!({})), keep_one()], &[]),
        (vec![deployment(1), keep_one()], &["blocking budget-unreachable pdb"]),
        (vec![annotated(1, SURGE, "handover"), keep_one()], &["info budget-unreachable pdb"]),
        (vec![annotated(1, "decant.dev/ignore", "hard-spread, budget-unreachable"), keep_one()], &[]),
        (vec![deployment(30), budget("pdb", json!({"maxUnavailable": 0}))], &["blocking budget-zero pdb"]),
        (
            vec![deployment(3), budget("pdb", json!({"minAvailable": "80%"}))],
            &["blocking budget-unreachable pdb"],
        ),
        (
            vec![deployment(30), one_of(), budget("twin", json!({"minAvailable": 1}))],
            &["blocking budget-overlap twin"],
        ),
        (vec![deployment(2), workload("Job", 1, json!({})), one_of()], &["blocking budget-sync-failed pdb"]),
        (
            vec![deployment(1), workload("Job", 1, json!({})), keep_one()],
            &["blocking budget-unreachable pdb"],
        ),
        (vec![deployment(2), workload("Job", 1, hook), one_of()], &[]),
        (vec![workload("Job", 1, json!({})), keep_one()], &[]),
        (vec![deployment(3), hpa("Deployment", 1), keep_one()], &["blocking budget-unreachable pdb"]),
        (vec![unsized_rollout, hpa("Rollout", 3), keep_one()], &[]),
        (vec![other, one_of()], &["warning budget-matches-nothing pdb", "warning budget-missing x"]),
        (vec![workload("StatefulSet", 1, json!({}))], &["warning last-ready-pod x"]),
        (vec![workload("StatefulSet", 3, json!({}))], &["warning budget-missing x"]),
        (
            vec![workload("Deployment", 1, json!({"spec": {"strategy": {"type": "Recreate"}}}))],
            &["warning last-ready-pod x"],
        ),
        (vec![mounting(2), claim], &["warning last-ready-pod x"]),
        (vec![mounting(2), one_of()], &[]),
        (vec![with_pod(3, apart.clone()), one_of()], &["warning hard-spread x"]),
        (vec![spread("Ignore"), one_of()], &["warning hard-spread x"]),
        (vec![spread("Honor"), one_of()], &[]),
        (vec![with_pod(2, json!({"nodeName": "a"}))], &["blocking pod-tolerates-cordon x"]),
        (vec![with_pod(2, json!({"nodeSelector": {HOSTNAME: "a"}}))], &["warning pod-pinned x"]),
        (
            vec![with_pod(2, json!({"tolerations": [{"operator": "Exists"}]})), one_of()],
            &["warning pod-tolerates-cordon x"],
        ),
        (vec![annotated(2, SURGE, "yes"), one_of()], &["warning bad-annotation x"]),
        (vec![deployment(3), budget("pdb", json!({"minAvailable": 0}))], &["warning budget-allows-all pdb"]),
        (
            vec![
                deployment(3),
                budget("pdb", json!({"minAvailable": 1, "unhealthyPodEvictionPolicy": null})),
            ],
            &["info pod-unhealthy pdb"],
        ),
        (
            vec![with_pod(1, json!({"nodeSelector": {HOSTNAME: "a"}})), keep_one()],
            &["blocking budget-unreachable pdb"],
        ),
        (vec![with_pod(1, json!({"nodeSelector": {HOSTNAME: "a"}}))], &["warning pod-pinned x"]),
        (vec![set(), of_member("x-2", json!({"minAvailable": 1}))], &["blocking budget-unreachable pdb"]),
        (vec![set(), of_member("x-0", json!({"maxUnavailable": 1}))], &["blocking budget-unreachable pdb"]),
        (vec![deployment(0), referring(1), keep_one()], &["blocking budget-unreachable pdb"]),
        (vec![deployment(0), referring(3), one_of()], &[]),
        (vec![with_pod(3, apart_from_others), one_of()], &[]),
        (vec![deployment(i32::MAX.unsigned_abs()), one_of()], &[]),
    ];
    for (objects, expected) in cases {
        let text = Value::from(objects).to_string();
        assert_eq!(outline(&text, "kubectl"), expected, "{text}");
    }
}

#[test]
fn each_drainer_is_told_what_would_block_it() {
    let one_of = || budget("pdb", json!({"maxUnavailable": 1}));
    let scratch = json!({"volumes": [{"name": "tmp", "emptyDir": {}}]});
    let mut disposable = with_pod(2, scratch.clone());
    disposable["metadata"]["annotations"] = json!({"decant.dev/disposable-volumes": "tmp"});
    let bare =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "x"}, "spec": {"containers": [{}]}});
    let database = |downtime: &str| {
        workload("StatefulSet", 1, json!({"metadata": {"annotations": {"decant.dev/downtime": downtime}}}))
    };
    for (objects, by_kubectl, by_decant) in [
        (vec![with_pod(2, scratch), one_of()], "blocking pod-empty-dir x", "blocking pod-empty-dir x"),
        (vec![disposable, one_of()], "blocking pod-empty-dir x", ""),
        (vec![bare], "blocking pod-unmanaged x", "blocking pod-unmanaged x"),
        (vec![database("never")], "warning last-ready-pod x", "blocking last-ready-pod x"),
        (vec![database("brief")], "warning last-ready-pod x", "warning last-ready-pod x"),
        (vec![annotated(2, "decant.dev/drain", "wait"), one_of()], "", "blocking pod-awaited x"),
        (vec![deployment(1)], "warning last-ready-pod x", ""),
        (vec![deployment(3)], "warning budget-missing x", "info budget-missing x"),
        (
            vec![deployment(1), budget("pdb", json!({"minAvailable": 1}))],
            "blocking budget-unreachable pdb",
            "info budget-unreachable pdb",
        ),
    ] {
        let text = Value::from(objects).to_string();
        assert_eq!(
            ["kubectl", "decant"].map(|it| outline(&text, it).join(", ")),
            [by_kubectl, by_decant],
            "{text}"
        );
    }
}

#[test]
fn a_standalone_database_is_not_told_to_run_a_second_replica() {
    let database = workload("StatefulSet", 1, json!({}));
    for objects in [vec![database.clone()], vec![database, budget("pdb", json!({"minAvailable": 1}))]] {
        let report =
            on_file("lint", &Value::from(objects).to_string(), &["--fail-on=warning"]).exits(3).stdout;
        assert!(
            report.contains("accept")
                && !report.contains("two replicas")
                && !report.contains("second replica"),
            "{report}"
        );
    }
}

#[test]
fn sarif_has_each_rule_and_keeps_a_name_as_text() {
    let name = "[click](x){0}";
    let text = format!("{}\n\n{}", deployment(1), budget(name, json!({"minAvailable": 1})));
    let log: Value = serde_json::from_str(&on_file("lint", &text, &["-o=sarif"]).exits(3).stdout).unwrap();
    let run = &log["runs"][0];
    let result = &run["results"][0];
    assert_eq!([&result["ruleId"], &run["tool"]["driver"]["rules"][0]["id"]], ["budget-unreachable"; 2]);
    assert!(run["tool"]["driver"]["rules"][0]["shortDescription"]["text"].as_str().unwrap().ends_with('.'));
    assert_eq!(result["level"], "error");
    let place = json!({"artifactLocation": {"uri": "my%20chart.yaml"}, "region": {"startLine": 3}});
    assert_eq!(result["locations"][0]["physicalLocation"], place);
    assert_mentions(result["message"]["text"].as_str().unwrap(), r"\[click\](x){{0}}");
}

#[test]
fn a_file_with_no_workloads_says_so_and_budgets_points_to_lint() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: key}\n";
    assert_mentions(on_file("lint", secret, &[]).exits(0).stdout, "no workloads");
    assert_mentions(on_file("lint", secret, &["-o=json"]).exits(0).stderr, "no workloads");
    let broken = HEALTHY.replace("minAvailable: 2", "minAvailable: [2]");
    assert_mentions(on_file("lint", &broken, &[]).exits(1).stderr, "my chart.yaml:26");

    let ran = on_file("budgets", HEALTHY, &[]).exits(4);
    assert_mentions(&ran.stderr, "decant lint -f");
    assert!(!ran.stdout.contains("budget-exhausted"));
}

#[test]
fn a_budget_with_no_namespace_is_shown_by_its_name() {
    let ran = on_file("budgets", &HEALTHY.replace(", namespace: default", ""), &[]).exits(4);
    assert!(ran.stdout.lines().any(|line| line.starts_with("web ")), "{}", ran.stdout);
}

#[test]
fn it_goes_by_what_the_api_server_and_the_drainer_would_see() {
    let one_of = budget("pdb", json!({"maxUnavailable": 1}));
    let guarded = |workload: Value, drainer| outline(&format!("{workload}\n---\n{one_of}"), drainer);
    let with_volume = |volume: Value| with_pod(2, json!({"volumes": [volume], "tolerations": [null]}));
    for volume in [json!({"name": "tmp"}), json!({"name": "tmp", "emptyDir": null})] {
        assert_eq!(guarded(with_volume(volume), "decant"), ["blocking pod-empty-dir x"]);
    }

    let term = json!({"labelSelector": {"matchLabels": {"app": "x"}}, "topologyKey": HOSTNAME});
    let together =
        json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    assert_eq!(guarded(with_pod(2, together), "kubectl"), ["blocking move-together x"]);

    let metadata = json!({"name": "probe", "annotations": {"helm.sh/hook": "test"}});
    let test = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [{}]}});
    assert_eq!(outline(&test.to_string(), "kubectl"), [""; 0]);
}

#[test]
fn a_second_replica_is_not_advised_for_data_that_has_no_claim() {
    for volume in [
        json!({"name": "data", "hostPath": {"path": "/data"}}),
        json!({"name": "data", "nfs": {"path": "/"}}),
    ] {
        let database = with_pod(1, json!({"volumes": [volume]}));
        assert_mentions(on_file("lint", &database.to_string(), &[]).stdout, "replication");
    }
}
