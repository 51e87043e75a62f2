//! What a forecast says becomes of each workload, and how long it takes.

use std::sync::Arc;

use decant_engine::drain::DrainOptions;
use decant_engine::roll::RollOptions;
use decant_fixtures::*;
use decant_model::labels::Labels;
use decant_model::objects::{Kind, Node, Pod, Workload};
use decant_model::policy::Downtime;
use decant_model::state::{ClusterState, Scope};
use decant_model::text::join;
use decant_model::time::Period;
use decant_model::{Name, keys};
use decant_rules::view::ClusterView;

use super::{Drainer, Forecast, ForecastOptions, Strategy, WorkloadForecast, forecast};
use crate::verdict::Verdict;

const NODES: [&str; 3] = ["a", "b", "c"];

/// One play, with the default times: 5m for a node, 30s to start and 2s to stop.
pub(super) fn options(drainer: Drainer) -> ForecastOptions {
    ForecastOptions {
        drainer,
        plays: Some(1),
        ..ForecastOptions::new(RollOptions::new(DrainOptions::default()))
    }
}

pub(super) fn of_all_nodes(cluster: &ClusterState, options: &ForecastOptions) -> Forecast {
    let nodes: Vec<Name> = cluster.all::<Node>().map(|node| node.meta.name.clone()).collect();
    forecast(&ClusterView::new(cluster, NOW), &nodes, options)
}

fn of_node_a(cluster: &ClusterState, options: &ForecastOptions) -> Forecast {
    forecast(&ClusterView::new(cluster, NOW), &["a".into()], options)
}

fn row<'f>(forecast: &'f Forecast, name: &str) -> &'f WorkloadForecast {
    forecast.workloads.iter().find(|row| row.workload.name == name).unwrap()
}

/// "down 30; last-ready-pod".
fn outline(row: &WorkloadForecast) -> String {
    let fate = match row.fate {
        fate if fate.blocks => "blocks".to_owned(),
        fate if fate.stays_down => "stays down".to_owned(),
        fate if fate.goes_down() => format!("down {}", fate.down_seconds),
        _ => format!("lowest {}", row.lowest_ready),
    };
    join(std::iter::once(fate).chain(row.findings.iter().map(|it| it.code.to_string())), "; ")
}

pub(super) fn edit_pods(cluster: &mut ClusterState, app: &str, edit: impl Fn(&mut Pod)) {
    let pods = cluster.all::<Pod>().filter(|pod| pod.meta.labels == labels(app));
    for name in pods.map(|pod| pod.meta.name.clone()).collect::<Vec<_>>() {
        cluster.edit_pod(&name, &edit);
    }
}

pub(super) fn request(cluster: &mut ClusterState, app: &str, cpu: i64) {
    edit_pods(cluster, app, |pod| Arc::make_mut(&mut pod.needs).requests = cpus(cpu));
}

pub(super) fn zoned_cluster(nodes: &[&str]) -> ClusterState {
    let mut cluster = cluster(&[]);
    for name in nodes {
        let mut node = node(name);
        node.meta.labels = node.meta.labels.with(keys::ZONE, Some(name[..1].into()));
        cluster.put(node);
    }
    cluster
}

pub(super) fn keep_in_zone(cluster: &mut ClusterState, app: &str) {
    edit_pods(cluster, app, |pod| {
        let zone = pod.node_name()[..1].to_owned();
        Arc::make_mut(&mut pod.needs).node_selector = Labels::from_iter([(keys::ZONE, zone)]);
    });
}

