//! Drains node `a` of a simulated cluster, and counts each app's pods at every step.

use std::collections::BTreeMap;

use decant_engine::action::ActionKind;
use decant_engine::drain::{Conclusion, DrainOptions, Task};
use decant_engine::drain_command::DrainCommand;
use decant_engine::{Engine, Output};
use decant_fixtures::NOW;
use decant_model::Name;
use decant_model::objects::{Pod, Stored, head_count};
use decant_model::policy::{Downtime, Policy};
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::view::ClusterView;
use decant_sim::cluster::{Change, Reaction, SimCluster, Timing};
use decant_sim::simulation::{Participant, Simulation};
use itertools::Itertools;

/// How long a new pod takes to be ready.
#[derive(Clone, Copy)]
pub struct Start(Period);

impl Start {
    pub const SOON: Self = Self(Period::seconds(2));
    pub const NEVER: Self = Self(Period::seconds(1_000_000));
}

impl Timing for Start {
    fn delay(&mut self, reaction: &Reaction, _: &ClusterState, _: Timestamp) -> Period {
        match reaction {
            Reaction::Start(_) => self.0,
            Reaction::Stop(_) => Period::seconds(1),
            _ => Period::ZERO,
        }
    }
}

pub struct Trial {
    pub conclusion: Conclusion,
    pub seen: Seen,
    /// As the drain left it.
    pub cluster: ClusterState,
}

/// The counts are by the label `app`.
#[derive(Default)]
pub struct Seen {
    pub lowest_ready: BTreeMap<String, i32>,
    pub most_pods: BTreeMap<String, i32>,
    pub created: BTreeMap<String, i32>,
    writes: Vec<ActionKind>,
    findings: Vec<Finding>,
}

pub fn brief_outages() -> DrainOptions {
    DrainOptions {
        policy: Policy { downtime: Downtime::Brief, ..Policy::default() },
        ..DrainOptions::default()
    }
}

impl Trial {
    pub fn of(cluster: &ClusterState, options: DrainOptions, start: Start) -> Self {
        let (view, nodes) = (ClusterView::new(cluster, NOW), [Name::from("a")]);
        let drain = DrainCommand::new(cluster, nodes.to_vec(), options, NOW);
        let mut simulation = Simulation::new(drain, cluster.overlay(), &view, &nodes, start);
        let mut seen = Seen::default();
        seen.changed(&simulation.cluster, &[]);
        simulation.run(&view, &[], &mut seen);
        let conclusion = simulation.engine.controller.conclusion().expect("the drain ends");
        seen.findings.extend_from_slice(&conclusion.findings);
        Self { conclusion, seen, cluster: simulation.cluster.state().overlay() }
    }

    #[track_caller]
    pub fn finding(&self, code: Code, severity: Severity) -> &Finding {
        let findings = &self.seen.findings;
        let found = findings.iter().rfind(|it| (it.code, it.severity) == (code, severity));
        found.unwrap_or_else(|| panic!("no {severity} {code} in {findings:#?}"))
    }

    pub fn writes(&self, kind: ActionKind) -> usize {
        self.seen.writes.iter().filter(|made| **made == kind).count()
    }

    pub fn left_on_a(&self) -> Vec<&str> {
        self.cluster.pods_on("a").map(|pod| pod.meta.name.as_str()).collect()
    }
}

fn app_of(pod: &Pod) -> String {
    pod.meta.labels.get("app").expect("every pod has that label").to_string()
}

impl Participant<DrainCommand> for Seen {
    const MOST_STEPS_WITHOUT_PROGRESS: usize = 2_000;

    fn stepped(&mut self, _: &DrainCommand, _: &mut SimCluster, output: &mut Output) {
        self.writes.extend(output.made.iter().map(|action| action.kind));
        self.findings.extend(output.made.iter().flat_map(|action| &action.warnings).cloned());
    }

    fn act(&mut self, _: &mut Engine<DrainCommand>, _: &mut SimCluster, _: &Output) -> Option<Timestamp> {
        None
    }

    fn changed(&mut self, cluster: &SimCluster, changes: &[Change]) {
        let added =
            changes.iter().filter(|change| change.old.is_none()).filter_map(|change| change.new.as_ref());
        for pod in added.filter_map(Pod::within) {
            *self.created.entry(app_of(pod)).or_default() += 1;
        }
        for (app, pods) in cluster.state().all::<Pod>().into_group_map_by(|pod| app_of(pod)) {
            let count = |test: fn(&Pod) -> bool| head_count(pods.iter().copied().filter(|pod| test(pod)));
            let lowest = self.lowest_ready.entry(app.clone()).or_insert(i32::MAX);
            *lowest = count(Pod::has_ready_condition).min(*lowest);
            let most = self.most_pods.entry(app).or_default();
            *most = count(Pod::is_active).max(*most);
        }
    }

    fn progress(&self) -> usize {
        self.writes.len()
    }
}
