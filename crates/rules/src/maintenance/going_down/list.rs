//! The rules in their order, and those that are about other nodes. Each abstains where it has nothing to say.

use std::cell::LazyCell;

use decant_model::marks::Declaration;
use decant_model::objects::{Node, Pod};
use decant_model::text::{count, join};

use super::candidate::{Candidate, Moment, Objection, Rule};
use super::down::{DownNode, DownNodes, is_ignored};
use super::pods;
use super::question::Question;
use crate::finding::Finding;
use crate::maintenance::pacing;
use crate::remedy::Remedy;
use crate::view::ClusterView;
use crate::workload::WorkloadPods;

/// How many of the nodes that are down a message names.
const MOST_NAMED: usize = 5;

type Judge = for<'q, 'a> fn(&Question<'q, 'a>) -> Option<Finding>;

const LIST: [(Rule, Judge); 10] = [
    (Rule::Ours, in_other_hands),
    (Rule::Empty, pods::not_empty),
    (Rule::NoSuccessor, pods::successor_may_land),
    (Rule::ClusterReady, cluster_not_ready),
    (Rule::ControlPlane, control_plane_peer_down),
    (Rule::Limit, limit_reached),
    (Rule::Group, other_group_down),
    (Rule::NoneParked, parked_elsewhere),
    (Rule::NoOutage, pods::outage),
    (Rule::Room, pods::room_needed),
];

/// The first rule that does not hold. A node that is gone has none against it.
pub fn objection<'a>(
    view: &ClusterView<'a>,
    down: &DownNodes<'a>,
    candidate: &Candidate,
) -> Option<Objection> {
    let node = view.cluster.node(&candidate.node)?;
    let declaration = Declaration::on(node);
    let others = down.nodes.iter().filter(|it| is_beside(it, candidate, declaration.as_ref())).collect();
    let question = Question { view, candidate, node, declaration, others, cluster_size: down.cluster_size };

    let mut rules = LIST.into_iter().filter(|(rule, _)| candidate.obeys(*rule));
    let (rule, finding) = rules.find_map(|(rule, judge)| Some((rule, judge(&question)?)))?;
    let is_drained = candidate.moment != Moment::BeforeDrain;
    Some(Objection { rule, finding, needs_the_node_back: is_drained && rule == Rule::Room })
}

/// Nodes that one run has resumed go in the order in which they went down, or each would wait for the other.
fn is_beside(other: &DownNode<'_>, candidate: &Candidate, own: Option<&Declaration>) -> bool {
    let name = &other.node.meta.name;
    let is_behind = own.zip(other.declaration.as_ref()).is_some_and(|(own, theirs)| {
        candidate.is_down && (theirs.since, name) > (own.since, &candidate.node)
    });
    let waits_for_us = is_behind && other.node.ready && candidate.own_resumed.contains(name);
    *name != candidate.node && !waits_for_us
}

impl<'q, 'a> Question<'q, 'a> {
    /// The nodes that count against the limit: the run's own, and those that share a workload or the control plane.
    fn counted(&self) -> Vec<&'q DownNode<'a>> {
        if self.is_down_already() {
            return Vec::new();
        }
        let Self { view, candidate, node, .. } = *self;
        let workloads = LazyCell::new(|| self.workloads());
        let counts = |other: &&DownNode<'a>| {
            let name = &other.node.meta.name;
            if is_ignored(view, other.node) {
                return candidate.own_out.contains(name);
            }
            candidate.own_nodes.contains(name)
                || (node.is_control_plane() && other.node.is_control_plane())
                || workloads.iter().any(|replicas| depends_on(replicas, other))
        };
        self.others.iter().copied().filter(counts).collect()
    }
}

/// A pod on a dead node terminates for ever. Once it has been replaced, its workload no longer misses that node.
fn depends_on(replicas: &WorkloadPods<'_>, other: &DownNode<'_>) -> bool {
    let is_short = || replicas.desired().is_some_and(|desired| replicas.count(Pod::is_ready) < desired);
    let is_there = |pod: &&Pod| pod.node.as_ref() == Some(&other.node.meta.name);
    other.workloads().iter().any(|held| held.workload == replicas.object)
        || replicas.pods.iter().copied().filter(is_there).any(|pod| pod.is_active() || is_short())
}

