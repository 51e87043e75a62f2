//! The question, and the answer.

use std::collections::BTreeSet;
use std::sync::Arc;

use decant_model::Name;
use decant_model::filters::Filters;
use decant_model::marks::Declarer;
use decant_model::objects::Held;
use decant_model::policy::Policy;

use crate::finding::Finding;

/// A node that is to go down, and the run that it belongs to.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub node: Name,
    pub moment: Moment,
    pub held: Vec<Held>,
    /// An earlier try may have begun its maintenance, so it cannot be given back.
    pub is_down: bool,
    /// Its cordon is someone else's.
    pub keeps_cordon: bool,
    pub declarer: Declarer,
    /// All the nodes of its run.
    pub own_nodes: Arc<BTreeSet<Name>>,
    /// Those of them whose turn is under way.
    pub own_out: Vec<Name>,
    /// Those of them that an earlier run left down, and that wait to be asked about too.
    pub own_resumed: Vec<Name>,
    /// How many nodes may be down at once.
    pub limit: usize,
    /// Only nodes with the same value of this label are down together.
    pub by: Option<Name>,
    pub policy: Policy,
    pub filters: Filters,
    /// The maintenance does something to the machine. Without that, a pod that stays keeps running.
    pub stops_pods: bool,
    /// The rules that a person has set aside, as a forecast supposes once one has blocked.
    pub waived: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Moment {
    BeforeDrain,
    /// It is drained. With the UIDs of the pods that the drain has left on it.
    BeforeMaintenance(Vec<Name>),
}

/// What must hold for a node to go down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// No other run has declared the node, and no command of an earlier run is at work on it.
    Ours,
    /// It is cordoned, and empty of all that should leave.
    Empty,
    /// No evicted pod's successor can still land on it.
    NoSuccessor,
    /// At most a third of the cluster is not Ready.
    ClusterReady,
    /// For a control-plane node, every other one is Ready and none is declared.
    ControlPlane,
    /// Fewer nodes are down than the limit.
    Limit,
    /// With `by`, the nodes that are down are all in its group.
    Group,
    /// None of its workloads has a pod parked on another node.
    NoneParked,
    /// No workload has an outage beyond the consent given.
    NoOutage,
    /// No pod that is on its way needs its room, and none of its last pods the room of a node that is out.
    Room,
    /// `--check` passes. It is the one rule that the cluster cannot answer, so the lifecycle runs it.
    Check,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Objection {
    pub rule: Rule,
    pub finding: Finding,
    /// Waiting with the node cordoned would only prolong an outage.
    pub needs_the_node_back: bool,
}

impl Candidate {
    pub fn obeys(&self, rule: Rule) -> bool {
        !self.waived.contains(&rule)
    }
}
