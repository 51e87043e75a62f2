//! `-o kubectl`, `cordon` and `uncordon`, each beside the real kubectl on a cluster of the same shape.

use crate::support::*;

/// Pods whose names are the same in every scene.
fn small_cluster() -> Scene {
    let scene = on_a(&[App::stateful_set("db", 2)]);
    scene.add_pod("bare", json!({"nodeName": scene.node_name("a")}));
    scene.await_ready("bare", 1);
    scene
}

/// The exit status, and the lines of standard output with the scene's name taken out. Pods go in no fixed order.
fn outcome(scene: &Scene, command: std::process::Command) -> (Option<i32>, Vec<String>) {
    let ran = Running::start(command).finish();
    let mut lines: Vec<String> = ran.stdout.replace(&scene.name, "@").lines().map(str::to_owned).collect();
    for pod_lines in lines.split_mut(|line| line.starts_with("node/")) {
        pod_lines.sort();
    }
    (ran.code, lines)
}

fn assert_alike(lines: &[&str]) {
    let (theirs, ours) = (small_cluster(), small_cluster());
    for line in lines {
        let format = if line.starts_with("drain") { "-o kubectl --withdraw 0" } else { "" };
        let expected = outcome(&theirs, real_kubectl(&theirs, line));
        assert_eq!(outcome(&ours, decant(&ours, &format!("{line} {format}"))), expected, "{line}");
        assert_eq!(is_cordoned(&ours, "a"), is_cordoned(&theirs, "a"), "{line}");
    }
}

#[test]
fn a_drain_prints_kubectls_lines_in_any_spelling_of_its_flags() {
    assert_alike(&[
        "drain @a --dry-run=client",
        "drain @a --dry-run=client --force=True",
        "drain @a --dry-run=server --force=1",
        "drain -l nobody=has-this",
        "drain nowhere",
        "drain @a --no-such-flag",
        "drain @a --force=yes",
        "drain Node/@a --force --ignore_daemonsets --delete_emptydir_data=T --skip-wait-for-delete-timeout=-1 --context=",
        "drain @a",
    ]);
}

#[test]
fn a_drain_that_deletes_or_is_refused_prints_kubectls_lines() {
    assert_alike(&["cordon @a", "drain @a", "drain @a --force --disable-eviction"]);
}

#[test]
fn cordon_and_uncordon_print_kubectls_lines() {
    assert_alike(&[
        "cordon @a --dry-run=client",
        "cordon @a --dry-run=server",
        "cordon @a nowhere",
        "cordon -l nobody=has-this",
        "cordon @a",
        "cordon -l pool=@",
        "uncordon @a @b",
        "uncordon @a",
    ]);
}

#[test]
fn a_blocked_drain_exits_with_1_and_explains_on_standard_error() {
    let scene = on_a(&[App::stateful_set("db", 1).min_available(1)]);
    let ran = run(&scene, "drain @a -o kubectl --downtime brief --ready-timeout 1s").exits(1);
    assert_eq!(ran.stdout, format!("node/{} cordoned\n", scene.node_name("a")));
    assert_mentions(&ran.stderr, "error when evicting pods/\"db-0\"");
    assert_mentions(
        &ran.stderr,
        &format!("There are pending nodes to be drained:\n {}\n", scene.node_name("a")),
    );
}

#[test]
fn uncordon_lifts_all_that_a_drain_set_and_restore_leaves_a_plain_cordon() {
    let scene = on_a(&[]);
    let before = scene.client.get(&scene.node_path("a"));
    drain(&scene, "--exclude-from-load-balancers").exits(0);
    run(&scene, "uncordon @a").exits(0);
    let after = scene.client.get(&scene.node_path("a"));
    for field in ["/metadata/labels", "/metadata/annotations/decant.dev~1cordoned", "/spec/unschedulable"] {
        assert_eq!(after.pointer(field), before.pointer(field), "{field}");
    }
    run(&scene, "cordon @a").exits(0);
    run(&scene, "restore @a").exits(0);
    assert!(is_cordoned(&scene, "a"));
}

#[test]
fn a_flag_with_no_effect_gets_a_warning() {
    let scene = on_a(&[]);
    assert_eq!(run(&scene, "plan @a --ignore-daemonsets").exits(0).stderr, "");
    for (flags, named) in [
        ("-n shop", "--namespace"),
        ("--cache-dir /nowhere", "--cache-dir"),
        ("--match-server-version", "--match-server-version"),
        ("--ignore-daemonsets=false", "--ignore-daemonsets=false"),
    ] {
        let ran = run(&scene, &format!("plan @a {flags}")).exits(0);
        assert_mentions(ran.stderr, &format!("warning: {named} has no effect"));
    }
}
