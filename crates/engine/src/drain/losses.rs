//! What a drain would lose without consent, and what it has lost with it.

use std::collections::BTreeMap;

use decant_model::Name;
use decant_model::objects::{Key, Node, Pod, Stored};
use decant_model::state::ClusterState;
use decant_rules::comeback::parking;
use decant_rules::finding::{Finding, Severity, ranked};
use decant_rules::harm::{losses, refusal};
use decant_rules::view::ClusterView;
use itertools::Itertools;

use super::moved::is_running;
use super::task::DrainOptions;

/// The harm on this node that nobody has accepted. A drain asks before it cordons, unless the node will be
/// gone regardless: it then saves the other pods at least.
pub fn refusals(view: &ClusterView<'_>, node: &Name, options: &DrainOptions) -> Vec<Finding> {
    if options.deadline.is_some() {
        return Vec::new();
    }
    let all =
        view.cluster.pods_on(node).flat_map(|pod| refusal::of(view, pod, &options.filters, &options.policy));
    all.unique_by(|finding| (finding.code, finding.object.clone())).collect()
}

#[derive(Default)]
pub(super) struct Losses {
    /// By the pod's key and UID.
    at_stake: BTreeMap<(Key, Name), Vec<Finding>>,
    incurred: Vec<Finding>,
}

impl Losses {
    /// Notes what would go with a pod that the drain is asking for.
    pub fn stake(&mut self, view: &ClusterView<'_>, pod: &Pod, options: &DrainOptions) {
        let mut accepted = losses::of(view, pod, &options.filters, &options.policy);
        accepted.retain(|loss| loss.severity == Severity::Warning);
        if !accepted.is_empty() {
            self.at_stake.insert((pod.key(), pod.meta.uid.clone()), accepted);
        }
    }

    /// Local data stays behind on a node that is being drained.
    pub fn add_unused_volumes(&mut self, view: &ClusterView<'_>, node: &Node) {
        self.add(&parking::unused_local_volumes(view, node));
    }

    /// Counts what was at stake as lost, for each pod that has begun to go.
    pub fn observe(&mut self, cluster: &ClusterState) {
        let gone = self.at_stake.extract_if(.., |(key, uid), _| !is_running(cluster, key, uid));
        let lost: Vec<Finding> = gone.flat_map(|(_, losses)| losses).collect();
        self.add(&lost);
    }

    pub fn incurred(&self) -> &[Finding] {
        &self.incurred
    }

    pub fn add(&mut self, findings: &[Finding]) {
        if !findings.is_empty() {
            self.incurred = ranked(self.incurred.iter().chain(findings));
        }
    }
}
