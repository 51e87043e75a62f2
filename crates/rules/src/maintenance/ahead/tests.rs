use std::sync::Arc;

use decant_fixtures::*;
use decant_model::keys;
use decant_model::labels::Labels;
use decant_model::objects::{Budget, Owner};
use decant_model::state::ClusterState;

use super::FreeMoves::{Handovers, HandoversAndMembers};
use super::*;

type Edit = fn(&mut ClusterState);

fn shop() -> ClusterState {
    let mut cluster = cluster(&["a", "b", "c", "d"]);
    cluster.deployment("web", &["a", "b"]);
    cluster.stateful_set("db", &["a", "b", "c"]);
    cluster
}

fn cordon(cluster: &mut ClusterState, names: &[&str]) {
    names.iter().for_each(|name| cluster.put(Node { cordoned: true, ..node(name) }));
}

#[test]
fn only_a_move_that_costs_nothing_goes_ahead() {
    let cases: [(&str, &str, FreeMoves, Edit, bool); 8] = [
        ("a handover", "web-0", Handovers, |_| {}, true),
        ("room only beside its one sibling", "web-0", Handovers, |it| cordon(it, &["c", "d"]), false),
        (
            "no room",
            "web-0",
            Handovers,
            |it| it.edit_pod("web-0", |pod| Arc::make_mut(&mut pod.needs).requests = cpus(9)),
            false,
        ),
        ("a member of a whole set", "db-0", HandoversAndMembers, |_| {}, true),
        ("the same, where there is a check", "db-0", Handovers, |_| {}, false),
        (
            "a set that is not whole",
            "db-0",
            HandoversAndMembers,
            |it| {
                it.budget("db", "max 2");
                it.edit_pod("db-1", |pod| pod.ready_since = None);
            },
            false,
        ),
        ("a single replica", "one-0", HandoversAndMembers, |it| it.stateful_set("one", &["a"]), false),
        (
            "a pod that would be parked",
            "db-0",
            HandoversAndMembers,
            |it| {
                let pin = Labels::from_iter([(keys::HOSTNAME, "a")]);
                it.edit_pod("db-0", |pod| Arc::make_mut(&mut pod.needs).node_selector = pin);
            },
            false,
        ),
    ];
    for (situation, pod, moves, edit, expected) in cases {
        let mut cluster = shop();
        edit(&mut cluster);
        let view = ClusterView::new(&cluster, NOW);
        assert_eq!(is_free(&view, cluster.pod(pod), &Policy::default(), moves), expected, "{situation}");
    }
}

#[test]
fn a_node_is_emptied_ahead_only_where_its_cordon_is_harmless() {
    let cases: [(&str, Edit, bool); 5] = [
        ("three other nodes", |_| {}, true),
        ("two other nodes", |it| cordon(it, &["b"]), true),
        ("one other node", |it| cordon(it, &["b", "c"]), false),
        (
            "a control-plane node is down",
            |it| {
                let mut down = Node { ready: false, ..node("e") };
                down.meta.labels = Labels::from_iter([("node-role.kubernetes.io/control-plane", "")]);
                it.put(down);
            },
            false,
        ),
        (
            "an operator's budget",
            |it| {
                let budget = it.budget("db", "max 1");
                let owner = Owner {
                    api_version: "example.com/v1".into(),
                    kind: "Database".into(),
                    ..Owner::default()
                };
                it.put(Budget { owner: Some(owner), ..budget });
            },
            false,
        ),
    ];
    for (situation, edit, expected) in cases {
        let mut cluster = shop();
        edit(&mut cluster);
        let view = ClusterView::new(&cluster, NOW);
        assert_eq!(may_begin(&view, &node("a"), &DownNodes::in_view(&view), &[]), expected, "{situation}");
    }
}
