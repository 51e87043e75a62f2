use std::sync::Arc;

use decant_fixtures::*;
use decant_model::objects::{Meta, Needs, Neighbours, Node, Phase, PodTerm, Spread};
use decant_model::state::ClusterState;
use decant_model::text::join;
use decant_model::{Name, keys};

use super::placement::{Old, Placement, Room, SOME_NODE};
use crate::view::ClusterView;

/// Where each of these pods of node `a1` goes, one after another.
fn place(cluster: &ClusterState, pods: &[&str], old: Old) -> Vec<String> {
    let (view, leaving) = (ClusterView::new(cluster, NOW), Name::from("a1"));
    let mut placement = Placement::new(&view, [&leaving]);
    let mut place = |name: &&str| {
        let room = placement.find(cluster.pod(name), old);
        placement.commit(cluster.pod(name), &room);
        match room {
            Room::On(node) => node.meta.name.to_string(),
            Room::Preempting(node, victims) => {
                format!("{} without {}", node.meta.name, join(victims.iter().map(|pod| &pod.meta.name), ", "))
            }
            Room::Unknown(reason, _) => reason.to_owned(),
            Room::None(objections) => objections,
        }
    };
    pods.iter().map(&mut place).collect()
}

fn give_rules(cluster: &mut ClusterState, pods: &[&str], rules: &Neighbours) {
    pods.iter().for_each(|name| cluster.edit_pod(name, |pod| pod.neighbours = Some(Arc::new(rules.clone()))));
}

fn term(app: &str, key: &str) -> Vec<PodTerm> {
    vec![PodTerm { label_selector: Some(labels(app).into()), topology_key: key.into(), ..PodTerm::default() }]
}

#[test]
fn pods_placed_earlier_take_room_from_those_after() {
    let mut cluster = cluster(&["a1", "b1"]);
    cluster.deployment("web", &["a1", "a1"]);
    for name in ["web-0", "web-1"] {
        cluster.edit_pod(name, |pod| Arc::make_mut(&mut pod.needs).requests = cpus(3));
    }
    assert_eq!(place(&cluster, &["web-0", "web-1"], Old::Gone), ["b1", "1 leaving, 1 short of cpu"]);
}

#[test]
fn a_node_is_counted_under_the_reason_that_more_room_would_not_mend() {
    let mut cluster = cluster(&["a1", "b1", "c1", "d1"]);
    cluster.deployment("web", &["a1", "b1", "c1"]);
    let rules = Neighbours { anti_affinity: term("web", keys::HOSTNAME), ..Neighbours::default() };
    give_rules(&mut cluster, &["web-0"], &rules);
    cluster.edit_pod("web-0", |pod| Arc::make_mut(&mut pod.needs).requests = cpus(100));
    assert_eq!(
        place(&cluster, &["web-0"], Old::Gone),
        ["2 closed by pod anti-affinity, 1 leaving, 1 short of cpu"]
    );

    cluster.edit_pod("web-0", |pod| {
        Arc::make_mut(&mut pod.needs).node_selector = [("zone", "b")].into_iter().collect();
    });
    assert_eq!(
        place(&cluster, &["web-0"], Old::Gone),
        ["1 closed by pod anti-affinity, 1 leaving, 2 outside its node selector or affinity"]
    );
}

#[test]
fn a_simulations_stand_in_is_not_counted_as_a_node() {
    let mut cluster = cluster(&["a1"]);
    cluster.deployment("web", &["a1"]);
    cluster.put(Node { meta: Meta { name: SOME_NODE.into(), ..Meta::default() }, ..Node::default() });
    assert_eq!(place(&cluster, &["web-0"], Old::Gone), ["1 leaving"]);
}

#[test]
fn anti_affinity_answers_differently_once_the_old_pod_is_gone() {
    let mut cluster = cluster(&["a1", "a2"]);
    cluster.deployment("web", &["a1"]);
    give_rules(
        &mut cluster,
        &["web-0"],
        &Neighbours { anti_affinity: term("web", "zone"), ..Neighbours::default() },
    );
    assert_eq!(place(&cluster, &["web-0"], Old::Running), ["1 closed by pod anti-affinity, 1 leaving"]);
    assert_eq!(place(&cluster, &["web-0"], Old::Gone), ["a2"]);
}

#[test]
fn another_pods_anti_affinity_closes_its_node() {
    let mut cluster = cluster(&["a1", "b1", "c1"]);
    cluster.deployment("web", &["a1"]);
    cluster.deployment("loner", &["b1"]);
    give_rules(
        &mut cluster,
        &["loner-0"],
        &Neighbours { anti_affinity: term("web", "zone"), ..Neighbours::default() },
    );
    assert_eq!(place(&cluster, &["web-0"], Old::Gone), ["c1"]);
}

