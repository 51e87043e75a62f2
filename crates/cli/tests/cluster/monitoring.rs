//! What a platform team watches: the alerts, the dashboard and `kubectl get`.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use crate::support::*;

/// Each series, with its value.
type Scrape = BTreeMap<String, f64>;

fn scrape(operator: &Replica) -> Scrape {
    let response = operator.get("/metrics");
    let samples =
        response.lines().filter(|line| line.starts_with("decant_")).filter_map(|line| line.rsplit_once(' '));
    samples.map(|(series, value)| (series.to_owned(), value.parse().unwrap())).collect()
}

fn chart_file(name: &str) -> Value {
    serde_saphyr::from_str(&std::fs::read_to_string(format!("{CHART}/files/{name}")).unwrap()).unwrap()
}

fn promtool_accepts(command: [&str; 2], document: &Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, document.to_string()).unwrap();
    succeed(Command::new(promtool().unwrap()).args(command).arg(file.path()));
}

/// Prometheus sees one scrape for ten minutes, and then the other for two hours.
#[track_caller]
fn assert_fires(before: &Scrape, after: &Scrape, expected: &[&str]) {
    let input = |(series, value): (&String, &f64)| {
        // That clock has been seen to run, and would go on.
        let growth = if series == "decant_longest_blocked_seconds" && *value > 0.0 { 60 } else { 0 };
        let earlier = before.get(series).map_or("_x10".to_owned(), |value| format!("{value}+0x9"));
        json!({"series": series, "values": format!("{earlier} {value}+{growth}x130")})
    };
    let firing: Vec<_> = expected
        .iter()
        .map(|name| json!({"labels": format!("{{alertname=\"{name}\"}}"), "value": 1}))
        .collect();
    let question = json!({
        "expr": "group by (alertname) (max_over_time(ALERTS{alertstate=\"firing\"}[3h]))",
        "eval_time": "135m",
        "exp_samples": firing,
    });
    let test = json!({"interval": "1m", "input_series": after.iter().map(input).collect::<Vec<_>>(), "promql_expr_test": [question]});
    promtool_accepts(
        ["test", "rules"],
        &json!({"rule_files": [format!("{CHART}/files/alerts.yaml")], "tests": [test]}),
    );
}

fn kubectl_get(scene: &Scene, kind: &str) -> String {
    succeed(scene.sandbox.kubectl().args(["get", kind, "-n", &scene.name]))
}

#[test]
fn each_alert_fires_on_what_the_running_operator_reports_of_its_cause() {
    let scene =
        on_a_in(alone(), &["one", "two", "three"].map(|name| App::deployment(name, 1).min_available(1)));
    let release = Release::install(
        scene.sandbox.clone(),
        &["controllers={surge,policies}", "allNamespaces=true", "policy.readyTimeout=6s"],
    );
    let operator = release.start(DECANT, &[]);
    operator.await_log("leading");
    let standby = release.start(DECANT, &[]);
    standby.await_ready();
    let await_scrape = |series: &str, least: f64| {
        wait_for(series, || {
            Some(scrape(&operator)).filter(|all| all.get(series).is_some_and(|it| *it >= least))
        })
    };
    let calm = await_scrape("decant_leader", 1.0);
    let mut cases = vec![(calm.clone(), vec![])];

    scene.behave("", Start::Unready);
    scene.cordon("a", true);
    cases.push((await_scrape("decant_extra_pods", 1.0), vec!["DecantExtraPodsLinger"]));
    await_scrape("decant_moves_total{method=\"handover\",outcome=\"given_up\"}", 3.0);
    cases.push((
        await_scrape("decant_longest_blocked_seconds", 1.0),
        vec!["DecantMovesGivenUp", "DecantPodBlocked"],
    ));

    scene.add_node("c");
    run(&scene, "roll @c --exec false").exits(3);
    scene.add_node_drain("astray", json!({"nodeNames": ["nowhere"]}));
    await_scrape("decant_blocked_nodedrains", 1.0);
    let stopped = format!(
        "decant_blocked_nodes{{drainer=\"roll\",node=\"{}\",code=\"left-unfinished\"}}",
        scene.node_name("c")
    );
    let all = vec!["DecantMovesGivenUp", "DecantPodBlocked", "DecantNodeDrainBlocked", "DecantRollStopped"];
    cases.push((await_scrape(&stopped, 1.0), all.clone()));

    for node in ["a", "b"] {
        scene.set_condition(
            node,
            json!({"type": "Hung", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}),
        );
    }
    scene.add_policy("bad", json!({"when": [{"condition": "Hung"}], "action": "Drain"}));
    let of_the_policy = await_scrape("decant_policy_blocked{policy=\"bad\",action=\"Drain\"}", 1.0);
    cases.push((of_the_policy, [all, vec!["DecantPolicyStopped", "DecantNodeDueTooLong"]].concat()));
    // A standby sees the same cluster, and must not be counted twice.
    cases.push((scrape(&standby), vec!["DecantHasNoLeader"]));

    for (scrape, expected) in &cases {
        assert_fires(&calm, scrape, expected);
    }
    let rules = chart_file("alerts.yaml");
    let shipped =
        rules["groups"][0]["rules"].as_array().unwrap().iter().map(|rule| rule["alert"].as_str().unwrap());
    assert_eq!(BTreeSet::from_iter(shipped), cases.into_iter().flat_map(|(_, fired)| fired).collect());
}

