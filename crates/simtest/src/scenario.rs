//! A round's cluster, and who does what to it when.

use std::ops::Range;

use decant_engine::action::Action;
use decant_engine::command::{Command, CommandEnd};
use decant_engine::drain::DrainOptions;
use decant_engine::hook::{HookCall, HookEnd};
use decant_engine::outcome::Outcome;
use decant_fixtures::*;
use decant_model::filters::Filters;
use decant_model::labels::Labels;
use decant_model::objects::{Meta, Namespace};
use decant_model::policy::{Downtime, Policy, Until};
use decant_model::quantity::tally;
use decant_model::state::ClusterState;
use decant_model::time::Period;
use decant_model::{Name, keys};
use fastrand::Rng;

use crate::apps::{App, Shape};
use crate::faults::Fault;
use crate::hindrance::Hindrance;
use crate::jobs::Batch;
use crate::placement::{Placement, RACK, rack_of};
use crate::primary::Primary;
use crate::upgrade::{Mishap, Runner, Upgrade};

pub const NODES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

pub type Webhook = fn(&Action) -> Option<Outcome>;

#[derive(Clone, Debug)]
pub struct Scenario {
    pub seed: u64,
    pub nodes: &'static [&'static str],
    pub control_plane: Vec<&'static str>,
    pub apps: Vec<App>,
    pub job: Option<Batch>,
    /// No node has room for more than one further pod.
    pub is_tight: bool,
    pub options: DrainOptions,
    /// How long a pod takes to become ready.
    pub start_millis: Range<u64>,
    /// The most that a watch is behind, when it is not stalled.
    pub watch_lag_millis: u64,
    /// How long proxies go on sending traffic to a pod that the EndpointSlices have dropped.
    pub proxy_lag_millis: u64,
    /// The share of requests that meet a fault.
    pub request_faults: f64,
    /// The share of writes that a timed fault follows at once. Few random times fall in so short a window.
    pub ambushes: f64,
    /// The chance, at each step of an agent, that it is killed or acts late on what it has read.
    pub agent_faults: f64,
    /// What befalls every hook, beside the share of them that meet a fault as requests do.
    pub hook_fault: Option<Fault>,
    /// Answers a write in the API server's place, until the restore.
    pub webhook: Option<Webhook>,
    pub upgrades: Vec<Upgrade>,
    /// By milliseconds from the start.
    pub script: Vec<(u64, Incident)>,
}