#[test]
fn what_becomes_of_a_workload_under_each_drainer() {
    type Build = fn(&mut ClusterState);
    // Under kubectl, under kubectl with the operator, and under Decant.
    let cases: [(&str, Build, [&str; 3]); 10] = [
        ("one pod", |it| it.deployment("app", &["a"]), ["down 30; last-ready-pod", "lowest 1", "lowest 1"]),
        ("two apart", |it| it.deployment("app", &["a", "b"]), ["lowest 1", "lowest 2", "lowest 2"]),
        (
            "two together",
            |it| it.deployment("app", &["a", "a"]),
            ["down 30; last-ready-pod", "lowest 2", "lowest 2"],
        ),
        (
            "two together under a budget",
            |it| {
                it.deployment("app", &["a", "a"]);
                it.budget("app", "max 1");
            },
            ["lowest 1", "lowest 2", "lowest 2"],
        ),
        (
            "a budget with no slack",
            |it| {
                it.deployment("app", &["a"]);
                it.budget("app", "min 1");
            },
            ["blocks; budget-unreachable", "lowest 1", "lowest 1"],
        ),
        (
            "a budget of zero",
            |it| {
                it.deployment("app", &["a", "b"]);
                it.budget("app", "max 0");
            },
            ["blocks; budget-zero"; 3],
        ),
        (
            "a StatefulSet's only pod, which has to stop first",
            |it| it.stateful_set("app", &["a"]),
            ["down 32; last-ready-pod", "down 32; last-ready-pod", "down 32; last-ready-pod; no-second-copy"],
        ),
        (
            "a StatefulSet with slack",
            |it| {
                it.stateful_set("app", &["a", "b"]);
                it.budget("app", "max 1");
            },
            ["lowest 1"; 3],
        ),
        (
            "no controller",
            |it| {
                it.put(Pod { meta: meta("app", "app"), ..ready_pod("app", "a", &workload("Job", "", "", 0)) })
            },
            ["stays down; pod-unmanaged", "stays down; pod-unmanaged", "blocks; pod-unmanaged"],
        ),
        (
            "an emptyDir",
            |it| {
                it.deployment("app", &["a", "b"]);
                it.edit_pod("app-0", add_empty_dir);
            },
            ["lowest 1; pod-empty-dir", "lowest 2; pod-empty-dir", "blocks; pod-empty-dir"],
        ),
    ];
    let outlines = cases.map(|(title, build, _)| {
        let mut cluster = cluster(&NODES);
        build(&mut cluster);
        (title, Drainer::ALL.map(|drainer| outline(row(&of_node_a(&cluster, &options(drainer)), "app"))))
    });
    for (outline, (title, _, expected)) in outlines.into_iter().zip(cases) {
        assert_eq!(outline, (title, expected.map(str::to_owned)));
    }
}

#[test]
fn the_duration_is_the_sum_of_the_waits() {
    let mut cluster = cluster(&NODES);
    cluster.deployment("web", &["a"]);
    cluster.service("web", "web", &["web-0"]);
    let (node, start, settle, withdraw, stop) = (300, 30, 2, 5, 2);
    for (drainer, strategy, expected) in [
        (Drainer::Kubectl, Strategy::InPlace, stop + node),
        (Drainer::Kubectl, Strategy::Replace, node + stop),
        (Drainer::Decant, Strategy::InPlace, start + settle + withdraw + stop + node + settle),
        (Drainer::Decant, Strategy::Replace, node + start + settle + withdraw + stop),
    ] {
        let forecast = of_node_a(&cluster, &ForecastOptions { strategy, ..options(drainer) });
        assert_eq!(forecast.seconds, expected, "{drainer:?}, {strategy:?}");
        assert_eq!(forecast.peak_extra_pods, i32::from(drainer == Drainer::Decant));
    }
}

#[test]
fn nodes_go_together_as_the_pacing_allows_and_a_rolls_first_goes_alone() {
    let cluster = cluster(&["a1", "a2", "a3", "b1"]);
    for (drainer, parallel, by, turns) in [
        (Drainer::Kubectl, 1, None, 4),
        (Drainer::Kubectl, 4, None, 1),
        (Drainer::Kubectl, 4, Some("zone"), 2),
        (Drainer::Decant, 4, None, 2),
        (Drainer::Decant, 4, Some("zone"), 3),
    ] {
        let mut options = options(drainer);
        options.roll.drain.parallel = parallel;
        options.roll.by = by.map(Name::from);
        options.roll.drain.policy.settle = Period::ZERO;
        assert_eq!(of_all_nodes(&cluster, &options).seconds, turns * 300, "{drainer:?}, {parallel}, {by:?}");
    }
}