#[test]
fn a_blocked_node_drain_shows_in_the_metrics_and_the_columns() {
    let scene = on_a_in(alone(), &[App::deployment("frozen", 2).max_unavailable(0)]);
    let release =
        Release::install(scene.sandbox.clone(), &["controllers={drains}", "policy.readyTimeout=2s"]);
    let operator = release.start(DECANT, &[]);
    let drain = scene.add_node_drain("old", json!({"nodeNames": [scene.node_name("a")]}));
    scene.await_condition(&drain, "Blocked");

    let (namespace, node) = (&scene.name, scene.node_name("a"));
    let expected = [
        ("decant_blocked_pods".to_owned(), 2.0),
        (
            format!(
                "decant_blocked_pods_by_cause{{namespace=\"{namespace}\",node=\"{node}\",code=\"budget-zero\"}}"
            ),
            2.0,
        ),
        (format!("decant_blocked_nodes{{drainer=\"nodedrain\",node=\"{node}\",code=\"budget-zero\"}}"), 1.0),
        ("decant_nodes{drainer=\"nodedrain\",turn=\"out\"}".to_owned(), 1.0),
    ];
    wait_until("the metrics to say so", || {
        let all = scrape(&operator);
        expected.iter().all(|(series, value)| all.get(series) == Some(value))
    });
    assert_mentions(kubectl_get(&scene, "nodedrains"), &format!("budget-zero: pdb {namespace}/frozen"));

    scene.patch("poddisruptionbudgets/frozen", json!({"spec": {"maxUnavailable": 1}}));
    scene.await_condition(&drain, "Drained");
    assert!(!kubectl_get(&scene, "nodedrains").contains("budget-zero"));
    wait_until("the series to go", || !scrape(&operator).keys().any(|series| series.contains("budget-zero")));
}

#[test]
fn an_eviction_auto_scaler_says_what_blocks_it_and_claims_nothing_while_suspended() {
    let scene = on_a_in(alone(), &[App::deployment("frozen", 1).max_unavailable(0)]);
    let release = Release::install(scene.sandbox.clone(), &["allNamespaces=true", "policy.readyTimeout=2s"]);
    // As after a helm upgrade that has left the CRD as it was.
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/nodedrains.decant.dev";
    let mut versions = scene.client.get(crd)["spec"]["versions"].take();
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]
        .as_object_mut()
        .unwrap()
        .remove("blockedBy");
    scene.client.patch(crd, &json!({"spec": {"versions": versions}}));
    let operator = release.start(DECANT, &[]);
    assert_eq!(operator.await_log("a CRD is out of date")["missing"], ".status.blockedBy");

    scene.cordon("a", true);
    let await_row = |cells: &[&str]| {
        wait_until(&format!("a row with {cells:?}"), || {
            let table = kubectl_get(&scene, "eas");
            cells.iter().all(|cell| table.split("  ").any(|it| it.trim() == *cell))
        });
    };
    await_row(&["Deployment/frozen", "True", &format!("budget-zero: pdb {}/frozen", scene.name)]);
    scene.patch("evictionautoscalers/frozen", json!({"spec": {"suspend": true}}));
    await_row(&["Suspended", "Unknown"]);

    // A NodeDrain needs no permission from it, and is blocked by the same budget.
    scene.add_node_drain("old", json!({"nodeNames": [scene.node_name("a")]}));
    await_row(&["Suspended", "True"]);
}

#[test]
fn the_dashboards_queries_are_valid_and_name_only_metrics_that_exist() {
    let dashboard = chart_file("dashboard.json");
    let targets =
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries: Vec<&str> = targets.map(|target| target["expr"].as_str().unwrap()).collect();
    let rules: Vec<_> = queries
        .iter()
        .enumerate()
        .map(|(number, query)| json!({"record": format!("q{number}"), "expr": query}))
        .collect();
    promtool_accepts(["check", "rules"], &json!({"groups": [{"name": "dashboard", "rules": rules}]}));

    let words = |text: &str| -> BTreeSet<String> {
        text.split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty())
            .map(str::to_owned)
            .collect()
    };
    let catalogue = decant_operator::Metrics::catalogue();
    for query in queries {
        let metric = words(query).into_iter().find(|word| word.starts_with("decant_")).unwrap();
        let sample = catalogue.lines().find(|line| line.split(['{', ' ']).next() == Some(&metric));
        let sample = words(sample.unwrap_or_else(|| panic!("there is no metric {metric}")));
        let grouping =
            query.split_once("by (").and_then(|(_, rest)| rest.split_once(')')).map(|(labels, _)| labels);
        assert!(words(grouping.unwrap_or_default()).is_subset(&sample), "{query}");
    }
}
