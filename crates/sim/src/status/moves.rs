//! Decant's moves in flight, as their marks show them, whichever process began them.

use decant_model::Name;
use decant_model::marks::{Intent, Surge};
use decant_model::objects::{Object, ObjectRef, Pod, Workload};
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding, Severity, advice};
use decant_rules::leaving::flight::{self, Flight, FlightState};
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use itertools::Itertools;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Move {
    pub namespace: Name,
    /// Empty for a scale surge whose pods have left.
    pub pod: Name,
    pub workload: ObjectRef,
    pub node: Name,
    pub method: &'static str,
    pub state: FlightState,
    pub deadline: Timestamp,
}

pub(super) fn in_flight<'a>(view: &ClusterView<'a>) -> Vec<Move> {
    let of_object = |object: &'a Object| match object {
        Object::Pod(pod) if pod.is_active() => Vec::from_iter(of_pod(view, pod)),
        Object::Workload(workload) if !workload.inherits_annotations() => of_surge(view, workload),
        _ => Vec::new(),
    };
    view.cluster.marked().flat_map(of_object).collect()
}

fn of_pod<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Move> {
    let (method, state, deadline) = match Flight::of(view.cluster, pod) {
        Some(Flight::Scale(_)) => return None,
        Some(flight) => (flight.method(), flight.state(view, pod), flight.deadline()),
        None => ("evict", flight::of_eviction(view, pod)?, Intent::on(pod)?.expires),
    };
    Some(Move {
        namespace: pod.meta.namespace.clone(),
        pod: pod.meta.name.clone(),
        workload: WorkloadPods::object_of(view.cluster, pod),
        node: pod.node_name(),
        method,
        state,
        deadline,
    })
}

fn of_surge(view: &ClusterView<'_>, workload: &Workload) -> Vec<Move> {
    let Some(surge) = Surge::on(&workload.meta) else { return Vec::new() };
    let flight = Flight::Scale(surge.clone());
    let new_move = |pod: Name, state| Move {
        namespace: workload.meta.namespace.clone(),
        pod,
        workload: workload.reference(),
        node: surge.node.clone(),
        method: flight.method(),
        state,
        deadline: surge.deadline,
    };
    let replicas =
        WorkloadPods::under(view.cluster, &workload.meta.namespace, &workload.as_owner(), view.now);
    let pods = replicas.pods.iter().filter(|pod| pod.is_active() && surge.pods.contains(&pod.meta.uid));
    let moves: Vec<Move> = pods.map(|pod| new_move(pod.meta.name.clone(), flight.state(view, pod))).collect();
    if !moves.is_empty() {
        return moves;
    }
    let is_abandoned = flight::SILENCE.after(surge.deadline) <= view.now;
    let state = if is_abandoned { FlightState::Abandoned } else { FlightState::CleaningUp };
    vec![new_move(Name::default(), state)]
}

/// One finding for each node, since one command ends them all.
pub(super) fn left_unfinished(moves: &[Move]) -> Vec<Finding> {
    let by_node =
        moves.iter().filter(|it| it.state == FlightState::Abandoned).into_group_map_by(|it| &it.node);
    let finding = |(node, moves): (&Name, Vec<&Move>)| {
        let workloads = moves.iter().map(|it| &it.workload).unique().join(", ");
        let message = format!("no Decant process is working on the moves of {workloads}");
        let remedy = advice::end_moves(node).note("or drain it again");
        Finding::new(Code::LeftUnfinished, Severity::Blocking, ObjectRef::node(node), message, remedy)
    };
    by_node.into_iter().sorted_by_key(|(node, _)| *node).map(finding).collect()
}
