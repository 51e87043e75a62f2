//! Each remedy that can be pasted, pasted by someone who reads no further.

use crate::support::*;

/// Plans a drain that is blocked, follows the remedy of this finding, and drains. Nothing may go down
/// unless the remedy's comment has the word in `warning`.
#[track_caller]
fn follow(scene: &Scene, flags: &str, code: &str, warning: Option<&str>) {
    let plan = report(scene, &format!("plan @a --downtime brief {flags}"), 3);
    let pods = plan["nodes"][0]["pods"].as_array().unwrap();
    let mut findings = pods.iter().flat_map(|pod| pod["findings"].as_array().unwrap());
    let finding = findings.find(|it| it["code"] == code).unwrap_or_else(|| panic!("no {code} in {plan:#}"));
    let remedy = finding["remedy"].as_str().unwrap();
    let (command, comment) = remedy.split_once("  # ").unwrap_or((remedy, ""));

    let observer = scene.observe();
    let before = observer.lowest_ready();
    let added = if command.starts_with("--") {
        command
    } else {
        paste(scene, finding);
        ""
    };
    drain(scene, &format!("{flags} {added}")).exits(0);
    match warning {
        None => assert_eq!(observer.lowest_ready(), before, "{remedy}"),
        Some(word) => assert_mentions(comment, word),
    }
}

const NEVER: &str = "--downtime never";

#[test]
fn consent_to_a_zero_budget() {
    follow(&on_a(&[App::deployment("web", 1).max_unavailable(0)]), "", "budget-zero", None);
}

#[test]
fn relaxing_a_budget() {
    follow(&on_a(&[App::stateful_set("db", 1).max_unavailable(0)]), "", "budget-zero", Some("outage"));
    follow(&on_a(&[App::stateful_set("db", 2).min_available(2)]), "", "no-second-copy", Some("pods down"));
    follow(&on_a(&[App::deployment("web", 1).min_available(2)]), "", "budget-unreachable", None);
}

#[test]
fn deleting_an_overlapping_budget() {
    let scene = on_a(&[web()]);
    scene.add_budget("wide", "", json!({"minAvailable": 1, "selector": {}}));
    follow(&scene, "", "budget-overlap", None);
}

#[test]
fn allowing_a_second_copy() {
    let single = || App::deployment("web", 1);
    for app in [
        single().max_surge(0),
        single().recreate(),
        single().annotated(SURGE, "none"),
        single().annotated("decant.dev/max-surge", "0"),
        App::stateful_set("cache", 1),
    ] {
        follow(&on_a(&[app]), NEVER, "no-second-copy", None);
    }
}

#[test]
fn raising_a_limit_on_a_surge() {
    let scaled = || App::deployment("web", 1).min_available(2).annotated(SURGE, "scale");
    follow(&on_a(&[scaled().annotated("decant.dev/max-surge", "1")]), "", "surge-limited", None);
    follow(&on_a(&[scaled()]), "--max-extra-pods 1", "extra-pod-limit", None);
    let scene = on_a(&[scaled()]);
    add_hpa(&scene, "web", (1, 1));
    follow(&scene, "", "surge-limited", None);
}

#[test]
fn raising_a_quota() {
    let scene = on_a(&[App::deployment("web", 1)]);
    scene.create("resourcequotas", json!({"metadata": {"name": "pods"}, "spec": {"hard": {"pods": "1"}}}));
    wait_until("the quota to count", || scene.get("resourcequotas/pods")["status"]["used"]["pods"] == "1");
    follow(&scene, NEVER, "quota-exceeded", None);
}

#[test]
fn accepting_an_outage() {
    let database = || App::stateful_set("db", 1);
    follow(&on_a(&[database()]), NEVER, "last-ready-pod", Some("brief outage"));
    follow(
        &on_a(&[database().annotated("decant.dev/downtime", "never")]),
        "",
        "last-ready-pod",
        Some("brief outage"),
    );

    let with_no_room = |app: App| {
        let scene = on_a(&[app]);
        scene.cordon("b", true);
        scene
    };
    follow(&with_no_room(database()), "", "last-ready-pod", Some("may not end"));
    follow(
        &with_no_room(database()),
        "--downtime any --until replaced",
        "not-replaceable",
        Some("left short"),
    );
}

#[test]
fn accepting_a_loss() {
    follow(&on_a(&[with_empty_dirs(web(), &[("cache", "")])]), "", "pod-empty-dir", Some("loss"));
    let scene = on_a(&[]);
    scene.add_pod("bare", json!({"nodeName": scene.node_name("a")}));
    follow(&scene, "", "pod-unmanaged", Some("loss"));
}

#[test]
fn opting_out_of_a_second_copy_that_never_gets_ready() {
    let scene = on_a(&[App::deployment("web", 1)]);
    scene.behave("web", Start::Unready);
    let failure = drain(&scene, "--ready-timeout 3s").exits(3).finding("replacement-not-ready", "blocking");
    assert_mentions(&failure["remedy"], "is down if");
    paste(&scene, &failure);
    scene.behave("web", Behaviour::default());
    assert_eq!(drain(&scene, "--until replaced").exits(0).subjects("handed-over"), [""; 0]);
}

/// rook/rook#15341
#[test]
fn a_budget_that_an_operator_owns_is_waited_for_and_never_patched() {
    let scene = on_a(&[App::stateful_set("osd", 2).max_unavailable(0)]);
    let owner = scene.create("configmaps", json!({"metadata": {"name": "storage"}}));
    scene.patch("poddisruptionbudgets/osd", json!({"metadata": {"ownerReferences": controlled_by(&owner)}}));
    let running = start_drain(&scene, "");
    running.await_output("is for the operator of configmap");
    scene.patch("poddisruptionbudgets/osd", json!({"spec": {"maxUnavailable": 1}}));
    let told = running.finish().exits(0).stdout;
    assert!(!told.contains("patch pdb"), "{told}");
}

#[test]
fn a_remedy_names_the_program_the_cluster_and_the_tool_that_manages_the_object() {
    let scene =
        on_a(&[App::deployment("web", 1).max_unavailable(0).annotated("meta.helm.sh/release-name", "shop")]);
    let connection = format!("--kubeconfig={}", scene.sandbox.kubeconfig().display());
    let mut plugin = scene.sandbox.command(env!("CARGO_BIN_EXE_kubectl-decant"));
    plugin.args(["drain", &scene.node_name("a"), "--ready-timeout=1s", &connection]);
    let text = Running::start(plugin).finish().exits(3).stdout;
    assert_mentions(&text, &format!("to unblock: kubectl {connection} -n {} annotate", scene.name));
    assert_mentions(&text, "Helm manages it, so a lasting change belongs in the values of release shop");
    assert_mentions(&text, &format!("`kubectl decant restore {} {connection}`", scene.node_name("a")));
}

#[test]
fn budgets_does_not_advise_loosening_what_a_handover_opens() {
    let scene = on_a(&[App::stateful_set("db", 1).min_available(1), web()]);
    let items = report(&scene, "budgets -n @", 0)["items"].take();
    assert_mentions(&finding(&items[0], "budget-unreachable", "warning")["remedy"], "which is an outage");
    assert_mentions(&finding(&items[1], "budget-unreachable", "warning")["remedy"], "# keep it");
}
