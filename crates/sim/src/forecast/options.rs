//! What a forecast is given.

use decant_model::filters::Filters;
use std::collections::BTreeMap;

use decant_engine::roll::RollOptions;
use decant_model::Name;
use decant_model::policy::Downtime;
use decant_model::time::Period;
use serde::{Serialize, Serializer};

#[derive(Clone, Debug)]
pub struct ForecastOptions {
    /// The pacing, and the policy of Decant's drains and of its operator. No command in it is run.
    pub roll: RollOptions,
    pub strategy: Strategy,
    pub drainer: Drainer,
    pub operator: Operator,
    pub times: Times,
    /// How many empty copies of each of these nodes join before the upgrade.
    pub added: BTreeMap<Name, usize>,
    /// How often the upgrade is played. By default a smaller cluster is played more often.
    pub plays: Option<usize>,
    /// The clock on which pods become Ready. By default a larger cluster has a coarser one.
    pub resolution: Option<Period>,
    pub owner_label: Option<Name>,
    /// Only its workloads are listed. All are played.
    pub namespace: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    /// Each node is drained, is out for a while, and comes back.
    InPlace,
    /// A new node joins, and the old one is drained and deleted.
    Replace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Drainer {
    Kubectl,
    KubectlWithOperator,
    Decant,
}

/// How the operator is installed, in the plays that have it.
#[derive(Clone, Debug)]
pub struct Operator {
    pub has_gate: bool,
    pub all_namespaces: bool,
    /// It has only the consent that the user has given, whatever kubectl is taken to have.
    pub filters: Filters,
}

#[derive(Clone, Debug)]
pub struct Times {
    /// From a node's drain until it is back or, under `replace`, until a new node is Ready.
    pub node: Period,
    /// For a workload whose pods do not show how long they take to start.
    pub start: Period,
    /// By `namespace/name`, in place of what that workload's pods show.
    pub start_of: BTreeMap<String, Period>,
    /// From SIGTERM until a pod has exited, and from then until its volumes are detached.
    pub stop: Period,
    /// How much longer a Job that is waited for runs.
    pub job: Period,
}

impl ForecastOptions {
    pub fn new(roll: RollOptions) -> Self {
        Self {
            operator: Operator { has_gate: true, all_namespaces: true, filters: roll.drain.filters.clone() },
            roll,
            strategy: Strategy::InPlace,
            drainer: Drainer::Decant,
            times: Times::DEFAULT,
            added: BTreeMap::new(),
            plays: None,
            resolution: None,
            owner_label: None,
            namespace: None,
        }
    }

    /// Outages, and what follows a hook, can be listed only if they are played.
    pub(super) fn with_outages_and_hooks(mut self) -> Self {
        self.roll.drain = self.roll.drain.presuming_hooks();
        let policy = &mut self.roll.drain.policy;
        policy.downtime = policy.downtime.max(Downtime::Brief);
        self
    }

    /// A cloud's upgrade passes `--force` and `--delete-emptydir-data`, or does as if it did.
    pub(super) fn with_kubectl_consent(mut self) -> Self {
        self.roll.drain.filters.force = true;
        self.roll.drain.filters.delete_emptydir_data = true;
        self
    }
}

impl Times {
    pub const DEFAULT: Self = Self {
        node: Period::seconds(5 * 60),
        start: Period::seconds(30),
        start_of: BTreeMap::new(),
        stop: Period::seconds(2),
        job: Period::seconds(5 * 60),
    };

    /// A pod takes a moment to start or stop, so that waiting for one shows.
    pub(super) const PROMPT: Self = Self {
        node: Period::millis(100),
        start: Period::millis(100),
        start_of: BTreeMap::new(),
        stop: Period::millis(100),
        job: Period::millis(100),
    };
}

impl Drainer {
    pub const ALL: [Self; 3] = [Self::Kubectl, Self::KubectlWithOperator, Self::Decant];

    pub fn name(self) -> &'static str {
        match self {
            Self::Kubectl => "kubectl",
            Self::KubectlWithOperator => "kubectl+operator",
            Self::Decant => "decant",
        }
    }
}

impl Serialize for Drainer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
