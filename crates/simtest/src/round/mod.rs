//! Plays one scenario: its script until every drain has ended, and then a restore.

mod agents;
mod hooks;
mod incidents;
mod maintenance;
mod node_faults;
mod policies;
mod requests;
mod trace;
mod upgrades;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use decant_engine::drain::{Conclusion, DrainPhase, Ended, Restore, Task as _};
use decant_fixtures::*;
use decant_model::Name;
use decant_model::objects::{Object, Pod, Stored};
use decant_model::text::join;
use decant_model::time::{Period, Timestamp};
use decant_rules::view::ClusterView;
use decant_sim::cluster::SimCluster;
use decant_sim::plan::Verdict;
use fastrand::Rng;

use self::trace::Trace;
pub use self::trace::Tracing;
use crate::comebacks::Comebacks;
use crate::faults::{Fault, Safeguard, Unsteady};
use crate::harm::Harm;
use crate::hooks::Hooks;
use crate::machines::{Agent, Machines, Reading};
use crate::occurrence::Occurrence;
use crate::primary::Primary;
use crate::process::{Process, Role};
use crate::promises::{Kept, Promises};
use crate::scenario::{Incident, Scenario};
use crate::upgrade::UpgradeState;

/// Far more than the timeouts of a scenario's pods add up to.
const LONGEST_COMMAND: Period = Period::seconds(7_200);

/// How long the cluster is left alone before and after the restore.
const REST: Period = Period::seconds(30);

pub struct Report {
    /// The first promise that was broken.
    pub broken: Option<String>,
    /// How each drain ended, in the order in which they did.
    pub drains: Vec<Ended>,
    /// How many writes and commands there were.
    pub steps: usize,
    /// What became of the nodes, in order.
    pub node_trace: Vec<String>,
    /// How often a leader was evicted, or switched over.
    pub elections: usize,
    pub occurrences: Vec<Occurrence>,
    pub trace: Vec<String>,
}

struct Round {
    scenario: Scenario,
    without: Option<Safeguard>,
    rng: Rng,
    cluster: SimCluster,
    /// What is still to happen, the soonest last.
    script: Vec<(Timestamp, Incident)>,
    processes: Vec<Process>,
    started: usize,
    drains: Vec<Ended>,
    is_restored: bool,
    promises: Promises,
    comebacks: Comebacks,
    harm: Harm,
    hooks: Hooks,
    upgrades: Vec<UpgradeState>,
    machines: Machines,
    agents: BTreeMap<Name, Agent>,
    /// By process and node.
    readings: BTreeMap<(Name, Name), Reading>,
    /// The nodes that a lone roll has had on record as finished.
    finished: BTreeSet<Name>,
    is_check_failing: bool,
    /// The writes and commands so far.
    steps: usize,
    /// The steps and the nodes' trace as they stood before anything was undone.
    steps_and_node_trace: Option<(usize, Vec<String>)>,
    occurrences: Vec<Occurrence>,
    trace: Trace,
}

pub fn play(scenario: Scenario, without: Option<Safeguard>, tracing: Tracing) -> Report {
    let mut round = Round::new(scenario, without, tracing);
    let broken = round.drain_and_restore().err();
    round.say(|| {
        broken.as_ref().map_or("every promise was kept".to_owned(), |breach| format!("BROKEN: {breach}"))
    });
    let (steps, node_trace) = round.steps_and_node_trace.unwrap_or_default();
    Report {
        broken,
        drains: round.drains,
        steps,
        node_trace,
        elections: round.cluster.elections().len(),
        occurrences: round.occurrences,
        trace: round.trace.lines,
    }
}

impl Round {
    fn new(scenario: Scenario, without: Option<Safeguard>, tracing: Tracing) -> Self {
        let mut rng = Rng::with_seed(!scenario.seed);
        let timing = Unsteady { rng: rng.fork(), start_millis: scenario.start_millis.clone() };
        let mut cluster = SimCluster::new(&scenario.cluster(), NOW, timing);
        if scenario.apps.iter().any(|app| app.placement.is_spread()) {
            cluster.score_nodes(rng.u64(1..));
        }
        for app in scenario.apps.iter().filter(|app| app.is_broken) {
            cluster.fail_new_pods_of(&app.pod_owner(), "it is in CrashLoopBackOff");
        }
        let timed =
            |(millis, incident): &(u64, Incident)| (Period::millis(*millis).after(NOW), incident.clone());
        let mut script: Vec<_> = scenario.script.iter().map(timed).collect();
        script.sort_by_key(|(time, _)| Reverse(*time));
        Self {
            without,
            rng,
            cluster,
            script,
            processes: Vec::new(),
            started: 0,
            drains: Vec::new(),
            is_restored: false,
            promises: Promises::new(scenario.clone()),
            comebacks: Comebacks::new(scenario.clone()),
            upgrades: vec![UpgradeState::NotStarted; scenario.upgrades.len()],
            harm: Harm::default(),
            hooks: Hooks::default(),
            machines: Machines::default(),
            agents: BTreeMap::new(),
            readings: BTreeMap::new(),
            finished: BTreeSet::new(),
            is_check_failing: false,
            steps: 0,
            steps_and_node_trace: None,
            occurrences: scenario
                .apps
                .iter()
                .filter_map(|app| app.hindrance)
                .map(Occurrence::Hindrance)
                .collect(),
            trace: Trace::open(&scenario, tracing),
            scenario,
        }
    }

