//! A roll, a NodeDrain or a policy that takes some of a scenario's nodes through a maintenance.

use std::fmt;

use decant_engine::drain::DrainOptions;
use decant_engine::lifecycle::Pacing;
use decant_engine::roll::RollOptions;
use decant_model::labels::{Operator, Requirement, Selector};
use decant_model::objects::{
    Check, DrainSpec, DrainStatus, MaintenancePolicy, Meta, NodeDrain, PolicyAction, PolicySpec,
    PolicyStatus, PrometheusQuery, ReturnWhen, Trigger,
};
use decant_model::parallel::Parallel;
use decant_model::time::Period;
use decant_model::{Name, keys};
use fastrand::Rng;

use crate::placement::RACK;

/// Long enough to wait for a few of another run's nodes.
const NODE_TIMEOUT: Period = Period::seconds(240);
/// The name of the policy that reboots.
pub(crate) const REBOOTS: &str = "reboots";

#[derive(Clone, Debug)]
pub struct Upgrade {
    pub runner: Runner,
    pub nodes: Vec<&'static str>,
    pub parallel: usize,
    /// `parallel` is then what `auto` comes to.
    pub is_auto: bool,
    pub ahead: Option<usize>,
    pub soak: Period,
    /// Its roll chooses the order itself.
    pub is_selected: bool,
    pub is_by_rack: bool,
    /// The maintenance ends as the machine goes down. Otherwise it ends once the machine is up again.
    pub reboots: bool,
    pub has_check: bool,
    pub mishap: Option<(&'static str, Mishap)>,
    /// Its process is killed after this many writes and commands, and is then started again.
    pub killed_after: Option<usize>,
    /// Its roll cannot see the commands that the others are running.
    pub is_on_another_machine: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Runner {
    Roll,
    NodeDrain,
    /// A MaintenancePolicy, with an agent on each node. A scenario has at most one.
    Policy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    CommandFails,
    StaysDown,
    /// The sentinel outlasts the reboot.
    KeepsItsSentinel,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum UpgradeState {
    NotStarted,
    Running,
    /// Its roll has ended by itself, or its NodeDrain is done or says what blocks it.
    Over,
}

impl Upgrade {
    /// One node at a time, each with a reboot.
    pub fn new(runner: Runner, nodes: &[&'static str]) -> Self {
        Self {
            runner,
            nodes: nodes.to_vec(),
            parallel: 1,
            is_auto: false,
            ahead: None,
            soak: Period::ZERO,
            is_selected: false,
            is_by_rack: false,
            reboots: true,
            has_check: false,
            mishap: None,
            killed_after: None,
            is_on_another_machine: false,
        }
    }

    pub fn random(nodes: &[&'static str], rng: &mut Rng) -> Self {
        let runner = if rng.u8(..3) == 0 { Runner::NodeDrain } else { Runner::Roll };
        let mishap = rng.choice(nodes).copied().zip(rng.choice([Mishap::CommandFails, Mishap::StaysDown]));
        let upgrade = Self {
            parallel: rng.usize(1..=3),
            ahead: [None, None, Some(0), Some(2)][rng.usize(..4)],
            soak: Period::seconds([0, 0, 0, 70][rng.usize(..4)]),
            is_selected: rng.bool(),
            is_by_rack: rng.u8(..4) == 0,
            reboots: rng.bool(),
            has_check: runner == Runner::Roll && rng.bool(),
            mishap: mishap.filter(|_| rng.u8(..8) == 0),
            ..Self::new(runner, nodes)
        };
        if rng.u8(..4) == 0 { upgrade.auto() } else { upgrade }
    }

    pub fn auto(self) -> Self {
        Self { is_auto: true, parallel: Parallel::Auto.of(self.nodes.len()), ..self }
    }

    pub(crate) fn names(&self) -> Vec<Name> {
        self.nodes.iter().copied().map(Name::from).collect()
    }

    pub(crate) fn roll_options(&self, number: usize, drain: &DrainOptions) -> RollOptions {
        RollOptions {
            exec: Some(format!("maintenance-{number}")),
            check: self.has_check.then(|| "check".to_owned()),
            reboots: self.reboots,
            by: self.is_by_rack.then(|| RACK.into()),
            node_timeout: NODE_TIMEOUT,
            selector: self.is_selected.then(String::new),
            pacing: Pacing { is_auto: self.is_auto, ahead: self.ahead, soak: self.soak },
            ..RollOptions::new(DrainOptions { parallel: self.parallel, ..drain.clone() })
        }
    }

    fn drain_spec(&self) -> DrainSpec {
        let query = PrometheusQuery { url: "http://prometheus".to_owned(), query: "ALERTS".to_owned() };
        DrainSpec {
            checks: self.has_check.then(|| vec![Check { prometheus: query }]),
            max_parallel: Some(if self.is_auto { Parallel::Auto } else { Parallel::Nodes(self.parallel) }),
            ahead: self.ahead,
            soak: Some(self.soak),
            node_timeout: Some(NODE_TIMEOUT),
            by: self.is_by_rack.then(|| RACK.into()),
            ..DrainSpec::default()
        }
    }

    pub(crate) fn policy(&self) -> MaintenancePolicy {
        let own = Requirement { key: keys::HOSTNAME.into(), operator: Operator::In, values: self.names() };
        let node_selector = Some(Selector { match_expressions: vec![own], ..Selector::default() });
        policy(
            REBOOTS,
            keys::REBOOT_REQUIRED,
            PolicyAction::Reboot,
            DrainSpec { node_selector, ..self.drain_spec() },
        )
    }

    pub(crate) fn node_drain(&self, number: usize) -> NodeDrain {
        let spec = DrainSpec {
            node_names: Some(self.names()),
            return_when: Some(if self.reboots { ReturnWhen::Rebooted } else { ReturnWhen::Released }),
            ..self.drain_spec()
        };
        let meta = Meta { name: node_drain_name(number), uid: node_drain_name(number), ..Meta::default() };
        NodeDrain {
            meta,
            generation: 1,
            finalizers: Vec::new(),
            spec: Ok(spec),
            status: DrainStatus::default(),
        }
    }
}

pub(crate) fn policy(
    name: &str,
    condition: &str,
    action: PolicyAction,
    drain: DrainSpec,
) -> MaintenancePolicy {
    let when = vec![Trigger { condition: condition.into(), status: None, lasting: None }];
    MaintenancePolicy {
        meta: Meta { name: name.into(), uid: name.into(), ..Meta::default() },
        generation: 1,
        spec: Ok(PolicySpec { when, action, max_affected: None, drain }),
        status: PolicyStatus::default(),
    }
}

pub(crate) fn node_drain_name(number: usize) -> Name {
    format!("maintenance-{number}").into()
}

impl fmt::Display for Upgrade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a {:?} of {}, {} at a time", self.runner, self.nodes.join(" "), self.parallel)?;
        let traits = [
            (self.is_by_rack, "by rack"),
            (self.reboots, "with a reboot"),
            (self.has_check, "with a check"),
            (self.is_auto, "by auto"),
            (self.is_selected, "in its own order"),
            (self.soak > Period::ZERO, "with a soak"),
        ];
        self.ahead.iter().try_for_each(|ahead| write!(f, ", {ahead} ahead"))?;
        traits.iter().filter(|(applies, _)| *applies).try_for_each(|(_, words)| write!(f, ", {words}"))?;
        self.mishap.iter().try_for_each(|(node, mishap)| write!(f, ", where on {node} {mishap:?}"))
    }
}
