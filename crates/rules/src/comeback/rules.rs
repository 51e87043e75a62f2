//! The list of obstacles. Each rule has one idea, and abstains where it cannot tell.

use decant_model::objects::Pod;
use decant_model::policy::Policy;

use super::obstacle::{Obstacle, Outlook};
use super::{admission, claims, order};
use crate::comeback::parking;
use crate::finding::{Code, Finding};
use crate::fit::{Old, Placement, Room};
use crate::room::arrivals::{self, InFlight};
use crate::room::{lack, quota};
use crate::view::ClusterView;
use crate::workload::next_pod;

type Rule = for<'a> fn(&ClusterView<'a>, &'a Pod, &InFlight<'a>) -> Option<Obstacle>;

/// What is cheap to read, and surest, comes first. Room comes after all of these.
const RULES: [Rule; 6] = [
    |view, pod, _| claims::obstacle(view, pod),
    |view, pod, _| parking::by_volume(view, pod).map(Obstacle::lasting),
    |view, pod, _| parking::by_template(view, pod).map(Obstacle::lasting),
    admission::obstacle,
    order::obstacle,
    |view, pod, _| quota::exceeded(view, pod, Old::Gone, &[]).map(Obstacle::lasting),
];

/// The first obstacle. `None` means that nothing which could be read stands in the way.
pub fn obstacle<'a>(view: &ClusterView<'a>, pod: &'a Pod, in_flight: &InFlight<'a>) -> Option<Obstacle> {
    obstacle_besides_room(view, pod, in_flight).or_else(|| lack_of_room(view, pod, in_flight))
}

/// The same without room, which takes every pod of the cluster to tell.
pub fn obstacle_besides_room<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    in_flight: &InFlight<'a>,
) -> Option<Obstacle> {
    RULES.iter().find_map(|rule| rule(view, pod, in_flight))
}

/// Whether the pod is tied to a node that is to be uncordoned again, and so can wait for that.
pub fn parked_by<'a>(view: &ClusterView<'a>, pod: &'a Pod, policy: &Policy) -> Option<Finding> {
    // A cordon that is someone else's stays.
    let node = view.cluster.node_of(pod).filter(|node| node.has_our_cordon() || !node.cordoned)?;
    let pin = || parking::by_volume(view, pod).or_else(|| parking::by_template(view, pod));
    let fits_again = || {
        let next = Pod { node: None, ..next_pod::of(view.cluster, pod).into_owned() };
        Placement::new(view, []).fits_once_uncordoned(&next, node, vec![pod])
    };
    policy.node_returns.then(pin).flatten().filter(|_| fits_again())
}

/// What would keep a parked pod from starting once its node is back.
pub fn obstacle_besides_parking<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    in_flight: &InFlight<'a>,
) -> Option<Obstacle> {
    let mut obstacles = RULES.iter().filter_map(|rule| rule(view, pod, in_flight));
    obstacles.find(|obstacle| !matches!(obstacle.finding.code, Code::VolumePinned | Code::PodPinned))
}

fn lack_of_room<'a>(view: &ClusterView<'a>, pod: &'a Pod, in_flight: &InFlight<'a>) -> Option<Obstacle> {
    let others = arrivals::all(view, in_flight);
    if let Room::None(objections) = arrivals::placed_before(view, pod, &others).find(pod, Old::Gone) {
        let outlook = if follows_a_leaving_pod(view, pod) { Outlook::Clearing } else { Outlook::MayClear };
        return Some(Obstacle { finding: lack::no_room(view, pod, &objections), outlook });
    }
    if others.is_empty() {
        return None;
    }
    let Room::None(_) = arrivals::placed_against(view, pod, &others).find(pod, Old::Gone) else {
        return None;
    };
    let finding =
        lack::no_room(view, pod, "pods that are still on their way could take the room that there is");
    Some(Obstacle { finding, outlook: Outlook::Clearing })
}

/// Whether it must run beside another workload's pod, which is about to be moved too.
fn follows_a_leaving_pod<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    let terms = pod.neighbours.iter().flat_map(|rules| &rules.affinity).filter(|term| term.is_local());
    let selectors = terms.filter_map(|term| term.label_selector.as_ref());
    let mut followed =
        selectors.flat_map(|selector| view.cluster.pods_matching(&pod.meta.namespace, selector));
    followed.any(|other| {
        !other.belongs_to_node()
            && view.is_on_leaving_node(other)
            && view.workload_pods(other).id != view.workload_pods(pod).id
    })
}
