//! Reports from files and with few permissions, beside the same reports live.

use std::fs;
use std::path::Path;

use crate::support::*;

const KINDS: &str = "nodes,namespaces,pods,deployments,replicasets,statefulsets,pdb,services,endpointslices,pvc,pv,quota,configmaps,widgets";

/// A little of everything that a plan looks at.
fn varied() -> Scene {
    let scene = alone();
    let secretive =
        web().container(json!({"env": [{"name": "KEY", "value": "hunter2"}], "command": ["hunter2"]}));
    let db =
        with_claim(&scene, App::stateful_set("db", 1).min_available(1), "ReadWriteOnce", local_disk("s-a"));
    let scene = on_a_in(scene, &[secretive, db, App::stateful_set("cache", 2).max_unavailable(1)]);
    let widget = json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "widget"}, "spec": {"replicas": 2}});
    let widget = scene.client.post(&define_kind(&scene, "Widget", true), &widget);
    let metadata =
        json!({"name": "widget-0", "labels": {"app": "widget"}, "ownerReferences": controlled_by(&widget)});
    scene.create("pods", json!({"metadata": metadata, "spec": scene.pod_spec(json!({"nodeName": "s-b"}))}));
    scene.await_ready("widget", 1);
    // The controller manager learns of a new kind only now and then, and would change this budget meanwhile.
    scene.sandbox.stop("kube-controller-manager");
    scene.add_budget("widget", "widget", json!({"maxUnavailable": 1}));
    scene
}

