//! What a forecast and a rehearsal say of single replicas and of very large workloads.

use std::sync::Arc;

use decant_engine::drain::DrainOptions;
use decant_engine::roll::RollOptions;
use decant_fixtures::*;
use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::state::ClusterState;
use decant_rules::finding::Finding;
use decant_rules::view::ClusterView;

use super::{Forecast, ForecastOptions, forecast};
use crate::plan::plan;
use crate::rehearsal::rehearse;
use crate::verdict::Verdict;

fn of_node_a(cluster: &ClusterState) -> Forecast {
    let options =
        ForecastOptions { plays: Some(1), ..ForecastOptions::new(RollOptions::new(DrainOptions::default())) };
    forecast(&ClusterView::new(cluster, NOW), &["a".into()], &options)
}

#[test]
fn it_cannot_tell_whether_a_single_replica_with_no_readiness_probe_stays_up() {
    for (nodes, has_a_probe, cannot_tell) in
        [(&["a"][..], false, true), (&["a"], true, false), (&["a", "b"], false, false)]
    {
        let mut cluster = cluster(&["a", "b"]);
        cluster.deployment("web", nodes);
        cluster.service("web", "web", &["web-0", "web-1"]);
        cluster.edit_pod("web-0", |pod| pod.lacks_readiness_probe = !has_a_probe);
        assert_eq!(
            of_node_a(&cluster).workloads[0].fate.cannot_tell,
            cannot_tell,
            "{nodes:?}, {has_a_probe}"
        );
    }
}

#[test]
fn a_single_replica_that_is_pinned_under_a_closed_budget_has_one_blocker() {
    let mut cluster = cluster(&["a", "b"]);
    cluster.deployment("web", &["a"]);
    cluster.edit_pod("web-0", |pod| {
        Arc::make_mut(&mut pod.needs).node_selector = Labels::from_iter([(keys::HOSTNAME, "a")]);
    });
    cluster.budget("web", "min 1");
    let codes = |findings: &[Finding]| findings.iter().map(|it| it.code.to_string()).collect::<Vec<_>>();
    let planned = plan(&ClusterView::new(&cluster, NOW), &[vec!["a".into()]], &DrainOptions::default());
    assert_eq!(codes(&of_node_a(&cluster).workloads[0].findings), ["no-second-copy"]);
    assert_eq!(planned.verdict, Verdict::Blocked);
}

#[test]
fn a_deployment_of_more_than_two_thousand_replicas_is_rolled() {
    let mut cluster = cluster(&["a"]);
    let mut large = node("b");
    large.allocatable.0.iter_mut().for_each(|(_, amount)| amount.0 *= 1_000);
    cluster.put(large);
    cluster.deployment("web", &[&["a"; 2][..], &["b"; 2_100]].concat());
    let options = RollOptions::new(DrainOptions::default());
    let rehearsal = rehearse(&ClusterView::new(&cluster, NOW), &["a".into()], &options);
    assert_eq!(rehearsal.verdict, Verdict::Ready, "{:#?}", rehearsal.findings);
}
