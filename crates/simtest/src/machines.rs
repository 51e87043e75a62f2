//! What has happened to the machines behind the nodes, whatever any Decant process believes.

use std::collections::{BTreeMap, BTreeSet};

use decant_engine::command::Command;
use decant_model::Name;
use decant_model::marks::Declaration;
use decant_model::objects::{Node, Object, Pod, Stored};
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_sim::cluster::Change;

#[derive(Default)]
pub(crate) struct Machines {
    /// Those whose maintenance has begun, and has not ended well.
    pub in_maintenance: BTreeMap<Name, Maintenance>,
    /// The upgrade and the node of each maintenance that has ended well.
    pub maintained: BTreeSet<(usize, Name)>,
    /// Since when each has been not Ready for reasons of its own.
    pub failed: BTreeMap<Name, Timestamp>,
    /// The commands that are running, each with the process that started it.
    pub commands: BTreeSet<(Name, Command)>,
    /// Those that their process has stopped asking for as they ran, which ends them.
    pub dropped: BTreeSet<(Name, Command)>,
    /// The apps that have had a pod evicted from each node since it was cordoned.
    pub evicted: BTreeMap<Name, BTreeMap<Name, Loss>>,
    /// When each was last uncordoned or deleted by someone else, or had a pod put on it.
    pub meddled_at: BTreeMap<Name, Timestamp>,
    /// When `--check` last passed for each.
    pub checked_at: BTreeMap<Name, Timestamp>,
    /// When a pod last left each.
    pub emptied_at: BTreeMap<Name, Timestamp>,
    /// Every change of every node that a person would notice, in order.
    pub trace: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Loss {
    had_been_ready: bool,
}

pub(crate) struct Maintenance {
    pub upgrade: usize,
    /// The time of the fresh read that cleared it.
    pub listed_at: Timestamp,
}

/// The last fresh read that a process has made to clear a node.
pub(crate) struct Reading {
    pub at: Timestamp,
    pub cluster: ClusterState,
}

impl Machines {
    pub fn note_change(&mut self, change: &Change, now: Timestamp) {
        match (&change.old, &change.new) {
            (Some(Object::Node(old)), Some(Object::Node(new))) => self.note_node(old, new),
            (Some(Object::Pod(old)), new) => self.note_pod(old, new.as_ref().and_then(Pod::within), now),
            _ => {}
        }
    }

    fn note_pod(&mut self, old: &Pod, new: Option<&Pod>, now: Timestamp) {
        let Some(node) = &old.node else { return };
        if new.is_none() {
            self.emptied_at.insert(node.clone(), now);
        }
    }

    pub fn note_eviction(&mut self, cluster: &ClusterState, pod: &Pod) {
        if let Some(app) =
            pod.meta.labels.get("app").filter(|_| cluster.node_of(pod).is_some_and(|it| it.cordoned))
        {
            let loss = self.evicted.entry(pod.node_name()).or_default().entry(app.clone()).or_default();
            loss.had_been_ready |= pod.ready_since.is_some();
        }
    }

    fn note_node(&mut self, old: &Node, new: &Node) {
        let name = &new.meta.name;
        if !new.cordoned && !self.in_maintenance.contains_key(name) {
            self.evicted.remove(name);
        }
        let standing = |node: &Node| match Declaration::on(node) {
            None => "undeclared",
            Some(it) if it.is_down() => "declared down",
            Some(it) if it.is_back => "declared back",
            Some(it) if it.has_no_slot => "declared without a slot",
            Some(_) => "declared",
        };
        let cordon = |node: &Node| if node.cordoned { "cordoned" } else { "uncordoned" };
        let readiness = |node: &Node| if node.ready { "Ready" } else { "not Ready" };
        for describe in [cordon, standing, readiness] as [fn(&Node) -> &'static str; 3] {
            if describe(old) != describe(new) {
                self.trace.push(format!("{name} {}", describe(new)));
            }
        }
    }

    pub fn has_lost_pods_of(&self, node: &Name, app: &str) -> bool {
        self.evicted.get(node).is_some_and(|apps| apps.contains_key(app))
    }

    pub fn has_lost_ready_pods_of(&self, node: &Name, app: &str) -> bool {
        self.evicted.get(node).and_then(|apps| apps.get(app)).is_some_and(|loss| loss.had_been_ready)
    }
}

/// The Decant agent on one machine.
pub(crate) struct Agent {
    /// The number of its policy's upgrade.
    pub upgrade: usize,
    pub has_sentinel: bool,
    /// A step of it is on the script.
    pub is_awake: bool,
    /// It has been told to reboot in this boot.
    pub is_rebooting: bool,
    pub reboots: usize,
    /// The time of the fresh read behind the last order.
    pub listed_at: Timestamp,
}
