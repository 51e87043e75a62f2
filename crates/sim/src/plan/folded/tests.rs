use std::sync::Arc;

use decant_engine::drain::DrainOptions;
use decant_fixtures::*;
use decant_model::labels::{Labels, Selector};
use decant_model::objects::{
    Budget, Key, Kind, Needs, Neighbours, Object, Pod, PodTerm, Spread, Taint, Twins, head_count,
};
use decant_model::policy::Downtime;
use decant_model::quantity::tally;
use decant_model::state::ClusterState;
use decant_model::time::Period;
use decant_model::{Name, keys};
use decant_rules::view::ClusterView;
use fastrand::Rng;

use super::Folded;
use crate::plan::plan_folding;

const NODES: [&str; 6] = ["a1", "a2", "b1", "b2", "c1", "c2"];
const APPS: [&str; 3] = ["api", "db", "web"];

fn pick<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}

fn random_selector(random: &mut Rng) -> Selector {
    let app = pick(random, &APPS);
    let text = pick(random, &["app=APP", "app=APP", "app notin (APP)", "app in (APP,web)", "!tier", ""]);
    text.replace("APP", app).parse().unwrap()
}

fn random_neighbours(random: &mut Rng, app: &str) -> Option<Arc<Neighbours>> {
    let topology_key = Name::from(pick(random, &[keys::HOSTNAME, "zone"]));
    let other = random_selector(random);
    let term = |selector| PodTerm {
        label_selector: Some(selector),
        topology_key: topology_key.clone(),
        ..PodTerm::default()
    };
    let neighbours = match random.u8(..6) {
        0 => Neighbours { anti_affinity: vec![term(other)], ..Neighbours::default() },
        1 => Neighbours { affinity: vec![term(other)], ..Neighbours::default() },
        2 | 3 => {
            let selector = Some(labels(app).into());
            let spread = Spread { max_skew: random.i32(1..3), topology_key, selector, ..Spread::default() };
            Neighbours { spread: vec![spread], ..Neighbours::default() }
        }
        _ => return None,
    };
    Some(Arc::new(neighbours))
}

fn add_random_app(cluster: &mut ClusterState, random: &mut Rng, app: &str) {
    let homes: Vec<_> = (0..random.usize(1..10)).map(|_| pick(random, &NODES)).collect();
    cluster.deployment(app, &homes);
    let key = Key::new(Kind::Deployment, &meta(app, app));
    let mut deployment = cluster.object(&key).and_then(Object::as_workload).unwrap().clone();
    match random.u8(..6) {
        0 => deployment.max_surge = None,
        1 => deployment.meta.annotations = [(keys::SURGE, "scale")].into_iter().collect(),
        _ => {}
    }
    cluster.put(deployment);

    let priority = pick(random, &[0, 0, 0, 10]);
    let needs = Arc::new(Needs { requests: cpus(1), priority, may_preempt: true, ..Needs::default() });
    let neighbours = random_neighbours(random, app);
    let names: Vec<_> = (0..homes.len()).map(|number| format!("{app}-{number}")).collect();
    for name in &names {
        let since = Period::seconds(random.u64(1000..1003)).before(NOW);
        let is_ready = random.u8(..20) != 0;
        cluster.edit_pod(name, |pod| {
            pod.needs = Arc::clone(&needs);
            pod.neighbours = neighbours.clone();
            pod.meta.created = since;
            pod.ready_since = is_ready.then_some(since);
        });
    }
    if random.bool() {
        let serving: Vec<_> =
            names.iter().map(String::as_str).filter(|it| cluster.pod(it).is_ready()).collect();
        cluster.service(app, app, &serving);
    }
    if random.u8(..4) != 0 {
        let budget = cluster.budget(app, pick(random, &["max 1", "max 30%", "min 3", "min 80%", "max 0"]));
        if random.u8(..4) == 0 {
            cluster.put(Budget { selector: Some(random_selector(random)), ..budget });
        }
    }
}

fn random_cluster(random: &mut Rng, apps: &[&str]) -> ClusterState {
    let mut cluster = cluster(&[]);
    for app in apps {
        add_random_app(&mut cluster, random, app);
    }
    let most_spare = pick(random, &[0, 1, 10]);
    for name in NODES {
        let mut node = node(name);
        let room = tally(cluster.pods_on(name)) + random.i32(0..=most_spare);
        node.allocatable.0.extend(cpus(room.into()).0);
        node.cordoned = random.u8(..15) == 0;
        cluster.put(node);
    }
    cluster
}

