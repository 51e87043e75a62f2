//! `decant forecast` as a user runs it.

use crate::support::*;

#[test]
fn a_forecast_only_reads_and_its_remedy_for_an_outage_works() {
    let scene = on_a(&[App::deployment("pair", 2)]);
    let line = "forecast -l pool=@ -n @ --drainer kubectl --plays 2 -o json";
    let forecast = || serde_json::from_str::<Value>(&run(&scene, line).exits(0).stdout).unwrap();
    let pods = scene.pods();

    let before = forecast();
    assert_eq!((&before["kind"], &before["verdict"]), (&json!("Forecast"), &json!("ready")));
    let pair = &before["workloads"][0];
    assert_eq!((&pair["name"], &pair["lowestReady"]), (&json!("pair"), &json!(0)));
    assert_eq!(scene.pods(), pods);
    assert!(!is_cordoned(&scene, "a"));

    let remedy = finding(pair, "last-ready-pod", "warning")["remedy"].as_str().unwrap().to_owned();
    Running::start(real_kubectl(&scene, remedy.strip_prefix("kubectl ").unwrap())).finish().exits(0);
    wait_until("the budget to open", || scene.budget_status("pair")["disruptionsAllowed"] == 1);
    let after = forecast();
    assert_eq!(
        (&after["workloads"][0]["lowestReady"], &after["workloads"][0]["downSeconds"]),
        (&json!(1), &json!(0))
    );
}

#[test]
fn a_blocked_forecast_exits_3_in_every_format() {
    let scene = on_a(&[App::deployment("frozen", 1).max_unavailable(0)]);
    for format in ["table", "wide", "json", "yaml", "markdown", "html"] {
        let ran = run(&scene, &format!("forecast @a -n @ --plays 1 -o {format}")).exits(3);
        assert_mentions(&ran.stdout, "budget-zero");
    }
}

#[test]
fn a_name_that_matches_nothing_is_an_error() {
    let scene = on_a(&[web()]);
    for (flags, code, cause) in [
        ("nowhere", 1, "no node named nowhere"),
        ("@a --add-nodes 1:nowhere", 1, "which --add-nodes is to copy"),
        ("@a --add-nodes 0:@a", 2, "a count from 1"),
        ("@a --owner-label tema", 1, "the label tema"),
        ("@a --by zome", 1, "the label zome"),
        ("@a -n nowhere", 1, "no namespace named nowhere"),
        ("@a --start-time shop/wbe=5s", 1, "workload shop/wbe"),
        ("@a --start-time web=5s", 2, "NAMESPACE/NAME"),
        ("@a --operator gate", 1, "--drainer kubectl"),
    ] {
        assert_mentions(&run(&scene, &format!("forecast {flags}")).exits(code).stderr, cause);
    }
}
