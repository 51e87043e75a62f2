//! What the lifecycle's users supply: the maintenance, what to do when blocked, and where turns are stored.

use decant_model::Name;
use decant_model::marks::{Declarer, Turn};
use decant_model::objects::{Node, ObjectRef};
use decant_model::time::Period;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::maintenance::ahead::FreeMoves;
use decant_rules::maintenance::going_down::Rule;
use decant_rules::remedy::Remedy;
use decant_rules::view::ClusterView;

use crate::action::Action;
use crate::command::Purpose;
use crate::drain::DrainOptions;

pub const NODE_TIMEOUT: Period = Period::seconds(30 * 60);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    /// Its `parallel` and `timeout` are for the whole run.
    pub drain: DrainOptions,
    /// Only nodes with the same value of this label have their turns together.
    pub by: Option<Name>,
    pub pacing: Pacing,
    /// Without one, a node's turn ends once it is drained.
    pub maintenance: Option<Maintenance>,
    pub when_blocked: WhenBlocked,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pacing {
    /// `parallel` is only the most that the ramp may reach.
    pub is_auto: bool,
    /// How many nodes may be emptied before they have a slot, if not as many as there are slots.
    pub ahead: Option<usize>,
    /// How long a node keeps its slot once it is back.
    pub soak: Period,
}

/// How far the queue may depart from the order of its nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    /// Whatever maintains the nodes may rely on it, so none passes another.
    Fixed,
    /// A person has chosen it. Only a node that cannot go on is passed.
    Given,
    Free,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Maintenance {
    pub declarer: Declarer,
    pub work: Work,
    /// A node is back only with a new boot ID.
    pub reboots: bool,
    pub check: Option<Purpose>,
    pub before: Option<String>,
    pub node_timeout: Period,
    pub order: Order,
    pub free_moves: FreeMoves,
    /// The nodes were given or promised by name, so one that someone else has cordoned has its turn too.
    pub are_nodes_named: bool,
    /// No other process runs, as in a forecast, so nothing has to be renewed or waited for on its account.
    pub is_alone: bool,
    pub waived: Vec<Rule>,
}

/// What is done to a node that is down.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Work {
    /// Nothing that Decant starts.
    Nothing,
    Command(String),
    /// Whatever waits for the node's `Drained` condition. Unless the node reboots, that has to annotate it as released.
    OnCondition,
    /// The node's agent reboots it, on an order.
    Reboot,
}

impl Work {
    /// Whether another program does it, once a write to the node has told that program to.
    pub fn is_delegated(&self) -> bool {
        matches!(self, Self::OnCondition | Self::Reboot)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WhenBlocked {
    /// A person runs it, and decides what to do next. The node's turn ends.
    GiveUp,
    /// Nobody is watching. The node keeps its slot, and goes on once the cause is fixed.
    KeepTrying,
}

/// Keeps each node's turn where the next process will find it. A step is taken only once it is stored.
pub(crate) trait Store {
    fn holds(&self, view: &ClusterView<'_>, name: &Name, turn: &Turn) -> bool;

    /// What the node still needs once the run is over.
    fn last_write(&self, _view: &ClusterView<'_>, _node: &Node) -> Option<Action> {
        None
    }
}

impl Settings {
    pub fn node_timeout(&self) -> Period {
        self.maintenance.as_ref().map_or(NODE_TIMEOUT, |it| it.node_timeout)
    }

    /// "--node-timeout ran out after 30m", in the words of whoever has set it.
    pub fn node_timeout_ran_out(&self) -> String {
        let name = if self.is_a_node_drain() { "spec.nodeTimeout" } else { "--node-timeout" };
        format!("{name} ran out after {}", self.node_timeout())
    }

    pub fn ready_timeout_name(&self) -> &'static str {
        if self.is_a_node_drain() { "spec.readyTimeout" } else { "--ready-timeout" }
    }

    fn is_a_node_drain(&self) -> bool {
        matches!(&self.maintenance, Some(Maintenance { declarer: Declarer::NodeDrain(_), .. }))
    }

    /// Why a node goes no further, with how to go on.
    pub fn blocker(&self, node: &Name, code: Code, message: impl Into<String>) -> Finding {
        let object = ObjectRef::node(node);
        let remedy = match (self.when_blocked, code) {
            (WhenBlocked::GiveUp, Code::NodeUncordoned | Code::TimedOut) => Remedy::drain_again(node),
            (WhenBlocked::GiveUp, _) => Remedy::drain_again(node).note("fix the cause first"),
            (WhenBlocked::KeepTrying, Code::NodeUncordoned) => {
                Remedy::advice("edit the NodeDrain's spec to go on, or delete it")
            }
            (WhenBlocked::KeepTrying, Code::CommandFailed) => {
                Remedy::advice("fix the cause before the node's next turn")
            }
            (WhenBlocked::KeepTrying, _) => {
                Remedy::describe(&object).note("it keeps its slot until it is back, or someone uncordons it")
            }
        };
        Finding::new(code, Severity::Blocking, object, message, remedy)
    }
}

impl Maintenance {
    pub fn needs_release(&self) -> bool {
        self.work == Work::OnCondition && !self.reboots
    }

    /// The check before the first node, and after each node's return. A NodeDrain has none: it admits no node
    /// while its checks fail.
    pub fn check_between_nodes(&self) -> Option<&Purpose> {
        self.check.as_ref().filter(|check| matches!(check, Purpose::Check(_)))
    }

    pub fn obeys(&self, rule: Rule) -> bool {
        !self.waived.contains(&rule)
    }
}
