use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::kind::group_of;
use super::meta::{Meta, ObjectRef, Owner};
use crate::labels::{Labels, Selector};
use crate::quantity::Amount;
use crate::time::Timestamp;
use crate::{Name, keys};

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Budget {
    pub meta: Meta,
    /// `None` matches no pod.
    pub selector: Option<Selector>,
    pub limit: Limit,
    /// `unhealthyPodEvictionPolicy: AlwaysAllow`.
    pub always_allows_unhealthy: bool,
    /// That field is set, to either value.
    pub has_unhealthy_policy: bool,
    /// Its first owner, controller or not.
    pub owner: Option<Owner>,
    pub generation: i64,
    pub observed_generation: i64,
    pub stored: BudgetStatus,
    /// Evictions that the API server granted, and when.
    pub disrupted: BTreeMap<Name, Timestamp>,
    /// Its `DisruptionAllowed` condition.
    pub condition: Option<BudgetCondition>,
    /// The controller, other than us, that last counted its pods, and when.
    pub other_writer: Option<(Name, Timestamp)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BudgetCondition {
    pub holds: bool,
    pub since: Timestamp,
    pub message: Name,
    pub observed_generation: i64,
}

impl Budget {
    pub const STANDING_PREFIX: &str = "decant-";

    pub fn selects(&self, labels: &Labels) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }

    /// Whether it is one that the `protect` controller made. One that a user has changed is theirs.
    pub fn is_standing(&self) -> bool {
        self.meta.labels.has(keys::STANDING_BUDGET)
            && self.limit == Limit::MaxUnavailable(Amount::Count(0))
            && self.meta.name.starts_with(Self::STANDING_PREFIX)
    }

    /// The resource whose operator keeps it. A workload that owns it only has it deleted along with itself.
    pub fn operator(&self) -> Option<ObjectRef> {
        let owner = self.owner.as_ref().filter(|owner| group_of(&owner.api_version) != "apps")?;
        Some(owner.reference(&self.meta.namespace))
    }

    /// Whether the stored status describes the current spec.
    pub fn is_observed(&self) -> bool {
        self.observed_generation >= self.generation
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Limit {
    MinAvailable(Amount),
    MaxUnavailable(Amount),
    #[default]
    Neither,
}

impl Limit {
    /// Whether it is written in a way that can mean "never move this".
    pub fn is_zero(self) -> bool {
        match self {
            Self::MinAvailable(amount) => matches!(amount, Amount::Percent(100..)),
            Self::MaxUnavailable(amount) => amount.is_zero(),
            Self::Neither => false,
        }
    }

    pub fn desired_healthy(self, expected: i32) -> i32 {
        match self {
            Self::MinAvailable(amount) => amount.of(expected),
            Self::MaxUnavailable(amount) => expected.saturating_sub(amount.of(expected)).max(0),
            Self::Neither => 0,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MinAvailable(amount) => write!(f, "minAvailable: {amount}"),
            Self::MaxUnavailable(amount) => write!(f, "maxUnavailable: {amount}"),
            Self::Neither => f.write_str("no limit"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BudgetStatus {
    pub expected_pods: i32,
    pub current_healthy: i32,
    pub desired_healthy: i32,
    pub disruptions_allowed: i32,
    /// Of the `DisruptionAllowed` condition; empty while there is none.
    pub reason: Name,
}

impl BudgetStatus {
    pub const SUFFICIENT: &str = "SufficientPods";
    pub const INSUFFICIENT: &str = "InsufficientPods";
    pub const SYNC_FAILED: &str = "SyncFailed";
}
