//! Consent is asked before the first write: of a person at a terminal, and by an exit status elsewhere.

use std::fs::File;

use decant_model::text::shell_word;
use itertools::Itertools;

use crate::roll_pool::*;
use crate::support::*;

/// What public charts install: most can be replaced first, and some cannot.
fn charts() -> [App; 4] {
    [
        web(),
        App::deployment("controller", 2),
        App::stateful_set("postgres", 1).with_service(),
        App::deployment("grafana", 1).recreate().with_service(),
    ]
}

/// Runs `line` on a terminal, at which `answers` are typed. Both streams come out as `stdout`.
fn at_a_terminal(scene: &Scene, line: &str, answers: &str) -> Ran {
    let command = decant(scene, line);
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let line = words.map(|word| shell_word(word.to_str().unwrap())).join(" ");
    let typed = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&typed, answers).unwrap();
    let mut script = scene.sandbox.command("/usr/bin/script");
    script.args(["--quiet", "--return", "--command", &line, "/dev/null"]).stdin(File::open(&typed).unwrap());
    script.env("NO_COLOR", "1").env("COLUMNS", "200");
    Running::start(script).finish()
}

#[test]
fn a_roll_that_would_cause_outages_names_each_in_a_line_and_writes_nothing() {
    let pool = Pool::new(&charts());
    let before = pool.scene.pods();
    let text = pool.roll("", &["--exec", NOTE]).finish().exits(3).stdout;

    assert_mentions(&text, "2 workloads would go down, and nobody has accepted that");
    for (workload, why) in [("/postgres", "StatefulSet"), ("/grafana", "Recreate")] {
        let [line] = text.lines().filter(|line| line.contains(workload)).collect_vec()[..] else {
            panic!("not one line for {workload} in {text}")
        };
        assert_mentions(line, "down for about");
        assert_mentions(line, why);
    }
    assert_eq!(text.matches("--downtime").count(), 1, "{text}");
    assert_eq!(pool.turns(), [""; 0]);
    assert_as_before(&pool.scene, &before);
    pool.assert_unmarked();

    let summary = pool.roll("--downtime brief -o json", &["--exec", NOTE]).finish().exits(0).summary();
    let down = summary["outages"].as_array().unwrap().iter().map(|it| &it["name"]);
    assert_eq!(
        down.map(|name| name.as_str().unwrap()).sorted().dedup().collect_vec(),
        ["grafana", "postgres"]
    );
}

#[test]
fn every_report_exits_as_the_drain_would() {
    let scene = on_a(&charts());
    default_drain(&scene, "").exits(3);
    default_drain(&scene, "-o kubectl").exits(1);
    assert!(!is_cordoned(&scene, "a"));
    for line in ["plan @a", "forecast @a --plays 1", "roll @a --exec true --dry-run"] {
        run(&scene, line).exits(3);
        run(&scene, &format!("{line} --downtime brief")).exits(0);
    }
    let forecast = report(&scene, "forecast @a --plays 1", 3);
    assert_eq!(forecast["withoutConsent"].as_array().unwrap().len(), 2);
}

#[test]
fn a_person_is_asked_about_each_workload_and_each_volume_and_no_changes_nothing() {
    let cart = with_empty_dirs(App::deployment("cart", 1), &[("sockets", "Memory"), ("database", "")]);
    let scene = on_a(&[App::stateful_set("postgres", 1), cart]);
    let before = scene.pods();
    let line = "drain @a --settle 100ms";

    for answers in ["\n", "y\nn\n", "y\ny\nno\n"] {
        at_a_terminal(&scene, line, answers).exits(3);
    }
    let answered = at_a_terminal(&scene, &format!("{line} --downtime never"), "y\ny\ny\n").exits(3);
    assert!(!answered.stdout.contains("[y/N]"), "{}", answered.stdout);
    assert!(!is_cordoned(&scene, "a"));
    assert_as_before(&scene, &before);

    let text = at_a_terminal(&scene, line, "y\nyes\nY\n").exits(0).stdout;
    let questions = text.split("[y/N]").collect_vec();
    assert_mentions(questions[0], "In context sandbox");
    assert_mentions(questions[0], "/postgres: down for about");
    assert!(questions[1].contains("on disk") && questions[1].contains("/cart: database"), "{text}");
    assert!(questions[2].contains("in memory") && questions[2].contains("/cart: sockets"), "{text}");
    assert_eq!(scene.pods_on("a").len(), 0);
}

