//! What a roll is given.

use decant_model::Name;
use decant_model::marks::Declarer;
use decant_model::objects::Window;
use decant_model::time::Period;
use decant_rules::maintenance::ahead::FreeMoves;

use crate::command::Purpose;
use crate::drain::DrainOptions;
use crate::lifecycle::{Maintenance, NODE_TIMEOUT, Order, Pacing, Settings, WhenBlocked, Work};

#[derive(Clone, Debug)]
pub struct RollOptions {
    /// Its `parallel` and `timeout` are for the whole roll, and its `deadline` is for each node.
    pub drain: DrainOptions,
    /// What chose the nodes, as `--selector` gives it. It is empty for all nodes, and `None` if they were named.
    pub selector: Option<String>,
    pub by: Option<Name>,
    pub pacing: Pacing,
    /// A node starts only inside one of these. Without any, at any time.
    pub windows: Vec<Window>,
    pub before: Option<String>,
    pub exec: Option<String>,
    pub check: Option<String>,
    /// A node is back only with a new boot ID.
    pub reboots: bool,
    pub node_timeout: Period,
}

impl RollOptions {
    /// A roll of named nodes that only drains each and gives it back.
    pub fn new(mut drain: DrainOptions) -> Self {
        drain.policy.node_returns = true;
        Self {
            drain,
            selector: None,
            by: None,
            pacing: Pacing::default(),
            windows: Vec::new(),
            before: None,
            exec: None,
            check: None,
            reboots: false,
            node_timeout: NODE_TIMEOUT,
        }
    }

    pub(super) fn settings(&self) -> Settings {
        let maintenance = Maintenance {
            declarer: Declarer::Roll,
            work: self.exec.clone().map_or(Work::Nothing, Work::Command),
            reboots: self.reboots,
            check: self.check.clone().map(Purpose::Check),
            before: self.before.clone(),
            node_timeout: self.node_timeout,
            order: if self.selector.is_some() { Order::Free } else { Order::Given },
            free_moves: if self.check.is_some() {
                FreeMoves::Handovers
            } else {
                FreeMoves::HandoversAndMembers
            },
            are_nodes_named: self.selector.is_none(),
            is_alone: false,
            waived: Vec::new(),
        };
        Settings {
            drain: self.drain.clone(),
            by: self.by.clone(),
            pacing: self.pacing,
            maintenance: Some(maintenance),
            when_blocked: WhenBlocked::GiveUp,
        }
    }
}