fn kubectl(scene: &Scene, line: &str) -> Vec<u8> {
    let output = scene.sandbox.kubectl().args(line.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[test]
fn one_cluster_gives_one_report_in_every_form_and_is_only_ever_read() {
    let scene = varied();
    let folder = tempfile::tempdir().unwrap();
    let save = |name: &str, bytes: &[u8]| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        format!("-f {}", path.display())
    };
    grant(&scene, AUDITED_USER, &["get", "list"], &["*"]);
    let reader = format!("--kubeconfig={}", scene.sandbox.kubeconfig_of(AUDITED_USER).display());
    let reports = |source: &str| {
        [
            report(&scene, &format!("plan --all {source}"), 3),
            report(&scene, &format!("budgets -A {source}"), 0),
        ]
    };
    // A live report's remedies repeat the flag, so that they reach the same cluster.
    let live = reports(&reader).map(|report| {
        let text = report.to_string();
        assert_mentions(&text, &format!("kubectl {reader} "));
        serde_json::from_str::<Value>(&text.replace(&format!(" {reader}"), "")).unwrap()
    });
    assert_eq!(
        (&live[0]["unchecked"], &live[1]["items"][3]["computed"]["expectedPods"]),
        (&json!([]), &json!(2))
    );
    let snapshot = run(&scene, &format!("snapshot {reader}")).exits(0).stdout;
    assert!(!snapshot.contains("hunter2"));
    let verbs: Vec<_> = scene.sandbox.audit_log().into_iter().map(|mut entry| entry["verb"].take()).collect();
    assert!(verbs.len() > 20 && verbs.iter().all(|verb| verb == "get" || verb == "list"), "{verbs:?}");

    // No quota or attachment exists, and only a typed list can say that none does.
    let no_quotas = save("quotas.json", &kubectl(&scene, "get --raw /api/v1/resourcequotas"));
    let no_attachments =
        save("attachments.json", &kubectl(&scene, "get --raw /apis/storage.k8s.io/v1/volumeattachments"));
    let yaml = kubectl(&scene, &format!("get {KINDS} -A -o yaml"));
    let powershell: Vec<u8> = format!("\u{feff}{}", String::from_utf8_lossy(&yaml).replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for kind in KINDS.split(',') {
        save(
            &format!("each/{kind}.json"),
            &kubectl(&scene, &format!("get {kind} -A -o json --show-managed-fields")),
        );
    }
    assert_eq!(reports(&save("snapshot.json", snapshot.as_bytes())), live);
    for source in [
        save("all.yaml", &yaml),
        save("powershell.yaml", &powershell),
        format!("-f {}/each", folder.path().display()),
    ] {
        assert_eq!(reports(&format!("{source} {no_quotas} {no_attachments}")), live, "{source}");
    }
    let mut piped = decant(&scene, "plan --all -f - -o json");
    piped.stdin(fs::File::open(folder.path().join("snapshot.json")).unwrap());
    assert_eq!(serde_json::from_str::<Value>(&Running::start(piped).finish().stdout).unwrap(), live[0]);

    let text = run(&scene, "plan @a").exits(3).stdout;
    assert!(text.lines().all(|line| line.chars().count() <= 100));
    insta::assert_snapshot!(text);
}

#[test]
fn what_a_dump_lacks_or_a_role_forbids_is_unchecked() {
    let scene = on_a(&[web()]);
    let is_unknown_for_budgets = |source: &str| {
        let plan = report(&scene, &format!("plan @a {source}"), 4);
        assert_eq!(
            (&plan["verdict"], &plan["nodes"][0]["pods"][0]["action"]),
            (&json!("unknown"), &json!("handover"))
        );
        assert_mentions(&plan["unchecked"], "poddisruptionbudgets.policy");
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    let from_file =
        |bytes: &[u8]| fs::write(&file, bytes).map(|()| format!("-f {}", file.path().display())).unwrap();

    grant(&scene, &scene.node_name("user"), &["list"], &["nodes", "pods", "deployments", "replicasets"]);
    is_unknown_for_budgets("--as @user");
    let snapshot = run(&scene, "snapshot --as @user").exits(0);
    assert_mentions(&snapshot.stderr, "poddisruptionbudgets.policy");
    is_unknown_for_budgets(&from_file(snapshot.stdout.as_bytes()));

    let dump = format!("cluster-info dump --namespaces {}", scene.name);
    is_unknown_for_budgets(&from_file(&kubectl(&scene, &dump)));
    is_unknown_for_budgets(&from_file(&kubectl(&scene, &format!("{dump} -o yaml"))));
    let folder = tempfile::tempdir().unwrap();
    kubectl(&scene, &format!("{dump} --output-directory {}", folder.path().display()));
    is_unknown_for_budgets(&format!("-f {}", folder.path().display()));
}

#[test]
fn a_dump_that_leaves_out_a_namespaces_pods_is_not_ready() {
    let scene = on_a(&[web()]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let budgets = kubectl(&scene, &format!("get pdb -n {} -o json", scene.name));
    fs::write(&file, [kubectl(&scene, "cluster-info dump"), budgets].concat()).unwrap();
    let plan = report(&scene, &format!("plan @a -f {}", file.path().display()), 4);
    assert_mentions(&plan["unchecked"], "pods");
}

#[test]
fn a_bad_file_is_named_with_what_is_wrong() {
    let folder = tempfile::tempdir().unwrap();
    let error = |name: &str| {
        let mut command = std::process::Command::new(DECANT);
        command.current_dir(&folder).args(["plan", "--all", "-f", name]);
        Running::start(command).finish().exits(1).stderr
    };
    fs::write(folder.path().join("cut.json"), "{\n  \"items\": [").unwrap();
    fs::write(folder.path().join("empty.yaml"), "").unwrap();
    fs::File::create(folder.path().join("huge.json")).unwrap().set_len(5 << 30).unwrap();
    insta::assert_snapshot!(["cut.json", "empty.yaml", "huge.json", "absent.json"].map(error).concat());
}

/// Users keep snapshots, so this file stays as it is.
#[test]
fn a_stored_snapshot_still_opens() {
    let mut command = std::process::Command::new(DECANT);
    command
        .args(["plan", "--all", "-o", "wide", "-f"])
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/snapshot-v1alpha1.json"));
    insta::assert_snapshot!(Running::start(command).finish().exits(3).stdout);
}
