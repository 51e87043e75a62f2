//! Which nodes are down: not Ready, or declared by any Decant process.

use decant_model::Name;
use decant_model::marks::{Declaration, Declarer};
use decant_model::objects::{DrainState, Held, Node, Stored};
use decant_model::text::shell_word;
use decant_model::time::Timestamp;

use crate::finding::{Code, Finding, Severity};
use crate::maintenance::held;
use crate::remedy::Remedy;
use crate::view::ClusterView;

/// It is worked out once, however many nodes are asked about.
#[derive(Clone)]
pub struct DownNodes<'a> {
    pub(super) nodes: Vec<DownNode<'a>>,
    /// How many nodes the cluster has, without those that are [ignored](is_ignored).
    pub(super) cluster_size: usize,
}

#[derive(Clone)]
pub(super) struct DownNode<'a> {
    pub node: &'a Node,
    pub declaration: Option<Declaration>,
}

impl<'a> DownNodes<'a> {
    pub fn in_view(view: &ClusterView<'a>) -> Self {
        let mut down = Self { nodes: Vec::new(), cluster_size: 0 };
        for node in view.cluster.all::<Node>() {
            down.cluster_size += usize::from(!is_ignored(view, node));
            // A parked pod stays down when the process that parked it dies, so its node counts past the expiry.
            let counts = |it: &Declaration| {
                (it.is_live(view.now) && !it.has_no_slot) || !held::still_parked(view, node, it).is_empty()
            };
            let declaration = Declaration::on(node).filter(counts);
            if declaration.is_some() || !node.ready {
                down.nodes.push(DownNode { node, declaration });
            }
        }
        down
    }

    /// Counts a declaration that the view has yet to show.
    pub fn add(&mut self, node: &'a Node, declaration: Declaration) {
        self.nodes.retain(|other| other.node.meta.name != node.meta.name);
        self.nodes.push(DownNode { node, declaration: Some(declaration) });
    }

    /// As they would be if every declaration gave way that was made after this one of this node.
    pub fn ahead_of(&self, since: Timestamp, name: &Name) -> Self {
        let mut ahead = self.clone();
        for DownNode { node, declaration } in &mut ahead.nodes {
            declaration
                .take_if(|it| !it.is_down() && !it.is_back && (it.since, &node.meta.name) > (since, name));
        }
        ahead.nodes.retain(|other| other.declaration.is_some() || !other.node.ready);
        ahead
    }

    pub fn has_control_plane_node(&self) -> bool {
        self.nodes.iter().any(|it| it.node.is_control_plane())
    }

    pub fn being_emptied(&self) -> impl Iterator<Item = &'a Node> {
        self.nodes.iter().filter(|it| it.is_being_emptied()).map(|it| it.node)
    }

    /// When one of the declarations runs out, which no change in the cluster will mark.
    pub fn next_expiry(&self, now: Timestamp) -> Option<Timestamp> {
        let declarations = self.nodes.iter().filter_map(|it| it.declaration.as_ref());
        declarations.flat_map(|it| [it.expires, it.command_until]).flatten().filter(|time| *time > now).min()
    }
}

impl DownNode<'_> {
    /// Whether its pods may still be about to leave.
    pub fn is_being_emptied(&self) -> bool {
        self.declaration.as_ref().is_some_and(|it| !it.is_down() && !it.is_back)
    }

    pub fn workloads(&self) -> &[Held] {
        self.declaration.as_ref().map_or(&[], |it| &it.workloads)
    }

    /// "node-1 is not Ready".
    pub fn describe(&self) -> String {
        let name = &self.node.meta.name;
        match &self.declaration {
            None => format!("{name} is not Ready"),
            Some(it) if it.is_down() => format!("{name} is down in {}", it.by),
            Some(it) => format!("{name} has its turn in {}", it.by),
        }
    }

    pub fn remedy(&self) -> Remedy {
        match &self.declaration {
            Some(it) if it.by == Declarer::Nobody => uncordon(self.node),
            Some(_) => Remedy::decant("status").note("it shows how that node's turn stands"),
            None => Remedy::describe(&self.node.reference()),
        }
    }
}

/// Whether the cluster does not rely on the node: it is joining, is being removed, or is marked to be skipped.
pub(super) fn is_ignored(view: &ClusterView<'_>, node: &Node) -> bool {
    let is_retired = node.drain_state == Some(DrainState::Drained) && Declaration::on(node).is_none();
    node.is_joining
        || node.is_skipped()
        || node.meta.deleted.is_some()
        || node.leaving_taint(view.leaving_taints()).is_some()
        || is_retired
}

/// For a node that is down, with its owner and the command that clears it.
pub fn left_down(node: &Node, by: &Declarer, severity: Severity) -> Finding {
    let message = format!("it is down in {by}, so it stays cordoned, and counts as down in every roll");
    Finding::new(Code::NodeDown, severity, node.reference(), message, uncordon(node))
}

fn uncordon(node: &Node) -> Remedy {
    Remedy::decant(format!("uncordon {}", shell_word(&node.meta.name)))
        .note("only once its maintenance is over, and the machine is sound")
}
