//! Which node of a roll may start next. `decant roll` and NodeDrains both ask here.

use decant_model::Name;
use decant_model::objects::{Held, Node, Stored};
use decant_model::state::ClusterState;

use crate::finding::{Code, Finding, Severity};
use crate::view::ClusterView;

pub struct Pacing<'p> {
    /// How many nodes may be out at once.
    pub slots: usize,
    /// Only nodes with the same value of this label are out together.
    pub by: Option<&'p str>,
    /// The nodes come back, and the cluster depends on that.
    pub is_roll: bool,
}

/// A node's place in the queue.
pub struct Place<'p> {
    pub name: &'p Name,
    pub turn: Turn,
    /// What it held, while it is out.
    pub held: &'p [Held],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Turn {
    Queued,
    Out,
    Finished,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    /// The place with this index.
    Start(usize),
    /// None is queued, or a node that is out has to come back first.
    Nobody,
    /// None, until some node is Ready.
    Held(Finding),
}

/// Puts the nodes in the order of the label's values, and otherwise leaves them in theirs.
pub fn sort(cluster: &ClusterState, names: &mut [Name], by: Option<&str>) {
    names.sort_by_key(|name| group_of(cluster, name, by));
}

/// Whether the nodes exist and none has the label. A misspelled one would put every zone in one group.
pub fn is_unknown_label<'n>(
    cluster: &ClusterState,
    names: impl IntoIterator<Item = &'n Name>,
    label: &str,
) -> bool {
    let nodes: Vec<&Node> = names.into_iter().filter_map(|name| cluster.node(name)).collect();
    !nodes.is_empty() && !nodes.iter().any(|node| node.meta.labels.has(label))
}

fn group_of<'a>(cluster: &'a ClusterState, name: &Name, by: Option<&str>) -> Option<&'a Name> {
    cluster.node(name)?.meta.labels.get(by?)
}

pub fn next(view: &ClusterView<'_>, places: &[Place<'_>], pacing: &Pacing<'_>) -> Next {
    let cluster = view.cluster;
    let in_turn = |turn| places.iter().enumerate().filter(move |(_, place)| place.turn == turn);
    let out: Vec<&Place<'_>> = in_turn(Turn::Out).map(|(_, place)| place).collect();
    let Some((_, first_queued)) = in_turn(Turn::Queued).next() else { return Next::Nobody };
    if out.len() >= pacing.slots {
        return Next::Nobody;
    }
    if pacing.is_roll {
        let mut finished = in_turn(Turn::Finished).filter_map(|(_, place)| cluster.node(place.name));
        if let Some(node) = finished.find(|node| !node.ready) {
            return Next::Held(not_ready(node, "it has had its turn, and the next node could fare the same"));
        }
    }

    let group = group_of(cluster, out.first().unwrap_or(&first_queued).name, pacing.by);
    let mut next = Next::Nobody;
    for (index, place) in
        in_turn(Turn::Queued).filter(|(_, it)| group_of(cluster, it.name, pacing.by) == group)
    {
        let Some(node) = cluster.node(place.name).filter(|_| pacing.is_roll) else {
            return Next::Start(index);
        };
        if out.iter().any(|other| must_wait_for(view, node, other)) {
            continue;
        }
        match failing_peer(cluster, node) {
            Some(finding) => next = Next::Held(finding),
            None => return Next::Start(index),
        }
    }
    next
}

/// Two control-plane nodes must not be out together, nor two that would each keep a pod of one workload down.
fn must_wait_for(view: &ClusterView<'_>, node: &Node, out: &Place<'_>) -> bool {
    let cluster = view.cluster;
    if node.is_control_plane() && cluster.node(out.name).is_some_and(Node::is_control_plane) {
        return true;
    }
    out.held.iter().filter(|held| held.parked).any(|held| {
        let mut pods = cluster.pods_on(&node.meta.name).filter(|pod| pod.is_active());
        pods.any(|pod| {
            cluster.top_owner(pod).is_some_and(|owner| owner.reference(&pod.meta.namespace) == held.workload)
        })
    })
}

