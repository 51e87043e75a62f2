//! What the person draining has allowed.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::time::Period;

/// How much harm is accepted. Decisions go by its [`Permits`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Downtime {
    #[default]
    Never,
    Brief,
    Any,
}

/// What a [`Downtime`] allows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Permits {
    /// An outage that ends when the pod, or in a roll its node, is back.
    pub brief_outage: bool,
    /// An outage with no end in sight.
    pub lasting_outage: bool,
    /// Failing a Job for good, or ending a marked pod that would have finished.
    pub lost_work: bool,
    /// Moving a replica that is marked not to be disrupted.
    pub marked_replica: bool,
    /// Evicting as kubectl would once nothing gentler works, so that the drain ends wherever kubectl's does.
    pub last_resort: bool,
}

impl Downtime {
    pub fn permits(self) -> Permits {
        let is_any = self == Self::Any;
        Permits {
            brief_outage: self != Self::Never,
            lasting_outage: is_any,
            lost_work: is_any,
            marked_replica: is_any,
            last_resort: is_any,
        }
    }
}

impl FromStr for Downtime {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let all = [Self::Never, Self::Brief, Self::Any];
        all.into_iter().find(|it| it.to_string() == text).ok_or("expected never, brief or any")
    }
}

impl fmt::Display for Downtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Never => "never",
            Self::Brief => "brief",
            Self::Any => "any",
        })
    }
}

/// When a drain has done its job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Until {
    /// The nodes are empty.
    #[default]
    Empty,
    /// Every workload that was moved is as ready as before, too. So no ready pod goes that cannot come back.
    Replaced,
}

impl Until {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl FromStr for Until {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Empty, Self::Replaced]
            .into_iter()
            .find(|it| it.to_string() == text)
            .ok_or("expected empty or replaced")
    }
}

impl fmt::Display for Until {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "empty",
            Self::Replaced => "replaced",
        })
    }
}

/// What becomes of a pod whose budget still refuses when its time has run out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnDeadline {
    /// It stays, and goes down with its node.
    #[default]
    Evict,
    Delete,
}

impl FromStr for OnDeadline {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        [Self::Evict, Self::Delete]
            .into_iter()
            .find(|it| it.to_string() == text)
            .ok_or("expected evict or delete")
    }
}

impl fmt::Display for OnDeadline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Evict => "evict",
            Self::Delete => "delete",
        })
    }
}

/// How one pod is moved. It is stored with the move, so that every process goes by the same.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    pub downtime: Downtime,
    #[serde(skip_serializing_if = "Until::is_default")]
    pub until: Until,
    pub allow_zero_budgets: bool,
    /// How long a replacement must have served before the old pod goes.
    pub settle: Period,
    /// How long proxies get to notice that a pod has left its Services. Zero evicts it while it is in them.
    #[serde(skip_serializing_if = "is_default_withdrawal")]
    pub withdraw: Period,
    /// The longest one pod may make no progress.
    pub ready_timeout: Period,
    /// How long a replacement may find no node.
    pub room_timeout: Period,
    /// Overrides the pod's own grace period, in seconds.
    pub grace_period: Option<i64>,
    /// Delete instead of evicting, past any budget.
    pub disable_eviction: bool,
    /// The node is drained for maintenance, and is then uncordoned.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub node_returns: bool,
}

/// Traefik can take 2 s to reload, and a request that is under way needs time to finish.
const DEFAULT_WITHDRAWAL: Period = Period::seconds(5);

/// The kubelet restores a pod's Ready condition every 10 s, so a longer wait would never run out.
pub const LONGEST_WITHDRAWAL: Period = Period::seconds(8);

fn is_default_withdrawal(period: &Period) -> bool {
    *period == DEFAULT_WITHDRAWAL
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            downtime: Downtime::Never,
            until: Until::Empty,
            allow_zero_budgets: false,
            settle: Period::seconds(2),
            withdraw: DEFAULT_WITHDRAWAL,
            ready_timeout: Period::seconds(600),
            room_timeout: Period::seconds(30),
            grace_period: None,
            disable_eviction: false,
            node_returns: false,
        }
    }
}

impl Policy {
    /// By the flag alone. A workload's owner may allow more, or less.
    pub fn permits(&self) -> Permits {
        self.downtime.permits()
    }
}
