//! What is read afresh before a pod goes that must be able to come back.
//!
//! Listing a large cluster's pods takes too long for that, so this reads the nodes that the answer rests on.

use decant_model::Name;
use decant_model::objects::{Key, Kind, Node, Pod, Quota, Stored};
use decant_model::state::Scope;
use decant_rules::comeback;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::fit::Old;
use decant_rules::remedy::Remedy;
use decant_rules::room::arrivals;
use decant_rules::view::ClusterView;
use decant_rules::workload::next_pod;
use itertools::Itertools;

use super::pass::WorkloadPass;
use crate::fresh_check::{FreshCheck, Precondition, Query};

/// Their pods show the intents and the handovers of other processes.
const MOST_LEAVING_NODES: usize = 8;

pub(super) fn add_to<'a>(check: FreshCheck, pass: &WorkloadPass<'_, 'a>, pod: &'a Pod) -> FreshCheck {
    let view = pass.view;
    let others = arrivals::all(view, &pass.ledger.in_flight(|other| other.meta.uid != pod.meta.uid));
    let destinations =
        [arrivals::placed_before(view, pod, &others), arrivals::placed_against(view, pod, &others)]
            .map(|placement| placement.find(pod, Old::Gone).node());
    let nodes: Vec<&Node> =
        destinations.into_iter().flatten().dedup_by(|a, b| a.meta.uid == b.meta.uid).collect();

    // In the order in which a pod passes through them, so that none slips between two lists.
    let leaving = view.cluster.all::<Node>().filter(|node| view.leaving_marker(node).is_some());
    let is_being_emptied =
        |node: &&Node| view.cluster.pods_on(&node.meta.name).any(|pod| !pod.belongs_to_node());
    let leaving =
        leaving.filter(is_being_emptied).take(MOST_LEAVING_NODES).map(|node| node.meta.name.clone());
    let places = leaving.chain([Name::default()]).chain(nodes.iter().map(|node| node.meta.name.clone()));

    let mut queries = about_admission(view, pod);
    queries.extend(nodes.iter().map(|node| Query::one(node.key())));
    queries.extend(places.map(|node| Query::all_of((Kind::Pod, Scope::Node(node)))));
    // What this process may not read is unknown here too.
    queries.retain(|query| view.cluster.coverage.has(query.kind, &query.scope));
    let nodes = nodes.iter().map(|node| node.meta.name.clone()).collect();
    queries.into_iter().fold(check, FreshCheck::reading).requiring(Precondition::ComesBack { nodes })
}

fn about_admission(view: &ClusterView<'_>, pod: &Pod) -> Vec<Query> {
    let cluster = view.cluster;
    let namespace = &pod.meta.namespace;
    let next = next_pod::of(cluster, pod);
    let mut queries =
        vec![Query::one(Key { kind: Kind::Namespace, namespace: Name::default(), name: namespace.clone() })];
    let creator = next_pod::creator(cluster, pod).filter(|owner| owner.kind() != Kind::CustomOwner);
    queries.extend(creator.map(|owner| Query::one(owner.key())));
    queries.extend(Query::claims_of(&next));
    queries.extend(cluster.all_in::<Quota>(namespace).map(|quota| Query::one(quota.key())));
    for (_, webhook) in comeback::webhooks_covering(view, &next) {
        let service = comeback::webhook_service(cluster, webhook);
        if let Some((service, selector)) = service.and_then(|it| Some((it, it.selector.as_ref()?))) {
            queries.push(Query::matching(Kind::Pod, &service.meta.namespace, selector));
            queries.extend(cluster.slices_of(service).into_iter().map(|slice| Query::one(slice.key())));
        }
    }
    queries
}

/// What the answer would have rested on too, if it could have been read.
pub(super) fn unchecked(pass: &WorkloadPass<'_, '_>) -> Option<Finding> {
    let kinds = [Kind::Pod, Kind::PriorityClass, Kind::MutatingWebhooks, Kind::ValidatingWebhooks];
    let denied = kinds
        .iter()
        .filter(|kind| pass.view.cluster.coverage.failure(**kind, &Scope::All).is_some())
        .join(", ");
    if denied.is_empty() {
        return None;
    }
    let message = format!("whether it can come back was judged without the cluster's {denied}");
    let remedy = Remedy::advice("grant list and watch on those");
    Some(Finding::new(Code::Unreadable, Severity::Info, pass.replicas.object.clone(), message, remedy))
}