#[derive(Clone, Debug)]
pub enum Incident {
    Drain(Vec<&'static str>),
    /// The upgrade with this number is started, or its process is started again.
    Upgrade(usize),
    /// With the process that ran it.
    CommandEnds(Name, Command, CommandEnd),
    HookEnds(Name, HookCall, HookEnd),
    MachineDown(Name),
    MachineUp(Name),
    /// One of the faults that strike a node, on this one.
    Strike(Fault, &'static str),
    /// A node that has failed is Ready again.
    NodeRecovers(Name),
    /// A node that was deleted registers again.
    NodeRegisters(Name),
    /// The node's agent reads it.
    AgentReads(Name),
    /// It makes the write that it decided on, and then reboots the machine if that is true.
    AgentWrites(Box<Action>, bool),
    /// The node gets or loses a condition for which a policy drains nodes.
    Sickness(&'static str, bool),
    /// What `--check` looks at is well again.
    CheckRecovers,
    /// The Job's pods have done their work.
    JobFinishes,
    /// Each operator moves its primary off a cordoned node.
    Switchover,
    /// A primary's role passes to some other member, as in an election.
    Election,
    OperatorStarts,
    /// Someone else begins a drain of their own.
    Cordon(&'static str),
    Fault(Fault),
}

impl Scenario {
    /// Nothing goes wrong, and nothing happens until the script is filled in.
    pub fn calm(seed: u64, apps: Vec<App>) -> Self {
        let policy = Policy {
            downtime: Downtime::Brief,
            ready_timeout: Period::seconds(40),
            room_timeout: Period::seconds(10),
            ..Policy::default()
        };
        let filters = Filters { hooks: true, ..Filters::default() };
        let options = DrainOptions { policy, filters, ..DrainOptions::default() };
        Self {
            seed,
            nodes: &NODES[..4],
            control_plane: Vec::new(),
            apps,
            job: None,
            is_tight: false,
            options,
            start_millis: 500..6_000,
            watch_lag_millis: 20,
            proxy_lag_millis: 4_900,
            request_faults: 0.0,
            ambushes: 0.0,
            agent_faults: 0.0,
            hook_fault: None,
            webhook: None,
            upgrades: Vec::new(),
            script: Vec::new(),
        }
    }

    /// Apps and a policy, and nothing that happens to them yet.
    pub fn random_cluster(seed: u64, rng: &mut Rng) -> Self {
        let names = &["web", "api", "db"][..rng.usize(1..=3)];
        let mut scenario =
            Self::calm(seed, names.iter().map(|name| App::random(name, &NODES[..3], rng)).collect());
        scenario.is_tight = rng.u8(..6) == 0;
        scenario.options.parallel = rng.usize(1..=2);
        scenario.options.max_extra_pods = if rng.u8(..8) == 0 { 1 } else { 100 };
        scenario.options.policy.downtime = if rng.bool() { Downtime::Never } else { Downtime::Brief };
        scenario.options.policy.allow_zero_budgets = rng.bool();
        scenario
    }

    pub fn random_upgrades(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        Self::random_cluster(seed, rng).with_random_upgrades(rng)
    }

    /// A policy in place of the first upgrade, with agents that die and lag, and sometimes a node that goes bad.
    pub fn random_policy(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let cluster = Self::random_cluster(seed, rng);
        let mut scenario =
            if rng.bool() { cluster.with_random_upgrade(rng) } else { cluster.with_random_upgrades(rng) };
        let upgrade = &mut scenario.upgrades[0];
        (upgrade.runner, upgrade.reboots, upgrade.has_check) = (Runner::Policy, true, rng.bool());
        if rng.u8(..6) == 0 {
            upgrade.mishap = Some((upgrade.nodes[0], Mishap::KeepsItsSentinel));
        }
        scenario.agent_faults = [0.0, 0.1, 0.4][rng.usize(..3)];
        if rng.u8(..3) == 0 {
            let (node, start) = (scenario.nodes[rng.usize(..scenario.nodes.len())], rng.u64(..60_000));
            scenario.script.push((start, Incident::Sickness(node, true)));
            scenario.script.push((start + rng.u64(1..120_000), Incident::Sickness(node, false)));
        }
        scenario
    }

    /// Primaries, quorums, a Job and spread constraints, in a drain or an upgrade that mostly has no consent.
    pub fn random_harm(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let one_in_each_rack =
            |rng: &mut Rng| NODES.chunks(2).map(|rack| rack[rng.usize(..2)]).collect::<Vec<_>>();
        let anywhere =
            |rng: &mut Rng, count| (0..count).map(|_| NODES[rng.usize(..NODES.len())]).collect::<Vec<_>>();
        let homes = (0..rng.usize(1..=2)).flat_map(|_| one_in_each_rack(rng)).collect::<Vec<_>>();
        let web = App {
            placement: if rng.bool() { Placement::SpreadStrictly } else { Placement::SpreadLoosely },
            has_service: rng.bool(),
            budget: Some("max 1").filter(|_| rng.bool()),
            ..App::new("web", Shape::RollingDeployment, &homes)
        };
        let members = if rng.bool() { 3 } else { 5 };
        let db = App {
            primary: rng
                .choice([None, None, Some(Primary::Stays), Some(Primary::FollowsTheCordon)])
                .flatten(),
            has_service: rng.bool(),
            is_broken: rng.u8(..8) == 0,
            hooks: hooks_of_seed(seed, 2),
            ..App::new("db", Shape::StatefulSet, &anywhere(rng, members))
        };
        let quorum = App::placed(
            "quorum",
            [Placement::LocalDisks, Placement::Anywhere][rng.usize(..2)],
            &one_in_each_rack(rng),
        );
        let mut scenario = Self { nodes: &NODES, ..Self::calm(seed, vec![web, db, quorum]) };
        scenario.options.parallel = rng.usize(1..=3);
        scenario.options.policy.downtime = if rng.u8(..4) == 0 { Downtime::Brief } else { Downtime::Never };
        if rng.bool() {
            let pods = rng.usize(1..=3);
            scenario.job = Some(Batch { nodes: anywhere(rng, pods), backoff_limit: rng.i32(0..=2) });
            scenario.script.push((rng.u64(..90_000), Incident::JobFinishes));
        }
        if rng.u8(..3) == 0 {
            let upgrade = Upgrade { mishap: None, ..Upgrade::random(&NODES, rng) };
            scenario = scenario.with_upgrade(upgrade);
            if rng.bool() {
                scenario.add_rare_faults(rng);
            }
            return scenario;
        }
        scenario
            .script
            .push((0, Incident::Drain([&["a"][..], &["a", "c"], &["a", "b"]][rng.usize(..3)].to_vec())));
        if rng.bool() {
            scenario.add_rivals(rng);
            scenario.add_faults(rng);
            for _ in 0..rng.usize(..=3) {
                scenario.script.push((rng.u64(..20_000), Incident::Election));
            }
        }
        scenario
    }

    pub fn random(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let mut scenario = Self::random_cluster(seed, rng);
        match seed % 8 {
            3 => return scenario.with_random_upgrades(rng),
            7 => return scenario.with_random_upgrade(rng),
            _ => {}
        }
        let nodes = if rng.u8(..4) == 0 { vec!["a", "b"] } else { vec!["a"] };
        scenario.script.push((0, Incident::Drain(nodes)));
        if rng.u8(..8) != 0 {
            scenario.add_rivals(rng);
            scenario.add_faults(rng);
        }
        if rng.u8(..3) == 0 {
            scenario.add_hindrance(rng);
        }
        scenario.apps[0].hooks = hooks_of_seed(seed, 5);
        scenario
    }

    pub fn with_upgrade(self, upgrade: Upgrade) -> Self {
        self.with_upgrade_at(0, upgrade)
    }

    pub fn with_upgrade_at(mut self, millis: u64, upgrade: Upgrade) -> Self {
        self.script.push((millis, Incident::Upgrade(self.upgrades.len())));
        self.upgrades.push(upgrade);
        self
    }

    /// One upgrade of every node, on machines that do only what it tells them.
    fn with_random_upgrade(mut self, rng: &mut Rng) -> Self {
        self.add_rare_faults(rng);
        let upgrade = Upgrade::random(self.nodes, rng);
        self.with_upgrade(upgrade)
    }

    /// An upgrade is long, so its faults are spread out, or it would seldom get past its first node.
    fn add_rare_faults(&mut self, rng: &mut Rng) {
        self.add_faults(rng);
        self.request_faults /= 5.0;
        self.ambushes /= 10.0;
        for (millis, _) in &mut self.script {
            *millis *= 8;
        }
    }

    /// Up to three upgrades at once, in a cluster whose nodes fail, vanish and are meddled with.
    fn with_random_upgrades(mut self, rng: &mut Rng) -> Self {
        self.nodes = &NODES;
        self.is_tight = false;
        self.apps.truncate(1);
        for name in &["set", "store"][..rng.usize(1..=2)] {
            self.apps.push(App::randomly_placed(name, &NODES, rng));
        }
        let mut nodes = NODES.to_vec();
        rng.shuffle(&mut nodes);
        self.control_plane = nodes[..[0, 0, 1, 3][rng.usize(..4)]].to_vec();
        self.add_rare_faults(rng);
        for _ in 0..rng.usize(..=4) {
            let fault = Fault::OF_NODES[rng.usize(..Fault::OF_NODES.len())];
            self.script.push((rng.u64(..120_000), Incident::Fault(fault)));
        }

        rng.shuffle(&mut nodes);
        let share = NODES.len() / rng.usize(1..=3);
        let overlap = usize::from(rng.u8(..4) == 0);
        for first in (0..NODES.len()).step_by(share) {
            let own = &nodes[first..NODES.len().min(first + share + overlap)];
            let start = if rng.bool() { rng.u64(..50) } else { rng.u64(..40_000) };
            self = self.with_upgrade_at(start, Upgrade::random(own, rng));
        }
        self
    }

    fn add_hindrance(&mut self, rng: &mut Rng) {
        let hindrance = Hindrance::random(rng);
        self.apps[0].hinder(hindrance);
        // With room to spare, priority decides nothing.
        self.is_tight |= hindrance == Hindrance::HighPriority;
        self.options.policy.downtime = if rng.u8(..4) == 0 { Downtime::Never } else { Downtime::Brief };
        self.options.policy.until = if rng.u8(..4) == 0 { Until::Replaced } else { Until::Empty };
    }

    pub fn has(&self, hindrance: Hindrance) -> bool {
        self.apps.iter().any(|app| app.hindrance == Some(hindrance))
    }

    fn add_rivals(&mut self, rng: &mut Rng) {
        if rng.bool() {
            let start = if rng.bool() { rng.u64(..20) } else { rng.u64(..15_000) };
            let node = if rng.u8(..4) == 0 { "a" } else { "b" };
            self.script.push((start, Incident::Drain(vec![node])));
        }
        if rng.bool() {
            self.script.push((0, Incident::OperatorStarts));
            self.script.push((rng.u64(..3_000), Incident::Cordon(NODES[rng.usize(1..3)])));
        }
    }

    fn add_faults(&mut self, rng: &mut Rng) {
        self.watch_lag_millis = [20, 500, 4_000][rng.usize(..3)];
        // `--withdraw` must cover both, since a late watch can still show the gap of an earlier try.
        self.proxy_lag_millis = 4_900 - self.watch_lag_millis;
        self.request_faults = [0.0, 0.05, 0.25][rng.usize(..3)];
        self.ambushes = [0.0, 0.1, 0.3][rng.usize(..3)];
        for _ in 0..rng.usize(..=4) {
            self.script.push((rng.u64(..20_000), Incident::Fault(Fault::random_timed(rng))));
        }
    }

    /// The nodes of its one drain, if nothing else happens. That is what a plan foretells.
    pub fn lone_drain(&self) -> Option<&[&'static str]> {
        let is_steady = self.request_faults == 0.0 && self.ambushes == 0.0 && self.watch_lag_millis <= 20;
        match &self.script[..] {
            [(_, Incident::Drain(nodes))]
                if is_steady && self.webhook.is_none() && self.hook_fault.is_none() =>
            {
                Some(nodes)
            }
            _ => None,
        }
    }

    pub fn cluster(&self) -> ClusterState {
        let mut cluster = cluster(&[]);
        let labels = Labels::from_iter([("pod-security.kubernetes.io/enforce", "baseline")]);
        cluster.put(Namespace {
            meta: Meta { name: "shop".into(), uid: "shop".into(), labels, ..Meta::default() },
        });
        for app in &self.apps {
            app.install(&mut cluster);
        }
        self.job.iter().for_each(|job| job.install(&mut cluster));
        for (position, &name) in self.nodes.iter().enumerate() {
            let spare = if self.is_tight { i32::from(position % 2 == 1) } else { 100 };
            let mut node = node(name);
            node.meta.labels = node
                .meta
                .labels
                .with(keys::ZONES[0].0, Some(name.into()))
                .with(RACK, Some(rack_of(name).into()));
            if self.control_plane.contains(&name) {
                node.meta.labels = node.meta.labels.with(keys::CONTROL_PLANE[0], Some("".into()));
            }
            node.allocatable.0.extend(cpus((tally(cluster.pods_on(name)) + spare).into()).0);
            cluster.put(node);
        }
        cluster
    }
}

/// One seed in so many has hooks. They are drawn apart from the rest of its scenario.
fn hooks_of_seed(seed: u64, one_in: u8) -> &'static [&'static str] {
    const BOTH: &[&str] = &[keys::BEFORE_EVICTION, keys::HEALTH_CHECK];
    let mut rng = Rng::with_seed(seed.rotate_left(32));
    if rng.u8(..one_in) == 0 { [&BOTH[..1], &BOTH[1..], BOTH][rng.usize(..3)] } else { &[] }
}