#[test]
fn the_wider_rule_holds_where_two_pods_repel_each_other() {
    for (own_key, other_key, expected) in [
        (keys::HOSTNAME, keys::HOSTNAME, "b2"),
        (keys::HOSTNAME, "zone", "c1"),
        ("zone", keys::HOSTNAME, "c1"),
        ("zone", "zone", "c1"),
    ] {
        let mut cluster = cluster(&["a1", "b1", "b2", "c1"]);
        cluster.deployment("web", &["a1"]);
        cluster.deployment("db", &["b1"]);
        for (pod, anti_affinity) in [("web-0", term("db", own_key)), ("db-0", term("web", other_key))] {
            give_rules(&mut cluster, &[pod], &Neighbours { anti_affinity, ..Neighbours::default() });
        }
        assert_eq!(place(&cluster, &["web-0"], Old::Gone), [expected], "{own_key} and {other_key}");
    }
}

#[test]
fn a_finished_pods_departure_opens_no_node() {
    let mut cluster = cluster(&["a1", "a2"]);
    cluster.deployment("web", &["a1"]);
    cluster.deployment("db", &["a1", "a2"]);
    give_rules(
        &mut cluster,
        &["web-0"],
        &Neighbours { anti_affinity: term("db", "zone"), ..Neighbours::default() },
    );
    cluster.edit_pod("db-0", |pod| pod.phase = Phase::Finished);
    // Its replacement is not placed in the zone, where `db-1` still runs.
    let closed = "1 closed by pod anti-affinity, 1 leaving";
    assert_eq!(place(&cluster, &["db-0", "web-0"], Old::Gone), [closed, closed]);
}

#[test]
fn a_cordoned_node_is_a_spread_domain_unless_taints_are_honoured() {
    for (honours_taints, expected) in [(false, "1 closed by topology spread, 1 leaving"), (true, "b1")] {
        let mut cluster = cluster(&["a1", "b1"]);
        cluster.deployment("web", &["a1", "b1"]);
        let selector = Some(labels("web").into());
        let spread = Spread {
            selector,
            topology_key: "zone".into(),
            max_skew: 1,
            honours_taints,
            ..Spread::default()
        };
        give_rules(&mut cluster, &["web-0"], &Neighbours { spread: vec![spread], ..Neighbours::default() });
        assert_eq!(place(&cluster, &["web-0"], Old::Gone), [expected]);
    }
}

#[test]
fn what_cannot_be_told_is_unknown_even_without_room() {
    let mut cluster = cluster(&["a1"]);
    cluster.deployment("web", &["a1"]);
    cluster.edit_pod("web-0", |pod| Arc::make_mut(&mut pod.needs).unpredictable = Some("another scheduler"));
    assert_eq!(place(&cluster, &["web-0"], Old::Gone), ["another scheduler"]);
}

fn set_needs(cluster: &mut ClusterState, pod: &str, cpu_count: i64, priority: i32) {
    cluster.edit_pod(pod, |pod| {
        pod.needs =
            Arc::new(Needs { requests: cpus(cpu_count), priority, may_preempt: true, ..Needs::default() });
    });
}

#[test]
fn preemption_takes_the_fewest_and_least_important_pods_that_make_room() {
    for (cpu_count, priority, expected) in [
        (1, 0, "1 leaving, 1 short of cpu"),
        (1, 100, "b1 without low-0"),
        (2, 100, "b1 without low-0"),
        (3, 100, "b1 without high-0, low-0"),
        (3, 20, "1 leaving, 1 short of cpu"),
    ] {
        let mut cluster = cluster(&["a1", "b1"]);
        for (app, node, cpu_count, priority) in
            [("web", "a1", cpu_count, priority), ("low", "b1", 2, 10), ("high", "b1", 2, 20)]
        {
            cluster.deployment(app, &[node]);
            set_needs(&mut cluster, &format!("{app}-0"), cpu_count, priority);
        }
        assert_eq!(place(&cluster, &["web-0"], Old::Gone), [expected], "{cpu_count} CPUs at {priority}");
    }
}

#[test]
fn preemption_spares_a_budget_where_it_can_and_takes_each_victim_once() {
    let mut cluster = cluster(&["a1", "b1", "c1"]);
    cluster.deployment("web", &["a1", "a1", "a1"]);
    cluster.deployment("guarded", &["b1"]);
    cluster.deployment("plain", &["c1"]);
    for (pod, priority) in [("web-0", 100), ("web-1", 100), ("web-2", 100), ("guarded-0", 1), ("plain-0", 2)]
    {
        set_needs(&mut cluster, pod, 4, priority);
    }
    cluster.budget("guarded", "min 1");
    assert_eq!(
        place(&cluster, &["web-0", "web-1", "web-2"], Old::Gone),
        ["c1 without plain-0", "b1 without guarded-0", "1 leaving, 2 short of cpu"]
    );
}