#[test]
fn a_workload_starts_as_its_pods_did_unless_told_otherwise() {
    for (took, given, expected) in [
        (&[90, 80, 600][..], None, 90),
        (&[90, 600], None, 90),
        // It has been ready before.
        (&[7200], None, 30),
        (&[90], Some(10), 10),
    ] {
        let mut cluster = cluster(&NODES);
        cluster.deployment("web", &vec!["a"; took.len()]);
        for (number, seconds) in took.iter().enumerate() {
            cluster.edit_pod(&format!("web-{number}"), |pod| {
                pod.meta.created = Period::seconds(10_000).before(NOW);
                pod.ready_since = Some(Period::seconds(*seconds).after(pod.meta.created));
            });
        }
        let mut options = options(Drainer::Kubectl);
        options.times.start_of.extend(given.map(|seconds| ("shop/web".to_owned(), Period::seconds(seconds))));
        let forecast = of_node_a(&cluster, &options);
        let web = row(&forecast, "web");
        assert_eq!((web.start_seconds, web.fate.down_seconds), (expected, expected), "{took:?}");
    }
}

#[test]
fn a_coarse_clock_moves_a_start_by_at_most_half_a_tick_and_no_outage_at_all() {
    let mut cluster = cluster(&NODES);
    cluster.deployment("web", &["a"]);
    cluster.stateful_set("db", &["b"]);
    let with_resolution = |seconds| {
        let options =
            ForecastOptions { resolution: Some(Period::seconds(seconds)), ..options(Drainer::Decant) };
        (
            of_node_a(&cluster, &options).seconds,
            row(&of_all_nodes(&cluster, &options), "db").fate.down_seconds,
        )
    };
    let (exact, outage) = with_resolution(0);
    // NOW is a multiple of both, so a start after 30s is moved to 25s and to 40s.
    assert_eq!([with_resolution(25), with_resolution(40)], [(exact - 5, outage), (exact + 10, outage)]);
}

#[test]
fn every_blocker_is_named_once_and_the_upgrade_is_played_to_its_end() {
    let mut cluster = cluster(&NODES);
    cluster.deployment("frozen", &["a", "a", "b", "c"]);
    cluster.budget("frozen", "max 0");
    cluster.stateful_set("db", &["b"]);
    cluster.budget("db", "min 1");
    cluster.stateful_set("cache", &["c"]);
    for drainer in Drainer::ALL {
        let forecast = of_all_nodes(&cluster, &options(drainer));
        assert_eq!((forecast.verdict, forecast.nodes.len()), (Verdict::Blocked, 3));
        assert_eq!(forecast.workloads[0].workload.name, "cache", "outages come first");
        assert_eq!(outline(row(&forecast, "frozen")), "blocks; budget-zero");
        assert!(row(&forecast, "db").fate.blocks && !row(&forecast, "db").fate.goes_down(), "{drainer:?}");
    }
}

#[test]
fn a_budget_that_holds_two_pods_of_a_node_is_one_finding_however_long_kubectl_waits() {
    let mut cluster = cluster(&NODES);
    cluster.deployment("frozen", &["a", "a"]);
    cluster.budget("frozen", "max 0");
    let mut options = options(Drainer::Kubectl);
    options.roll.node_timeout = Period::seconds(100 * 60 * 60);
    let forecast = of_all_nodes(&cluster, &options);
    assert_eq!(outline(row(&forecast, "frozen")), "blocks; budget-zero");
    assert_eq!((forecast.findings.len(), forecast.nodes.len()), (0, 3));
}

