//! What each rule is shown.

use decant_model::marks::Declaration;
use decant_model::objects::{Node, Stored};

use super::candidate::Candidate;
use super::down::DownNode;
use crate::finding::{Code, Finding, Severity};
use crate::maintenance::held;
use crate::remedy::Remedy;
use crate::view::ClusterView;
use crate::workload::WorkloadPods;

pub(super) struct Question<'q, 'a> {
    pub view: &'q ClusterView<'a>,
    pub candidate: &'q Candidate,
    pub node: &'a Node,
    pub declaration: Option<Declaration>,
    /// The nodes that are down, other than this one.
    pub others: Vec<&'q DownNode<'a>>,
    pub cluster_size: usize,
}

impl<'a> Question<'_, 'a> {
    pub fn held_back(&self, message: String, remedy: Remedy) -> Finding {
        Finding::new(Code::NodeHeld, Severity::Waiting, self.node.reference(), message, remedy)
    }

    /// Its maintenance has failed and left it not Ready, so another try takes nothing from the cluster.
    pub fn is_down_already(&self) -> bool {
        !self.node.ready && self.candidate.is_down
    }

    /// The replicated workloads that it held, and those of any pod that has come since.
    pub fn workloads(&self) -> Vec<WorkloadPods<'a>> {
        let known = &self.candidate.held;
        let arrived = held::besides(self.view, self.view.cluster.pods_on(&self.candidate.node), known);
        known.iter().chain(&arrived).filter_map(|held| held::replicas(self.view, held)).collect()
    }
}
