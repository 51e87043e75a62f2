use serde::{Deserialize, Serialize};

use super::meta::Meta;
use crate::quantity::Resources;
use crate::time::Timestamp;
use crate::{Name, keys, programs};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub meta: Meta,
    pub cordoned: bool,
    pub ready: bool,
    /// It has registered, and has never been Ready.
    pub is_joining: bool,
    pub taints: Vec<Taint>,
    /// When its taints were last written. Only a `NoExecute` taint has a time of its own.
    pub tainted_at: Option<Timestamp>,
    /// Changes with each boot of the machine.
    pub boot_id: Name,
    pub allocatable: Resources,
    /// Someone else last set the cordon, whatever our mark says.
    pub foreign_cordon: bool,
    /// That field manager, and when it last wrote to the node.
    pub cordoned_by: Option<(Name, Timestamp)>,
    /// Someone else last set the load balancer exclusion, whatever our mark says.
    pub foreign_exclusion: bool,
    /// What the conditions that we set on it say.
    pub drain_state: Option<DrainState>,
    pub conditions: Vec<NodeCondition>,
    /// What its agent last wrote, in the `RebootRequired` condition.
    pub agent: Option<AgentReport>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeCondition {
    pub name: Name,
    pub status: Name,
    /// When it took that status.
    pub since: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentReport {
    /// The boot in which it was written.
    pub boot_id: Name,
    /// The agent has taken the order to reboot, which can then no longer be called off.
    pub is_rebooting: bool,
}

impl AgentReport {
    const WATCHING: &str = "DecantAgent";
    const REBOOTING: &str = "DecantAgentRebooting";
    const BEFORE_BOOT_ID: &str = "as of boot ID ";

    /// `None` if another program has written the condition.
    pub fn in_condition(reason: &str, message: &str) -> Option<Self> {
        let boot_id = message.strip_prefix(Self::BEFORE_BOOT_ID)?.into();
        [Self::WATCHING, Self::REBOOTING]
            .contains(&reason)
            .then(|| Self { boot_id, is_rebooting: reason == Self::REBOOTING })
    }

    pub fn reason(&self) -> &'static str {
        if self.is_rebooting { Self::REBOOTING } else { Self::WATCHING }
    }

    pub fn message(&self) -> String {
        format!("{}{}", Self::BEFORE_BOOT_ID, self.boot_id)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DrainState {
    Drained,
    InProgress,
}

impl Node {
    /// The key of the marker that says this node is leaving. `extra` adds to the well-known taints.
    pub fn leaving_marker(&self, extra: &[Name]) -> Option<&str> {
        if self.cordoned {
            return Some(keys::UNSCHEDULABLE);
        }
        self.leaving_taint(extra)
    }

    /// The same, without the cordon: another tool means to remove the node.
    pub fn leaving_taint(&self, extra: &[Name]) -> Option<&str> {
        let known = || programs::DRAINERS.iter().map(|drainer| drainer.taint);
        let patterns = || known().chain(extra.iter().map(Name::as_str));
        let mut taints = self.taints.iter().map(|taint| taint.key.as_str());
        taints.find(|key| patterns().any(|pattern| programs::matches_taint(pattern, key)))
    }

    pub fn is_tainted_by(&self, drainer: &programs::Drainer) -> bool {
        self.taints.iter().any(|taint| programs::matches_taint(drainer.taint, &taint.key))
    }

    pub fn is_spot(&self) -> bool {
        programs::SPOT_LABELS.iter().any(|(key, value)| self.meta.labels.is(key, value))
    }

    pub fn is_karpenters(&self) -> bool {
        self.meta.labels.has(keys::NODE_POOL) || self.is_tainted_by(&programs::KARPENTER)
    }

    /// The annotations that, set to `true`, keep autoscalers from removing the node. Nothing on a node shows
    /// whether cluster-autoscaler looks after it.
    pub fn scale_down_switches(&self) -> impl Iterator<Item = &'static str> {
        [keys::SCALE_DOWN_DISABLED].into_iter().chain(self.is_karpenters().then_some(keys::DO_NOT_DISRUPT))
    }

    /// The annotations for autoscalers that Decant has set, and that still have its value.
    pub fn our_switches(&self) -> impl Iterator<Item = &'static str> {
        let annotations = &self.meta.annotations;
        let is_listed =
            |key: &str| annotations.get(keys::KEPT).is_some_and(|it| it.split(',').any(|it| it == key));
        let all = [keys::SCALE_DOWN_DISABLED, keys::DO_NOT_DISRUPT];
        all.into_iter().filter(move |key| is_listed(key) && annotations.is(key, "true"))
    }

    /// Whether the operator must leave it alone. A value that we cannot read means so too.
    pub fn is_skipped(&self) -> bool {
        self.meta.annotations.get(keys::SKIP).is_some_and(|value| value != "false")
    }

    pub fn has_booted_since(&self, boot_id: &str) -> bool {
        !self.boot_id.is_empty() && self.boot_id != boot_id
    }

    pub fn condition(&self, name: &str) -> Option<&NodeCondition> {
        self.conditions.iter().find(|condition| condition.name == name)
    }

    /// What its agent has written since the machine last booted.
    pub fn current_report(&self) -> Option<&AgentReport> {
        self.agent.as_ref().filter(|report| report.boot_id == self.boot_id)
    }

    pub fn zone(&self) -> Option<&Name> {
        self.meta.labels.get(keys::ZONE)
    }

    pub fn is_control_plane(&self) -> bool {
        keys::CONTROL_PLANE.iter().any(|label| self.meta.labels.has(label))
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    pub fn has_our_cordon(&self) -> bool {
        self.cordoned && !self.foreign_cordon && self.meta.annotations.has(keys::CORDONED)
    }

    /// When Decant cordoned it, if that cordon is still there.
    pub fn our_cordon_since(&self) -> Option<Timestamp> {
        let text = self.meta.annotations.get(keys::CORDONED).filter(|_| self.has_our_cordon())?;
        text.parse().ok()
    }

    pub fn has_our_exclusion(&self) -> bool {
        self.meta.labels.has(keys::EXCLUDE_FROM_LOAD_BALANCERS)
            && !self.foreign_exclusion
            && self.meta.annotations.has(keys::EXCLUDED)
    }
}

/// Karpenter's record of a machine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeClaim {
    pub meta: Meta,
    pub node: Name,
    /// Karpenter itself has chosen to remove it, as for consolidation or drift.
    pub is_disrupted_by_choice: bool,
}

impl NodeClaim {
    /// When its `terminationGracePeriod` runs out.
    pub fn ends_at(&self) -> Option<Timestamp> {
        self.meta.annotations.get(keys::TERMINATION_TIME)?.parse().ok()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Taint {
    pub key: Name,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub value: Name,
    pub effect: Name,
    /// Kept as it came, since taints can only be written as a whole list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Name>,
}

impl Taint {
    pub fn cordon() -> Self {
        Self { key: Name::new_static(keys::UNSCHEDULABLE), effect: "NoSchedule".into(), ..Self::default() }
    }

    /// Makes the scheduler prefer other nodes to one that is waiting its turn.
    pub fn queued() -> Self {
        Self { key: keys::QUEUED.into(), effect: "PreferNoSchedule".into(), ..Self::default() }
    }

    /// The same, for one that has a condition for which a policy drains nodes.
    pub fn unhealthy() -> Self {
        Self { key: keys::UNHEALTHY.into(), ..Self::queued() }
    }

    pub fn is_a_preference(&self) -> bool {
        self.effect == "PreferNoSchedule"
    }

    pub fn bars_scheduling(&self) -> bool {
        self.effect == "NoSchedule" || self.effect == "NoExecute"
    }
}