    fn drain_and_restore(&mut self) -> Kept {
        let verdict = self.plan();
        self.run_commands()?;
        if let (Some(verdict), Some(&result)) = (verdict, self.drains.first()) {
            Promises::check_plan(verdict, result)?;
        }
        self.check_spreads()?;
        if !self.upgrades.is_empty() {
            self.rest()?;
            self.steps_and_node_trace = Some((self.steps, self.machines.trace.clone()));
            self.delete_policies();
            self.delete_node_drains()?;
        }
        self.processes.clear();
        self.rest()?;
        self.comebacks.check_all_came_back()?;
        self.lift_foreign_cordons();
        self.rest()?;

        self.calm_down();
        let nodes = self.scenario.nodes.iter().copied().map(Name::from).collect();
        self.start("restore", Role::Restore(Box::new(Restore::new(nodes, Vec::new(), self.cluster.now()))));
        self.run_commands()?;
        self.uncordon_nodes_left_down();
        self.remove_policies_marks();
        self.rest()?;
        if self.is_restored { self.promises.check_restored(self.cluster.state()) } else { Ok(()) }
    }

    /// A refused write or a lost pod ends the restoring of a spread, and so does the death of a drain.
    fn check_spreads(&mut self) -> Kept {
        let is_a_hindrance = |it: &Occurrence| {
            let harmless =
                [Fault::Kill, Fault::StalledWatch, Fault::LostAnswer, Fault::LostRequest, Fault::Throttled];
            matches!(it, Occurrence::Fault(fault) if !harmless.contains(fault))
        };
        let is_alone = self.started == 1 || self.is_lone_upgrade();
        if !is_alone
            || self.drains.last() != Some(&Ended::Done)
            || self.occurrences.iter().any(is_a_hindrance)
        {
            return Ok(());
        }
        self.scenario.apps.iter().try_for_each(|app| self.harm.check_spread(app, self.cluster.state()))
    }

    /// What undoes the work meets no faults and has every safeguard, so that what it leaves is its own doing.
    fn calm_down(&mut self) {
        self.scenario.request_faults = 0.0;
        self.scenario.ambushes = 0.0;
        self.scenario.webhook = None;
        self.without = None;
    }

    /// What `decant plan` says, where it can know. That new pods will fail, or who gets the last room, it cannot.
    fn plan(&self) -> Option<Verdict> {
        let scenario = &self.scenario;
        let is_knowable = !scenario.is_tight && scenario.apps.iter().all(|app| !app.is_broken);
        let nodes = scenario.lone_drain().filter(|_| is_knowable)?.iter().copied().map(Name::from).collect();
        Some(
            decant_sim::plan::plan(&ClusterView::new(self.cluster.state(), NOW), &[nodes], &scenario.options)
                .verdict,
        )
    }

    /// Runs until the script is over, every upgrade has ended or named its blocker, and only operators are left.
    fn run_commands(&mut self) -> Kept {
        self.run_until("a command or an upgrade is still running", |round| {
            round.script.is_empty()
                && round.upgrades.iter().all(|state| *state == UpgradeState::Over)
                && !round.processes.iter().any(|process| process.engine.controller.is_a_command())
        })
    }

    fn run_until(&mut self, otherwise: &str, is_over: impl Fn(&Self) -> bool) -> Kept {
        let deadline = LONGEST_COMMAND.after(self.cluster.now());
        while !is_over(self) {
            if !self.take_next_turn(deadline)? {
                return Err(format!("{otherwise} after {LONGEST_COMMAND}"));
            }
        }
        Ok(())
    }

    fn rest(&mut self) -> Kept {
        let end = REST.after(self.cluster.now());
        while self.take_next_turn(end)? {}
        self.cluster.advance_to(end);
        Ok(())
    }