#[test]
fn a_handover_that_the_operator_gives_up_delays_kubectl_and_does_not_block_it() {
    let mut cluster = cluster(&NODES);
    cluster.deployment("big", &NODES);
    request(&mut cluster, "big", 3);
    let forecast = of_node_a(&cluster, &options(Drainer::KubectlWithOperator));
    assert_eq!(
        (forecast.verdict, forecast.seconds / 30),
        (Verdict::Ready, 1 + 10),
        "the room and node timeouts"
    );
}

#[test]
fn no_finding_names_a_pod_that_only_the_simulation_has() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.deployment("big", &["a"]);
    cluster.deployment("other", &["b"]);
    request(&mut cluster, "big", 3);
    request(&mut cluster, "other", 3);
    let forecast = of_node_a(&cluster, &options(Drainer::Decant));
    let finding = &row(&forecast, "big").findings[0];
    assert!(finding.message.starts_with("after 10m, a replacement cannot be scheduled"), "{finding:?}");
}

#[test]
fn a_slow_start_is_blamed_on_the_timeout() {
    let mut cluster = cluster(&NODES);
    cluster.deployment("slow", &["a"]);
    let mut options = options(Drainer::Decant);
    options.times.start = Period::seconds(15 * 60);
    let forecast = of_node_a(&cluster, &options);
    assert_eq!(row(&forecast, "slow").findings[0].remedy.to_string(), "# raise --ready-timeout above that");
}

#[test]
fn an_outage_that_lacks_consent_is_played_and_blocks_the_verdict() {
    let mut cluster = cluster(&NODES);
    cluster.stateful_set("db", &["a"]);
    let mut options = options(Drainer::Decant);
    let refused = of_node_a(&cluster, &options);
    assert!(row(&refused, "db").fate.goes_down());
    assert_eq!(refused.verdict, Verdict::Blocked);
    assert_eq!(join(&refused.without_consent, ""), "statefulset shop/db");

    options.roll.drain.policy.downtime = Downtime::Brief;
    assert_eq!(of_node_a(&cluster, &options).without_consent, []);
    cluster.edit_pod("db-0", |pod| pod.meta.annotations = Labels::from_iter([(keys::DOWNTIME, "never")]));
    let fate = row(&of_node_a(&cluster, &options), "db").fate;
    assert!(fate.blocks && !fate.goes_down(), "no flag stands in for its owner's word");
}

#[test]
fn a_pinned_pod_is_down_until_its_node_is_back_and_for_good_if_that_is_replaced() {
    let mut cluster = cluster(&NODES);
    cluster.stateful_set("db", &["a"]);
    cluster.edit_pod("db-0", |pod| {
        Arc::make_mut(&mut pod.needs).node_selector = Labels::from_iter([(keys::HOSTNAME, "a")]);
    });
    for drainer in [Drainer::Kubectl, Drainer::Decant] {
        let forecast = of_node_a(&cluster, &options(drainer));
        assert_eq!(row(&forecast, "db").fate.down_seconds, 2 + 300 + 30, "{drainer:?}");
        assert_eq!(forecast.shortfall, [], "no new node would help");
    }
    let replace = |drainer| ForecastOptions { strategy: Strategy::Replace, ..options(drainer) };
    assert!(row(&of_node_a(&cluster, &replace(Drainer::Kubectl)), "db").fate.stays_down);
    assert!(row(&of_node_a(&cluster, &replace(Drainer::Decant)), "db").fate.blocks);
}

#[test]
fn a_job_that_is_interrupted_is_no_outage() {
    let mut cluster = cluster(&NODES);
    let job = Workload { api_version: "batch/v1".into(), ..workload("Job", "backup", "backup", 0) };
    cluster.put(ready_pod("backup-0", "a", &job));
    assert!(!row(&of_node_a(&cluster, &options(Drainer::Kubectl)), "backup").fate.is_troubled());
}