#[test]
fn nobody_is_asked_about_a_pod_that_has_nowhere_to_go() {
    let scene = on_a(&[App::stateful_set("postgres", 1)]);
    scene.cordon("b", true);
    let text = at_a_terminal(&scene, "drain @a", "y\n").exits(3).stdout;
    assert!(!text.contains("[y/N]") && text.contains("until it can start (no-room)"), "{text}");
}

#[test]
fn a_node_drain_waits_for_consent_and_keeps_the_downtime_that_it_started_with() {
    let scene = on_a_in(alone(), &[App::stateful_set("first", 1)]);
    scene.add_node("c");
    scene.cordon("a", true);
    scene.cordon("c", true);
    scene.deploy(&[App::stateful_set("second", 1)]);
    ["a", "c"].iter().for_each(|node| scene.cordon(node, false));
    let release = Release::install(scene.sandbox.clone(), &["policy.settle=100ms"]);
    let spec = json!({"nodeNames": [scene.node_name("a"), scene.node_name("b")]});

    let operator = release.start(DECANT, &["--leader-elect=false"]);
    let path = scene.add_node_drain("refused", spec.clone());
    assert_mentions(&scene.await_condition(&path, "Blocked")["status"], "last-ready-pod");
    assert!(!is_cordoned(&scene, "a"));
    scene.client.delete(&path);
    wait_until("the NodeDrain to go", || scene.client.try_get(&path).is_err());
    drop(operator);

    scene.behave("first", Behaviour { stop: None, ..Behaviour::default() });
    let operator = release.start(DECANT, &["--leader-elect=false", "--downtime=brief"]);
    let path = scene.add_node_drain("accepted", spec);
    wait_until("the first eviction", || scene.pods_on("a").iter().any(is_terminating));
    drop(operator);
    scene.behave("first", Behaviour::default());
    scene.client.delete(&scene.path("pods/first-0?gracePeriodSeconds=0"));
    let _operator = release.start(DECANT, &["--leader-elect=false"]);
    assert_eq!(scene.await_condition(&path, "Replaced")["status"]["downtime"], "brief");
}

#[test]
fn a_node_drain_starts_no_node_while_its_crd_drops_fields() {
    let scene = on_a_in(alone(), &[web()]);
    let release = Release::install(scene.sandbox.clone(), &[]);
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/nodedrains.decant.dev";
    let mut versions = scene.client.get(crd)["spec"]["versions"].take();
    let parts = &mut versions[0]["schema"]["openAPIV3Schema"]["properties"];
    for (part, field) in [("spec", "until"), ("status", "downtime")] {
        parts[part]["properties"].as_object_mut().unwrap().remove(field).unwrap();
    }
    scene.client.patch(crd, &json!({"spec": {"versions": versions}}));
    let spec = json!({"nodeNames": [scene.node_name("a")], "until": "replaced"});
    let probe = json!({"apiVersion": "decant.dev/v1alpha1", "kind": "NodeDrain", "metadata": {"name": "probe"}, "spec": spec});
    wait_until("the field to be dropped", || {
        // The server answers 503 while it changes schemas.
        let stored = scene.client.try_post("/apis/decant.dev/v1alpha1/nodedrains?dryRun=All", &probe);
        stored.is_ok_and(|stored| stored["spec"]["until"].is_null())
    });

    let _operator = release.start(DECANT, &["--leader-elect=false"]);
    let blocked = scene.await_condition(&scene.add_node_drain("pool", spec), "Blocked");
    assert_mentions(&blocked["status"]["conditions"], "CrdOutdated");
    assert_mentions(&blocked["status"]["conditions"], "decant crds");
    assert!(!is_cordoned(&scene, "a"));
}