    /// Lets whoever is due first act. Returns whether anyone was due by the deadline.
    fn take_next_turn(&mut self, deadline: Timestamp) -> Result<bool, String> {
        let turns =
            self.processes.iter().enumerate().filter_map(|(index, it)| Some((it.next_turn()?, Some(index))));
        let next_incident = self.script.last().map(|(time, _)| (*time, None));
        let next = turns.chain(next_incident).min().filter(|(time, _)| *time <= deadline);
        if !self.cluster.do_next_reaction(next.map_or(deadline, |(time, _)| time)) {
            let Some((time, process)) = next else { return Ok(false) };
            self.cluster.advance_to(time);
            match process {
                Some(index) => self.take_turn(index)?,
                None => self.play_next_incident()?,
            }
        }
        self.spread_changes()?;
        self.restart_stopped_upgrades();
        Ok(true)
    }

    fn take_turn(&mut self, index: usize) -> Kept {
        let mut process = self.processes.remove(index);
        self.make_requests(&mut process)?;
        if let Some(output) = process.step(self.cluster.now()) {
            self.trace.moves(self.cluster.now(), &process.name, &output.moves);
            self.occurrences.extend(output.moves.iter().flat_map(Occurrence::in_move));
            if let Role::Roll(_, roll) = &process.engine.controller {
                let about_nodes =
                    roll.progress().iter().filter(|it| it.method.is_none() && it.object == it.workload);
                self.trace.moves(
                    self.cluster.now(),
                    &process.name,
                    &about_nodes.cloned().collect::<Vec<_>>(),
                );
            }
            self.start_hooks(&process.name, &output.hooks);
            self.start_commands(&process, &output.commands)?;
        }
        if self.take_kill() {
            self.say(|| format!("{} is killed", process.name));
            return Ok(());
        }
        match process.engine.controller.conclusion() {
            Some(conclusion) => self.conclude(&process, &conclusion),
            None => {
                self.processes.insert(index, process);
                Ok(())
            }
        }
    }

    fn conclude(&mut self, process: &Process, conclusion: &Conclusion) -> Kept {
        let blockers =
            || conclusion.findings.iter().filter(|finding| finding.blocks()).map(|finding| finding.code);
        self.say(|| format!("{} ends {:?} {}", process.name, conclusion.result, join(blockers(), " ")));
        self.occurrences.extend(blockers().map(Occurrence::Blocker));
        if let Role::Roll(number, roll) = &process.engine.controller {
            return self.conclude_roll(*number, roll, conclusion);
        }
        let Role::Drain(drain) = &process.engine.controller else {
            self.is_restored = conclusion.result == Ended::Done;
            return Ok(());
        };
        self.drains.push(conclusion.result);
        self.comebacks.check_summary(self.cluster.state(), conclusion)?;
        Promises::check_no_intent_left(self.cluster.state(), &process.name, conclusion)?;
        let mut drained = drain.nodes().into_iter().filter(|node| node.phase == DrainPhase::Drained);
        drained.try_for_each(|node| Promises::check_drained(self.cluster.state(), &node.name))
    }

    /// Sends each change down every watch, and checks the cluster after it.
    fn spread_changes(&mut self) -> Kept {
        let now = self.cluster.now();
        let changes = self.cluster.take_changes();
        for change in &changes {
            self.trace.change(now, change);
            self.promises.note_change(change, now);
            self.comebacks.note_change(change, now);
            self.check_upgrades(change)?;
            self.wake_agent(change);
            change.new.iter().filter_map(Pod::within).try_for_each(Hooks::check_record)?;
            let is_cordoned =
                |object: &Option<Object>| matches!(object, Some(Object::Node(node)) if node.cordoned);
            let has_an_operator =
                self.scenario.apps.iter().any(|app| app.primary == Some(Primary::FollowsTheCordon));
            // It has nothing to switch to until a member is ready on a node that is staying.
            let is_ready =
                |object: &Option<Object>| matches!(object, Some(Object::Pod(pod)) if pod.is_ready());
            let has_become = |is: &dyn Fn(&Option<Object>) -> bool| is(&change.new) && !is(&change.old);
            if has_an_operator && (has_become(&is_cordoned) || has_become(&is_ready)) {
                let millis = self.rng.u64(..8_000);
                self.schedule(millis, Incident::Switchover);
            }
            for process in &mut self.processes {
                process.tell(
                    change,
                    Period::millis(self.rng.u64(1..=self.scenario.watch_lag_millis)).after(now),
                );
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        if self.started == 1 {
            self.promises.check_extra_pods(self.cluster.state())?;
        }
        self.promises.check_availability(self.cluster.state(), self.cluster.now())
    }

    fn start(&mut self, command: &str, role: Role) {
        self.started += 1;
        let name = Name::from(format!("{command}#{}", self.started));
        self.say(|| format!("{name} starts"));
        self.processes.push(Process::start(name, role, &self.cluster, self.without));
    }

    fn say(&mut self, line: impl FnOnce() -> String) {
        self.trace.say(self.cluster.now(), line);
    }
}
