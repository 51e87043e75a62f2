//! The machines behind the nodes, which a maintenance stops, starts and removes.

use decant_model::Name;
use decant_model::objects::{Key, Node, Pod, Stored};

use super::reaction::Reaction;
use super::store::SimCluster;

impl SimCluster {
    pub fn edit_node(&mut self, name: &Name, edit: impl FnOnce(&mut Node)) {
        if let Some(mut node) = self.state.node(name).cloned() {
            edit(&mut node);
            self.put(node);
        }
    }

    /// The pods that `goes_down` picks stop being ready. The rest are taken to come and go with the node.
    pub fn power_off(&mut self, name: &Name, goes_down: impl Fn(&Pod) -> bool) {
        self.edit_node(name, |node| node.ready = false);
        let pods = self.state.pods_on(name).filter(|pod| pod.is_ready() && goes_down(pod));
        for pod in pods.cloned().collect::<Vec<_>>() {
            self.put(Pod { ready_since: None, is_withdrawn: false, ..pod });
        }
    }

    pub fn power_on(&mut self, name: &Name) {
        self.edit_node(name, |node| node.ready = true);
        let next_reaction = |pod: &Pod| {
            if pod.is_terminating() {
                Some(Reaction::Stop(pod.key()))
            } else {
                (!pod.is_ready() && pod.trouble.is_none()).then(|| Reaction::Start(pod.key()))
            }
        };
        for reaction in self.state.pods_on(name).filter_map(next_reaction).collect::<Vec<_>>() {
            self.add_reaction(reaction);
        }
    }

    /// Deletes the node, and with it the pods that are left there.
    pub fn retire(&mut self, name: &Name) {
        let node = self.state.node(name).map(Stored::key);
        let gone: Vec<Key> = node.into_iter().chain(self.state.pods_on(name).map(Stored::key)).collect();
        for key in &gone {
            self.remove(key);
        }
    }
}
