//! Standing budgets.

use crate::support::*;

const PROTECT: &str = "decant.dev/protect";

#[test]
fn standing_budgets_carry_single_replicas_through_kubectl_drain_and_go_when_they_should() {
    let expression = json!([{"key": "app", "operator": "In", "values": ["picky"]}]);
    let others = [
        App::deployment("picky", 1).spec(json!({"selector": {"matchExpressions": expression}})),
        App::deployment("recreated", 1).recreate(),
        App::deployment("excused", 1).annotated(PROTECT, "false"),
        web(),
    ];
    let scene = on_a_in(alone(), &[ten_single_replicas(), others.to_vec()].concat());
    let release = Release::install(
        scene.sandbox.clone(),
        &["controllers={protect}", "policy.settle=100ms", "policy.withdraw=100ms"],
    );
    let _operator = release.start(DECANT, &[]);
    [ENABLED, PROTECT].iter().for_each(|key| label_namespace(&scene, key, Some("true")));
    let await_ours = |count: usize| {
        let path = scene.path("poddisruptionbudgets?labelSelector=decant.dev/standing-budget");
        wait_until(&format!("{count} standing budgets"), || scene.client.list(&path).len() == count);
    };
    await_ours(11);
    let (picky, deployment) =
        (scene.get("poddisruptionbudgets/decant-picky"), scene.get("deployments/picky"));
    assert_eq!(
        picky["spec"],
        json!({"selector": deployment["spec"]["selector"], "maxUnavailable": 0, "unhealthyPodEvictionPolicy": "AlwaysAllow"})
    );
    assert_eq!(picky["metadata"]["ownerReferences"], controlled_by(&deployment));
    assert_mentions(&await_event(&scene, "NotProtected")["message"], "Recreate");

    let observer = scene.observe();
    kubectl_drain(&scene, &[]);
    let harmed: Vec<_> =
        observer.lowest_ready().into_iter().filter(|(_, ready)| *ready == 0).map(|(app, _)| app).collect();
    assert_eq!(harmed, ["excused", "recreated"]);
    assert!(!scene.get("events").to_string().contains("BudgetZero"));

    scene.add_budget("theirs", "app-0", json!({"maxUnavailable": 1}));
    await_ours(10);
    scene.patch("deployments/app-1", json!({"metadata": {"annotations": {PROTECT: "true"}}}));
    label_namespace(&scene, PROTECT, None);
    await_ours(1);
    assert_eq!(
        scene.client.list(&scene.path("poddisruptionbudgets")).iter().map(name_of).collect::<Vec<_>>(),
        ["decant-app-1", "theirs", "web"]
    );
}
