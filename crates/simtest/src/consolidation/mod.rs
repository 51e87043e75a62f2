//! Promise 14: an autoscaler consolidates a seeded cluster, alone or beside the operator.

mod autoscaler;

use decant_engine::controller::{Context, Controller};
use decant_engine::moves::Orders;
use decant_engine::outbox::Outbox;
use decant_engine::surge::gate::{self, Caller};
use decant_engine::surge::{SurgeController, SurgeOptions};
use decant_engine::{Engine, Output};
use decant_fixtures::{Fixture, NOW, cluster, meta};
use decant_model::objects::{Kind, Meta, Namespace, Pod, Scaler};
use decant_model::quantity::tally;
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::view::ClusterView;
use decant_sim::cluster::{Change, SimCluster};
use decant_sim::simulation::{Participant, Simulation};
use fastrand::Rng;

use self::autoscaler::{Autoscaler, PODS_PER_NODE, pool_node};
use crate::apps::{App, Shape};
use crate::faults::Unsteady;

const NODES: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];
/// An autoscaler that has had nothing to do for this long has settled.
const SETTLED_AFTER: Period = Period::seconds(120);
const LONGEST: Period = Period::seconds(3_600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Company {
    Alone,
    Surge,
    Gate,
    /// The autoscaler does not know the mark that Decant sets for it.
    GateWithoutMarks,
}

#[derive(Debug, Default)]
pub struct Consolidation {
    pub has_settled: bool,
    /// How many pods were created.
    pub moves: usize,
    pub nodes_bought: usize,
    pub nodes_removed: usize,
    /// The most ready pods that any app has been short of.
    pub worst_shortfall: i32,
}

pub fn play(seed: u64, company: Company) -> Consolidation {
    let mut rng = Rng::with_seed(seed);
    let apps = draw_apps(&mut rng);
    let start = install(&apps);
    let options = SurgeOptions {
        all_namespaces: true,
        policy: Default::default(),
        filters: Default::default(),
        max_extra_pods: 100,
        has_gate: matches!(company, Company::Gate | Company::GateWithoutMarks),
        own_namespace: "decant".into(),
        taint_deadlines: Vec::new(),
    };
    let surge = (company != Company::Alone).then(|| SurgeController::new(options.clone()));
    let view = ClusterView::new(&start, NOW);
    let timing = Unsteady { rng, start_millis: 2_000..20_000 };
    let mut simulation =
        Simulation::new(Operator { surge, is_over: false }, install(&apps), &view, &[], timing);
    simulation.cluster.score_nodes(seed);
    let mut autoscaler = Autoscaler::default();
    (autoscaler.busy_at, autoscaler.ignores_marks) = (NOW, company == Company::GateWithoutMarks);
    let mut world = World { apps, options, autoscaler, next_tick: NOW, result: Consolidation::default() };
    simulation.run(&view, &[], &mut world);
    Consolidation {
        nodes_bought: world.autoscaler.bought,
        nodes_removed: world.autoscaler.removed,
        ..world.result
    }
}

/// They fill a little over half of the nodes' room, unevenly.
fn draw_apps(rng: &mut Rng) -> Vec<App> {
    let mut places: Vec<&str> = (0..PODS_PER_NODE).flat_map(|_| NODES).collect();
    rng.shuffle(&mut places);
    places.truncate(rng.usize(16..=24));
    let mut apps = Vec::new();
    while !places.is_empty() {
        let nodes = places.split_off(places.len().saturating_sub(rng.usize(1..=5)));
        let app = App::new(&format!("app-{}", apps.len()), Shape::RollingDeployment, &nodes);
        apps.push(App { budget: rng.bool().then_some("max 1"), has_service: rng.bool(), ..app });
    }
    apps
}

fn install(apps: &[App]) -> ClusterState {
    let mut state = cluster(&[]);
    NODES.iter().for_each(|name| state.put(pool_node(name)));
    state.put(Namespace { meta: Meta { name: "shop".into(), ..Meta::default() } });
    for app in apps {
        app.install(&mut state);
        state.put(Scaler { meta: meta(&app.name, &app.name), ..Scaler::default() });
    }
    state
}

struct Operator {
    surge: Option<SurgeController>,
    is_over: bool,
}

impl Controller for Operator {
    fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        if let Some(surge) = &mut self.surge {
            surge.order_moves(view, orders);
        }
    }

    /// What the controller does here is to keep statuses, which move no pod.
    fn reconcile(&mut self, _: &Context<'_, '_>, _: &mut Outbox) {}

    fn is_finished(&self) -> bool {
        self.is_over
    }
}

struct World {
    apps: Vec<App>,
    options: SurgeOptions,
    autoscaler: Autoscaler,
    next_tick: Timestamp,
    result: Consolidation,
}

impl Participant<Operator> for World {
    /// The clock ends it.
    const MOST_STEPS_WITHOUT_PROGRESS: usize = usize::MAX;

    fn stepped(&mut self, _: &Operator, _: &mut SimCluster, _: &mut Output) {}

    fn act(
        &mut self,
        engine: &mut Engine<Operator>,
        cluster: &mut SimCluster,
        _: &Output,
    ) -> Option<Timestamp> {
        let now = cluster.now();
        if self.next_tick <= now {
            self.next_tick = Period::seconds(1).after(now);
            self.autoscaler.tick(cluster, |cluster, pod| is_held(&self.options, cluster, pod));
        }
        self.result.has_settled = SETTLED_AFTER.after(self.autoscaler.busy_at) <= now;
        engine.controller.is_over = self.result.has_settled || LONGEST.after(NOW) <= now;
        Some(self.next_tick)
    }

    fn changed(&mut self, cluster: &SimCluster, changes: &[Change]) {
        let is_a_new_pod = |change: &&Change| {
            change.old.is_none() && change.new.as_ref().is_some_and(|it| it.kind() == Kind::Pod)
        };
        self.result.moves += changes.iter().filter(is_a_new_pod).count();
        for app in &self.apps {
            let ready = tally(app.pods(cluster.state()).into_iter().filter(|pod| pod.has_ready_condition()));
            self.result.worst_shortfall = self.result.worst_shortfall.max(app.replicas() - ready);
        }
    }

    fn progress(&self) -> usize {
        0
    }
}

fn is_held(options: &SurgeOptions, cluster: &mut SimCluster, pod: &Pod) -> bool {
    let caller = Caller { name: "karpenter".into(), ..Caller::default() };
    let hold = gate::hold(&ClusterView::new(cluster.state(), cluster.now()), options, pod, &caller);
    if let Some(record) = hold.as_ref().and_then(|hold| hold.record.as_ref()) {
        cluster.write(record, None);
    }
    hold.is_some()
}
