//! Nodes that have stopped answering, and what is stuck on them.

use decant_model::keys;
use decant_model::marks::Declaration;
use decant_model::objects::{Node, NodeCondition, Pod, Stored};
use decant_model::text::{count, join};
use decant_model::time::{Period, Timestamp, to_the_second};

use crate::finding::{Code, Finding, Severity};
use crate::remedy::Remedy;
use crate::view::ClusterView;

const MOST_NAMED: usize = 3;
/// Kubernetes waits this long for a node before it evicts the node's pods.
const PATIENCE: Period = Period::seconds(300);

/// Whether the node has been unreachable for too long to be restarting. With the taint `out-of-service`, Kubernetes
/// is about to remove its pods, so they are worth waiting for.
pub fn is_dead(node: &Node, now: Timestamp) -> bool {
    let is_long_gone =
        |ready: &NodeCondition| ready.status == "Unknown" && PATIENCE.after(ready.since) <= now;
    node.condition("Ready").is_some_and(is_long_gone) && !node.has_taint(keys::OUT_OF_SERVICE)
}

/// `None` if the node is Ready, or is expected not to be.
pub fn finding(view: &ClusterView<'_>, node: &Node) -> Option<Finding> {
    let is_in_maintenance = Declaration::on(node).is_some_and(|it| it.is_down());
    if node.ready || node.is_joining || node.is_skipped() || is_in_maintenance {
        return None;
    }
    let ready = node.condition("Ready");
    let is_unreachable = ready.is_some_and(|it| it.status == "Unknown");
    let mut message = format!("it has been {}", if is_unreachable { "unreachable" } else { "not Ready" });
    message.extend(ready.map(|it| format!(" since {}", to_the_second(it.since))));

    // A StatefulSet makes no second pod of a name, and a disk is attached to one node at a time.
    let is_a_member =
        |pod: &&Pod| pod.meta.controller.as_ref().is_some_and(|it| it.is("apps", "StatefulSet"));
    let members: Vec<_> =
        view.cluster.pods_on(&node.meta.name).filter(is_a_member).map(Stored::reference).collect();
    let volumes = view.cluster.attachments_on(&node.meta.name).len();
    if !members.is_empty() {
        let more = if members.len() > MOST_NAMED { " and more" } else { "" };
        message += &format!("; {}{more} cannot start elsewhere", join(members.iter().take(MOST_NAMED), ", "));
    }
    if volumes > 0 {
        message += &format!("; it still has {} attached", count(volumes, "volume"));
    }
    let (severity, remedy) = if members.is_empty() && volumes == 0 {
        (Severity::Warning, Remedy::describe(&node.reference()))
    } else if node.has_taint(keys::OUT_OF_SERVICE) {
        (Severity::Waiting, Remedy::advice("none needed: Kubernetes is releasing them, as the taint asks"))
    } else if is_unreachable {
        (Severity::Blocking, declare_out_of_service(node))
    } else {
        (Severity::Blocking, Remedy::describe(&node.reference()).note("its kubelet still runs, and says why"))
    };
    Some(Finding::new(Code::NodeUnreachable, severity, node.reference(), message, remedy))
}

/// Decant never sets this taint itself, since it cannot know that the machine is off.
pub fn declare_out_of_service(node: &Node) -> Remedy {
    let taint = format!("{}=nodeshutdown:NoExecute", keys::OUT_OF_SERVICE);
    Remedy::taint(&node.reference(), &taint)
        .note("only once the machine is off, or two copies of its pods may run and corrupt their data")
}