#[test]
fn what_happens_only_with_bad_luck_is_marked_so() {
    // Node b may be drained before the replacement of the pair's first pod is ready.
    let mut cluster = cluster(&NODES);
    cluster.deployment("pair", &["a", "b"]);
    cluster.deployment("lone", &["a"]);
    cluster.deployment("trio", &NODES);
    cluster.budget("trio", "max 1");
    let mut options = ForecastOptions { plays: None, ..options(Drainer::Kubectl) };
    options.times.node = Period::seconds(28);
    let forecast = of_all_nodes(&cluster, &options);
    let marks = ["pair", "lone", "trio"].map(|name| row(&forecast, name).fate);
    assert_eq!(
        marks.map(|it| (it.goes_down(), it.depends_on_placement)),
        [(true, true), (true, false), (false, false)]
    );
}

#[test]
fn which_of_two_gets_the_last_room_is_left_to_chance() {
    let mut cluster = cluster(&["a", "b"]);
    for (app, node) in [("one", "a"), ("two", "a"), ("other", "b")] {
        cluster.deployment(app, &[node]);
        request(&mut cluster, app, 2);
    }
    let forecast = of_node_a(&cluster, &ForecastOptions { plays: None, ..options(Drainer::Decant) });
    assert!(["one", "two"].iter().all(|app| row(&forecast, app).fate.depends_on_placement));
}

#[test]
fn the_drainers_are_compared_only_for_kubectl() {
    let mut cluster = cluster(&NODES);
    cluster.deployment("web", &["a"]);
    let compared = of_all_nodes(&cluster, &options(Drainer::Kubectl)).comparison;
    let tolls: Vec<_> = compared.iter().map(|it| (it.drainer, it.workloads.len())).collect();
    assert_eq!(tolls, [(Drainer::Kubectl, 1), (Drainer::KubectlWithOperator, 0), (Drainer::Decant, 0)]);
    assert!(of_all_nodes(&cluster, &options(Drainer::Decant)).comparison.is_empty());
}

#[test]
fn an_operator_helps_only_as_it_is_installed() {
    let mut cluster = cluster(&NODES);
    cluster.deployment("budgeted", &["a"]);
    cluster.budget("budgeted", "min 1");
    cluster.deployment("bare", &["a"]);
    for (has_gate, all_namespaces, expected) in
        [(true, true, [false, false]), (false, true, [false, true]), (true, false, [true, true])]
    {
        let mut options = options(Drainer::KubectlWithOperator);
        options.operator.has_gate = has_gate;
        options.operator.all_namespaces = all_namespaces;
        let forecast = of_node_a(&cluster, &options);
        assert_eq!(["budgeted", "bare"].map(|name| row(&forecast, name).fate.is_troubled()), expected);
    }
}

#[test]
fn a_namespace_narrows_the_list_and_not_the_verdict() {
    let mut cluster = cluster(&NODES);
    cluster.deployment("frozen", &["a"]);
    cluster.budget("frozen", "max 0");
    let forecast = of_all_nodes(
        &cluster,
        &ForecastOptions { namespace: Some("other".into()), ..options(Drainer::Decant) },
    );
    assert_eq!(
        (forecast.verdict, forecast.workloads.len(), forecast.troubled_elsewhere),
        (Verdict::Blocked, 0, 1)
    );
}

#[test]
fn without_the_budgets_nothing_is_called_ready() {
    let mut cluster = cluster(&NODES);
    cluster.deployment("web", &NODES);
    cluster.coverage.record((Kind::Budget, Scope::All), Err("forbidden".to_owned()));
    for drainer in Drainer::ALL {
        let forecast = of_all_nodes(&cluster, &options(drainer));
        assert_eq!((forecast.verdict, forecast.unchecked.len()), (Verdict::Unknown, 1), "{drainer:?}");
    }
}
