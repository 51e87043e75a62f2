use std::sync::Arc;

use decant_fixtures::*;
use decant_model::filters::Filters;
use decant_model::keys;
use decant_model::objects::{Node, Pod, Spread, Taint};
use decant_model::policy::Policy;
use decant_model::state::ClusterState;

use super::*;
use crate::room::arrivals::InFlight;
use crate::view::ClusterView;

/// A Deployment on these nodes, which prefers to be spread by this label.
fn spread_by(key: &str, homes: &[&str]) -> ClusterState {
    let mut cluster = cluster(&["a1", "a2", "b1", "b2", "c1", "c2"]);
    cluster.deployment("web", homes);
    let selector = Some(labels("web").into());
    let constraint = Spread { selector, topology_key: key.into(), max_skew: 1, ..Spread::default() };
    for number in 0..homes.len() {
        cluster.edit_pod(&format!("web-{number}"), |pod| {
            Arc::make_mut(&mut pod.needs).preferred_spread = vec![constraint.clone()];
        });
    }
    cluster
}

/// Whether its spread is broken, and the node of the pod that is to move.
fn judged(cluster: &ClusterState) -> (bool, Option<&str>) {
    let view = ClusterView::new(cluster, NOW);
    let replicas = view.workload_pods(cluster.pod("web-0"));
    let mover =
        Mover { policy: &Policy::default(), filters: &Filters::default(), in_flight: &InFlight::default() };
    (
        breach(&view, &replicas).is_some(),
        pod_to_move(&view, &replicas, &mover).and_then(|pod| pod.node.as_deref()),
    )
}

fn edit_nodes(cluster: &mut ClusterState, names: &[&str], edit: fn(&mut Node)) {
    for name in names {
        let mut node = node(name);
        edit(&mut node);
        cluster.put(node);
    }
}

#[test]
fn a_pod_of_the_fullest_domain_moves_if_that_lessens_the_skew() {
    for (key, homes, expected) in [
        ("zone", &["a1", "b1", "c1"][..], (false, None)),
        ("zone", &["a1", "b1"], (false, None)),
        ("zone", &["a1", "a2", "b1", "c1"], (false, None)),
        ("zone", &["c1", "b1", "b1"], (true, Some("b1"))),
        ("zone", &["b1", "b1", "c1", "c1"], (true, Some("b1"))),
        ("zone", &["a1", "b1", "c2", "c2", "c2"], (true, Some("c2"))),
        (keys::HOSTNAME, &["a1", "a2", "b1"], (false, None)),
        (keys::HOSTNAME, &["a1", "b2", "b2"], (true, Some("b2"))),
    ] {
        assert_eq!(judged(&spread_by(key, homes)), expected, "{homes:?} by {key}");
    }
}

#[test]
fn nothing_moves_without_a_node_that_the_scheduler_would_choose() {
    let closings: [fn(&mut Node); 4] = [
        |node| node.cordoned = true,
        |node| node.ready = false,
        |node| node.allocatable = cpus(0),
        |node| {
            node.taints.push(Taint {
                key: keys::QUEUED.into(),
                effect: "PreferNoSchedule".into(),
                ..Taint::default()
            })
        },
    ];
    for (number, close) in closings.into_iter().enumerate() {
        let mut cluster = spread_by("zone", &["b1", "b1", "c1"]);
        edit_nodes(&mut cluster, &["a1"], close);
        assert_eq!(judged(&cluster), (true, Some("b1")), "closing {number}");
        edit_nodes(&mut cluster, &["a2"], close);
        assert_eq!(judged(&cluster), (true, None), "closing {number}");
    }
}

#[test]
fn a_pod_that_would_lose_something_stays() {
    let edits: [fn(&mut Pod); 3] = [
        add_empty_dir,
        |pod| pod.meta.annotations = pod.meta.annotations.with(keys::DO_NOT_DISRUPT, Some("true".into())),
        |pod| pod.meta.annotations = pod.meta.annotations.with(keys::DRAIN, Some("skip".into())),
    ];
    for edit in edits {
        let mut cluster = spread_by("zone", &["b1", "b2", "c1"]);
        cluster.edit_pod("web-0", edit);
        assert_eq!(judged(&cluster), (true, Some("b2")));
        cluster.edit_pod("web-1", edit);
        assert_eq!(judged(&cluster), (true, None));
    }
}
