//! The documented uninstall, with every controller in mid-work.

use std::process::Command;

use crate::support::*;

#[test]
fn uninstalling_in_mid_move_leaves_nothing_behind() {
    let scene = alone();
    scene.add_node("c");
    scene.deploy(&[App::deployment("rolled", 1)]);
    scene.cordon("c", true);
    scene.add_node("d");
    scene.add_volume("data", local_disk(&scene.node_name("d")));
    let leads =
        App::stateful_set("db", 1).claims(&scene, &["data"]).annotated("decant.dev/leader-selector", "a=b");
    scene.deploy(&[leads]);
    scene.lose_node("d");
    let apps = [
        web(),
        App::deployment("api", 1).min_available(1).annotated(SURGE, "scale"),
        App::deployment("gated", 1),
        App::deployment("protected", 1).annotated("decant.dev/protect", "true"),
    ];
    let scene = on_a_in(scene, &apps);
    scene.cordon("c", false);
    add_hpa(&scene, "api", (1, 4));
    let values = ["allNamespaces=true", "controllers={surge,drains,volumes,gate,protect}"];
    let (release, [listen, register]) = (Release::install(scene.sandbox.clone(), &values), gate_flags());
    let (operator, before) = (release.start(DECANT, &[&listen, &register]), scene.pods());
    scene.behave("", Start::Unready);
    scene.add_node_drain("roll", json!({"nodeNames": [scene.node_name("c")], "maxParallel": 2}));
    scene.await_condition(&scene.node_path("c"), "DrainInProgress");
    scene.await_condition(&scene.path("pods/db-0"), "decant.dev/VolumeUnschedulable");
    scene.cordon("a", true);
    let (gate, path) = scene.sandbox.gate();
    gate.post(&path, &eviction_review(&scene.name, name_of(&scene.pods_of("gated")[0]), false));
    ["web", "api", "gated", "protected", "rolled"]
        .iter()
        .for_each(|app| drop(await_pod_on(&scene, "b", app)));
    drop(operator);

    std::thread::scope(|threads| {
        threads.spawn(|| {
            succeed(scene.sandbox.helm().args(["uninstall", "decant", "-n", "decant", "--timeout=100s"]))
        });
        release.run_hook(Command::new(DECANT), "decant-clean-up");
    });
    let crds = ["delete", "crd", "evictionautoscalers.decant.dev", "nodedrains.decant.dev", "--timeout=60s"];
    succeed(scene.sandbox.kubectl().args(crds));

    assert_as_before(&scene, &before);
    assert_eq!(scene.get("horizontalpodautoscalers/api")["spec"]["minReplicas"], 1);
    assert_eq!((is_cordoned(&scene, "a"), is_cordoned(&scene, "c")), (true, false));
    let kinds = "nodes,pods,deploy,rs,sts,hpa,pdb,pvc,svc,secrets,leases,clusterroles,clusterrolebindings,validatingwebhookconfigurations";
    wait_until("every trace to go", || {
        let all = succeed(scene.sandbox.kubectl().args(["get", kinds, "-A", "-o", "yaml"])).to_lowercase();
        let is_the_users = |line: &&str| {
            ["decant.dev/surge:", "decant.dev/protect:", "decant.dev/leader-selector:"]
                .iter()
                .any(|it| line.contains(it))
        };
        let traces: Vec<_> =
            all.lines().filter(|line| line.contains("decant") && !is_the_users(line)).collect();
        println!("{traces:?}");
        traces.is_empty()
    });
}
