//! What befalls nodes: they fail, are deleted, register again, are uncordoned, and get pods that they should not.

use decant_fixtures::*;
use decant_model::Name;
use decant_model::keys;
use decant_model::objects::{Kind, Meta, Node, Object, Taint};
use decant_model::time::Timestamp;

use super::Round;
use crate::faults::Fault;
use crate::scenario::Incident;

impl Round {
    /// Returns whom it has struck.
    pub(super) fn strike_some_node(&mut self, fault: Fault) -> Option<String> {
        let mut nodes: Vec<&Node> = self.cluster.state().all::<Node>().filter(|node| node.ready).collect();
        match fault {
            Fault::Uncordon | Fault::LatePod => nodes.retain(|node| node.cordoned),
            _ => nodes.retain(|node| !self.machines.in_maintenance.contains_key(&node.meta.name)),
        }
        // Uncordoning a node whose maintenance has failed is a person's word that it is sound.
        let mishaps = self.scenario.upgrades.iter().filter_map(|upgrade| upgrade.mishap);
        nodes.retain(|node| {
            fault != Fault::Uncordon || mishaps.clone().all(|(name, _)| name != node.meta.name)
        });
        self.rng.shuffle(&mut nodes);
        let count = if fault == Fault::MassFailure { self.scenario.nodes.len() / 2 } else { 1 };
        let names: Vec<Name> = nodes.iter().take(count).map(|node| node.meta.name.clone()).collect();
        for name in &names {
            self.strike_node(fault, name);
        }
        (!names.is_empty()).then(|| names.join(" "))
    }

    pub(super) fn strike_node(&mut self, fault: Fault, name: &Name) {
        let now = self.cluster.now();
        self.machines.meddled_at.insert(name.clone(), now);
        self.comebacks.note_upset(Timestamp::MAX);
        let pause = self.rng.u64(10_000..300_000);
        match fault {
            Fault::Uncordon => self.cluster.edit_node(name, |node| node.cordoned = false),
            Fault::LatePod => self.bind_late_pod(name),
            Fault::NodeDeletion => {
                self.disturb_apps_on(name);
                self.machines.failed.remove(name);
                self.machines.evicted.remove(name);
                self.cluster.retire(name);
                if self.rng.bool() {
                    self.schedule(pause / 10, Incident::NodeRegisters(name.clone()));
                }
            }
            _ => {
                self.machines.failed.insert(name.clone(), now);
                self.take_down(name);
                self.schedule(pause, Incident::NodeRecovers(name.clone()));
            }
        }
    }

    fn bind_late_pod(&mut self, node: &Name) {
        let app = format!("late{}", self.cluster.now().as_millisecond());
        let mut objects = cluster(&[]);
        objects.deployment(&app, &[node]);
        let kinds = Kind::ALL.iter().rev();
        for object in kinds.flat_map(|kind| objects.objects(*kind)).cloned().collect::<Vec<Object>>() {
            self.cluster.put(object);
        }
    }

    fn disturb_apps_on(&mut self, name: &Name) {
        let cluster = self.cluster.state();
        for app in self.scenario.apps.iter().filter(|app| cluster.pods_on(name).any(|pod| app.owns(pod))) {
            self.promises.note_disturbance(app, self.cluster.now());
        }
    }

    pub(super) fn take_down(&mut self, name: &Name) {
        self.disturb_apps_on(name);
        self.cluster.power_off(name, |_| true);
        self.cluster.edit_node(name, |node| {
            node.taints.retain(|taint| taint.key != not_ready().key);
            node.taints.push(not_ready());
        });
    }

    pub(super) fn bring_up(&mut self, name: &Name) {
        self.machines.failed.remove(name);
        self.cluster.edit_node(name, |node| node.taints.retain(|taint| taint.key != not_ready().key));
        self.cluster.power_on(name);
    }

    /// It has the labels that its kubelet gives it, and none of its old marks.
    pub(super) fn register_again(&mut self, name: &Name) {
        if let Some(node) = self.scenario.cluster().node(name) {
            let created = self.cluster.now();
            let meta = Meta { uid: format!("{name}-{created}").into(), created, ..node.meta.clone() };
            self.cluster.put(Node { meta, ..node.clone() });
        }
    }
}

fn not_ready() -> Taint {
    Taint { key: keys::LAGGING_TAINTS[1].into(), ..Taint::cordon() }
}