fn failing_peer(cluster: &ClusterState, node: &Node) -> Option<Finding> {
    if !node.is_control_plane() {
        return None;
    }
    let mut peers =
        cluster.all::<Node>().filter(|peer| peer.is_control_plane() && peer.meta.name != node.meta.name);
    let why = format!("control-plane node {} goes only while all the others are", node.meta.name);
    peers.find(|peer| !peer.ready).map(|peer| not_ready(peer, &why))
}

fn not_ready(node: &Node, why_it_matters: &str) -> Finding {
    let message = format!("it is not Ready: {why_it_matters}");
    Finding::about(Code::NodeNotBack, Severity::Waiting, node.reference(), message)
}

#[cfg(test)]
mod tests {
    use decant_fixtures::{Fixture, NOW, cluster, node};
    use decant_model::keys;

    use super::Turn::{Finished, Out, Queued};
    use super::*;

    const NAMES: [&str; 4] = ["a1", "a2", "b1", "b2"];

    /// The node that starts, or the one that is waited for.
    fn chosen(cluster: &ClusterState, turns: [Turn; 4], by: Option<&str>, held: &[Held]) -> String {
        let names = NAMES.map(Name::from);
        let places: Vec<_> = names.iter().zip(turns).map(|(name, turn)| Place { name, turn, held }).collect();
        match next(&ClusterView::new(cluster, NOW), &places, &Pacing { slots: 3, by, is_roll: true }) {
            Next::Start(index) => NAMES[index].to_owned(),
            Next::Nobody => "nobody".to_owned(),
            Next::Held(finding) => format!("held by {}", finding.object.name),
        }
    }

    #[test]
    fn nodes_start_in_order_within_the_slots_and_one_group_at_a_time() {
        for (turns, by, expected) in [
            ([Out, Out, Queued, Queued], None, "b1"),
            ([Out, Out, Out, Queued], None, "nobody"),
            ([Out, Queued, Queued, Queued], Some("zone"), "a2"),
            ([Finished, Out, Queued, Queued], Some("zone"), "nobody"),
            ([Finished, Finished, Queued, Queued], Some("zone"), "b1"),
            ([Queued, Queued, Out, Queued], Some("zone"), "b2"),
        ] {
            assert_eq!(chosen(&cluster(&NAMES), turns, by, &[]), expected, "{turns:?} by {by:?}");
        }
    }

    #[test]
    fn control_plane_nodes_go_one_at_a_time_and_only_beside_ready_ones() {
        let mut cluster = cluster(&NAMES);
        let control_plane = |name, ready| {
            let mut node = Node { ready, ..node(name) };
            node.meta.labels = node.meta.labels.with(keys::CONTROL_PLANE[0], Some("".into()));
            node
        };
        cluster.put(control_plane("a1", true));
        cluster.put(control_plane("a2", true));
        assert_eq!(chosen(&cluster, [Out, Queued, Queued, Queued], None, &[]), "b1");
        assert_eq!(chosen(&cluster, [Finished, Queued, Finished, Finished], None, &[]), "a2");
        cluster.put(control_plane("outside", false));
        assert_eq!(chosen(&cluster, [Finished, Queued, Finished, Finished], None, &[]), "held by outside");
    }

    #[test]
    fn a_finished_node_that_fails_later_holds_the_rest() {
        let mut cluster = cluster(&NAMES);
        cluster.put(Node { ready: false, ..node("a1") });
        assert_eq!(chosen(&cluster, [Finished, Queued, Queued, Queued], None, &[]), "held by a1");
    }

    #[test]
    fn a_workload_that_waits_for_one_node_is_not_taken_from_another() {
        let mut cluster = cluster(&NAMES);
        cluster.stateful_set("db", &["a1", "a2"]);
        let workload = cluster.workload_of(cluster.pod("db-0")).unwrap().reference();
        for (parked, expected) in [(false, "a2"), (true, "b1")] {
            let held = [Held { workload: workload.clone(), wanted: 2, parked }];
            assert_eq!(chosen(&cluster, [Out, Queued, Queued, Queued], None, &held), expected);
        }
    }
}
