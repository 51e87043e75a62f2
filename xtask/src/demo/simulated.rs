//! The same apps drained twice: by kubectl, then by Decant.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use decant_sandbox::{App, Behaviour, Sandbox, Scene, Start};

pub fn run(decant: &Path, keep: bool) -> Result<()> {
    println!("Starting a real control plane with simulated kubelets...");
    let sandbox = Sandbox::start()?;
    let apps = [
        App::deployment("checkout", 1).min_available(1).with_service(),
        App::deployment("search", 3).min_available("80%").max_surge(2).with_service(),
        App::deployment("sessions", 1).with_service(),
        App::stateful_set("postgres", 2).max_unavailable(1),
    ];
    let set_up = |name: &str| {
        let scene = Scene::new(sandbox.clone(), name);
        scene.add_node("1");
        scene.deploy(&apps);
        scene.add_node("2");
        scene.behave(
            "",
            Behaviour {
                start: Start::ReadyAfter(Duration::from_secs(2)),
                stop: Some(Duration::from_secs(1)),
                ..Behaviour::default()
            },
        );
        scene
    };

    let first = set_up("before");
    let observer = first.observe();
    println!("\n$ kubectl drain before-1 --timeout=8s");
    let status = sandbox.kubectl().args(["drain", "before-1", "--timeout=8s"]).status()?;
    let with_kubectl = (observer.lowest_ready(), left_behind(&first));
    println!("({status})");

    let second = set_up("shop");
    let observer = second.observe();
    println!("\n$ decant drain shop-1");
    ensure!(sandbox.command(decant).args(["drain", "shop-1"]).status()?.success(), "decant drain failed");
    let with_decant = (observer.lowest_ready(), left_behind(&second));

    println!("\n{:20}{:28}decant drain", "", "kubectl drain");
    println!("APP       REPLICAS  {0:28}{0}", "LOWEST READY  LEFT ON NODE");
    for App { name, replicas, .. } in &apps {
        let [kubectl, decant] = [&with_kubectl, &with_decant]
            .map(|(lowest, left)| format!("{:<14}{}", lowest[name], left.get(name).unwrap_or(&0)));
        println!("{name:10}{replicas:<10}{kubectl:28}{decant}");
    }
    if keep {
        println!("\nThe cluster stays up until Ctrl-C. In another shell:\n");
        println!("    export KUBECONFIG={}", sandbox.kubeconfig().display());
        let kubectl = sandbox.kubectl();
        let folders = [decant, Path::new(kubectl.get_program())]
            .map(|it| it.parent().unwrap_or(it).display().to_string());
        println!("    export PATH={}:$PATH\n    decant plan --all", folders.join(":"));
        loop {
            std::thread::park();
        }
    }
    Ok(())
}

/// Pods still on the drained node, by app.
fn left_behind(scene: &Scene) -> BTreeMap<String, usize> {
    let mut left = BTreeMap::new();
    for pod in scene.pods_on("1") {
        *left.entry(pod["metadata"]["labels"]["app"].as_str().unwrap_or_default().to_owned()).or_default() +=
            1;
    }
    left
}