fn in_other_hands(question: &Question<'_, '_>) -> Option<Finding> {
    let Question { view, candidate, .. } = *question;
    let declaration = question.declaration.as_ref().filter(|it| it.is_live(view.now))?;
    let message = if !declaration.is_open_to(&candidate.declarer) {
        format!("it has its turn in {}", declaration.by)
    } else if declaration.command_until.is_some_and(|time| time > view.now) {
        "the command of an earlier roll may still be running on it".to_owned()
    } else {
        return None;
    };
    Some(question.held_back(message, Remedy::decant("status").note("it shows how that turn stands")))
}

/// The nodes that the run has taken down itself are no sign of trouble, and its limit is for those.
fn cluster_not_ready(question: &Question<'_, '_>) -> Option<Finding> {
    let Question { view, candidate, cluster_size, .. } = *question;
    let is_expected = |other: &DownNode<'_>| {
        candidate.own_out.contains(&other.node.meta.name)
            && other.declaration.as_ref().is_some_and(Declaration::is_down)
    };
    let is_failing = |it: &&&DownNode<'_>| !it.node.ready && !is_ignored(view, it.node) && !is_expected(it);
    let failing: Vec<_> = question.others.iter().filter(is_failing).map(|it| &it.node.meta.name).collect();
    if failing.len() * 3 <= cluster_size || question.is_down_already() {
        return None;
    }
    let message = format!(
        "{} of {} are not Ready, which is more than a third: {}",
        failing.len(),
        count(cluster_size, "node"),
        join(failing.iter().take(MOST_NAMED), ", ")
    );
    let remedy =
        Remedy::advice("fix those nodes, or annotate them decant.dev/skip=true if they are to stay down");
    Some(question.held_back(message, remedy))
}

fn control_plane_peer_down(question: &Question<'_, '_>) -> Option<Finding> {
    if !question.node.is_control_plane() || question.is_down_already() {
        return None;
    }
    let peer = question.others.iter().find(|other| other.node.is_control_plane())?;
    let message = format!("it is a control-plane node, and its peer {}", peer.describe());
    Some(question.held_back(message, peer.remedy()))
}

fn limit_reached(question: &Question<'_, '_>) -> Option<Finding> {
    let limit = question.candidate.limit;
    let counted = question.counted();
    let first = counted.first().filter(|_| counted.len() >= limit)?;
    let named = join(counted.iter().take(MOST_NAMED).map(|other| other.describe()), ", ");
    Some(
        question
            .held_back(format!("at most {} may be down, and {named}", count(limit, "node")), first.remedy()),
    )
}

fn other_group_down(question: &Question<'_, '_>) -> Option<Finding> {
    let label = question.candidate.by.as_deref()?;
    let group = |node: &Node| pacing::group_of(question.view.cluster, &node.meta.name, Some(label));
    let other = question.counted().into_iter().find(|other| group(other.node) != group(question.node))?;
    let message = format!("{}, and has another value of the label {label}", other.describe());
    Some(question.held_back(message, other.remedy()))
}

/// Whatever the limit, a workload waits for one node at a time. Once this node is drained, the harm is done.
fn parked_elsewhere(question: &Question<'_, '_>) -> Option<Finding> {
    if question.candidate.moment != Moment::BeforeDrain || question.candidate.is_down {
        return None;
    }
    let workloads = LazyCell::new(|| question.workloads());
    question.others.iter().find_map(|other| {
        let mut parked = other.workloads().iter().filter(|held| held.parked);
        let shared = parked.find(|held| workloads.iter().any(|replicas| replicas.object == held.workload))?;
        let message =
            format!("{} has a pod here, and another that waits while {}", shared.workload, other.describe());
        Some(question.held_back(message, other.remedy()))
    })
}
