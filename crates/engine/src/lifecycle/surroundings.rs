//! What a node's step is given: the cluster, the settings, and the rest of its run.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use decant_model::Name;
use decant_model::marks::Turn;
use decant_model::objects::ObjectRef;
use decant_rules::maintenance::going_down::{Candidate, DownNodes, Moment};
use decant_rules::view::ClusterView;

use super::settings::{Maintenance, Settings, Store, Work};
use crate::controller::Context;
use crate::drain::Terms;

pub(super) struct Surroundings<'s, 'a> {
    pub context: &'s Context<'s, 'a>,
    pub view: &'s ClusterView<'a>,
    pub settings: &'s Settings,
    pub terms: &'s Terms,
    pub store: &'s dyn Store,
    pub peers: Peers,
    /// The workloads whose spread is being restored.
    pub rebalancing: Vec<ObjectRef>,
    /// Few steps need it, and it takes a look at every node.
    pub down: OnceCell<DownNodes<'a>>,
}

/// The nodes of the same run.
pub(super) struct Peers {
    pub all: Arc<BTreeSet<Name>>,
    pub out: Vec<Name>,
    pub resumed: Vec<Name>,
    /// The run has another node to go on with, should one be blocked.
    pub may_be_passed: bool,
    /// The same, should one have to wait for its pods to finish.
    pub may_wait_aside: bool,
}

impl<'a> Surroundings<'_, 'a> {
    pub fn down_nodes(&self) -> &DownNodes<'a> {
        self.down.get_or_init(|| DownNodes::in_view(self.view))
    }

    pub fn candidate(
        &self,
        maintenance: &Maintenance,
        node: &Name,
        turn: &Turn,
        moment: Moment,
    ) -> Candidate {
        let drain = &self.settings.drain;
        Candidate {
            node: node.clone(),
            moment,
            held: turn.held.clone(),
            is_down: false,
            keeps_cordon: turn.keeps_cordon,
            declarer: maintenance.declarer.clone(),
            own_nodes: Arc::clone(&self.peers.all),
            own_out: self.peers.out.clone(),
            own_resumed: self.peers.resumed.clone(),
            limit: drain.parallel,
            by: self.settings.by.clone(),
            policy: drain.policy,
            filters: drain.filters.clone(),
            stops_pods: maintenance.work != Work::Nothing || maintenance.reboots,
            waived: maintenance.waived.clone(),
        }
    }
}