/// Adds an app that keeps to one pod a node and has most of them, and makes a few nodes odd.
fn add_solitary_app(cluster: &mut ClusterState, random: &mut Rng) {
    let count = random.usize(4..=NODES.len());
    cluster.deployment("edge", &random.choose_multiple(NODES, count));
    let term = PodTerm {
        label_selector: Some(labels("edge").into()),
        topology_key: keys::HOSTNAME.into(),
        ..PodTerm::default()
    };
    let neighbours = Arc::new(Neighbours { anti_affinity: vec![term], ..Neighbours::default() });
    let node_selector = Labels::from_iter(random.bool().then_some(("pool", "edge")));
    let needs = Arc::new(Needs { requests: cpus(1), node_selector, ..Needs::default() });
    for number in 0..count {
        cluster.edit_pod(&format!("edge-{number}"), |pod| {
            pod.needs = Arc::clone(&needs);
            pod.neighbours = Some(Arc::clone(&neighbours));
        });
    }

    for name in NODES {
        let mut node = cluster.node(name).unwrap().clone();
        node.meta.labels = node.meta.labels.with("pool", Some("edge".into()));
        match random.u8(..24) {
            0 | 1 => node.meta.labels = node.meta.labels.with("pool", None),
            2 | 3 => {
                node.taints.push(Taint { key: "gpu".into(), effect: "NoSchedule".into(), ..Taint::default() })
            }
            4 => node.meta.labels = node.meta.labels.with(keys::HOSTNAME, Some("a1".into())),
            5 => node.meta.labels = node.meta.labels.with(keys::HOSTNAME, None),
            _ => {}
        }
        cluster.put(node);
    }
}

/// Checks that the plans of some of the nodes are equal, and returns the twins that were folded.
fn plan_both_ways(cluster: &ClusterState, random: &mut Rng, seed: u64) -> Vec<Arc<Twins>> {
    let groups: Vec<Vec<Name>> = match random.bool() {
        true => NODES.iter().map(|node| vec![Name::from(*node)]).collect(),
        false => vec![random.choose_multiple(NODES.map(Name::from), 2)],
    };
    let mut options = DrainOptions::default();
    options.policy.downtime = pick(random, &[Downtime::Never, Downtime::Brief, Downtime::Any]);

    let view = ClusterView::new(cluster, NOW);
    let plan = |fewest_twins| serde_json::json!(plan_folding(&view, &groups, &options, &[], fewest_twins));
    assert_eq!(plan(2), plan(usize::MAX), "seed {seed}");

    let Some(folded) = Folded::of(&view, &groups, 2) else { return Vec::new() };
    folded.cluster.all::<Pod>().filter_map(|pod| pod.represents.clone()).collect()
}

#[test]
fn folding_changes_no_plan() {
    let mut folded_clusters = 0;
    for seed in 0..100 {
        let random = &mut Rng::with_seed(seed).fork();
        let twins = plan_both_ways(&random_cluster(random, &APPS), random, seed);
        folded_clusters += usize::from(!twins.is_empty());
    }
    assert!(folded_clusters > 80, "only {folded_clusters} clusters were folded");
}

#[test]
fn passing_over_the_nodes_that_twins_close_changes_no_plan() {
    let mut shortlisted_clusters = 0;
    for seed in 0..80 {
        let random = &mut Rng::with_seed(seed).fork();
        let mut cluster = random_cluster(random, &["web"]);
        add_solitary_app(&mut cluster, random);
        let twins = plan_both_ways(&cluster, random, seed);
        shortlisted_clusters += usize::from(twins.iter().any(|twins| twins.nodes_to_ask.is_some()));
    }
    assert!(shortlisted_clusters > 30, "only {shortlisted_clusters} clusters had a shortlist");
}

#[test]
fn a_plan_lists_only_its_nodes_pods_and_one_more() {
    let mut cluster = cluster(&NODES);
    cluster.deployment("web", &NODES.repeat(10));
    let nodes = vec![Name::from("a1")];
    let view = ClusterView::new(&cluster, NOW);
    let copy = Folded::of(&view, std::slice::from_ref(&nodes), 2).unwrap().around(&nodes);

    let listed: Vec<&Pod> = copy.pods_owned_by("shop", "web-set");
    assert_eq!((listed.len(), head_count(listed)), (11, 60));
    assert_eq!(head_count(copy.pods_matching("shop", &Selector::default())), 60);
    for node in NODES {
        assert_eq!(copy.load_on(node), cluster.load_on(node), "{node}");
    }
}
