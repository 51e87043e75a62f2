//! Promise 11, that a node goes down only when that is safe at that moment. None of it uses Decant's own rules.
//!
//! It is checked as each maintenance begins. What has befallen the cluster since the fresh read, nobody could know.
//! What another Decant process has done is never an excuse.

use std::collections::BTreeSet;

use decant_engine::command::Purpose;
use decant_model::Name;
use decant_model::keys;
use decant_model::marks::Declaration;
use decant_model::objects::Pod;
use decant_model::policy::Downtime;
use decant_model::quantity::tally;
use decant_model::state::ClusterState;
use decant_model::text::join;
use decant_model::time::Timestamp;

use crate::apps::App;
use crate::machines::Machines;
use crate::placement::{Placement, rack_of};
use crate::promises::{Kept, require};
use crate::scenario::Scenario;
use crate::upgrade::{Runner, Upgrade};

/// A maintenance that is about to begin.
pub(crate) struct GoingDown<'g> {
    pub scenario: &'g Scenario,
    pub machines: &'g Machines,
    pub cluster: &'g ClusterState,
    /// The cluster as it was at the fresh read.
    pub listed: &'g ClusterState,
    pub listed_at: Timestamp,
    pub number: usize,
    pub node: &'g Name,
}

impl GoingDown<'_> {
    pub fn check(&self) -> Kept {
        self.is_ours()?;
        self.is_empty()?;
        self.has_no_successor_to_come()?;
        // Its last maintenance has left it not Ready, so another takes nothing from the cluster.
        if (self.was_down() || self.is_resumed())
            && self.listed.node(self.node).is_some_and(|node| !node.ready)
        {
            return Ok(());
        }
        self.has_a_ready_cluster()?;
        self.has_its_peers()?;
        self.is_within_the_limit()?;
        self.causes_no_outage()?;
        if self.was_down() {
            return Ok(());
        }
        self.keeps_no_room_that_is_needed()?;
        self.has_been_checked()
    }

    fn upgrade(&self) -> &Upgrade {
        &self.scenario.upgrades[self.number]
    }

    fn was_down(&self) -> bool {
        self.machines.in_maintenance.contains_key(self.node)
    }

    /// An earlier run has left it declared down, and this one cannot know how far that got.
    fn is_resumed(&self) -> bool {
        self.listed.node(self.node).and_then(Declaration::on).is_some_and(|it| it.is_down())
    }

    /// Whether this was so at the fresh read, and still is.
    fn has_lasted(&self, test: impl Fn(&ClusterState) -> bool) -> bool {
        test(self.listed) && test(self.cluster)
    }

    fn apps(&self, placement: Placement) -> impl Iterator<Item = &App> {
        self.scenario.apps.iter().filter(move |app| app.placement == placement)
    }

    fn is_ours(&self) -> Kept {
        let node = self.node;
        let mut commands = self.machines.commands.iter().map(|(_, command)| command);
        require(!commands.any(|it| it.node == *node && matches!(it.purpose, Purpose::Exec(_))), || {
            format!("node {node} went down while a command was still running on it")
        })?;
        // One roll may take a node over from another.
        let is_a_roll = |number: usize| self.scenario.upgrades[number].runner == Runner::Roll;
        let other =
            self.machines.in_maintenance.get(node).map(|it| it.upgrade).filter(|it| *it != self.number);
        require(other.is_none_or(|other| is_a_roll(other) && is_a_roll(self.number)), || {
            format!("node {node} went down in the middle of another maintenance")
        })
    }

    fn is_empty(&self) -> Kept {
        let node = self.node;
        let is_closed = self.listed.node(node).is_some_and(|it| it.cordoned);
        require(is_closed, || format!("node {node} went down, and was not cordoned"))?;
        let is_to_leave = |pod: &&Pod| !pod.meta.annotations.has(keys::DRAIN);
        let pods = join(self.listed.pods_on(node).filter(is_to_leave).map(|pod| &pod.meta.name), ", ");
        require(pods.is_empty(), || format!("node {node} went down with {pods} on it"))
    }

    fn has_no_successor_to_come(&self) -> Kept {
        let has_left = |app: &&App| self.machines.has_lost_pods_of(self.node, &app.name);
        for app in self.apps(Placement::ToleratesEveryTaint).filter(has_left) {
            let is_placed = |pod: &&Pod| pod.node.is_some();
            let placed = tally(app.pods(self.listed).into_iter().filter(is_placed));
            require(placed >= app.replicas(), || {
                format!("node {} went down while a pod of {} could still land on it", self.node, app.name)
            })?;
        }
        Ok(())
    }

    /// The other nodes that had failed by the fresh read, and have not recovered.
    fn failed(&self) -> impl Iterator<Item = &Name> {
        let failed = self
            .machines
            .failed
            .iter()
            .filter(|(name, since)| *name != self.node && **since < self.listed_at);
        failed.map(|(name, _)| name)
    }

    /// Of two that were cleared at about the same time, the later has to count the earlier.
    fn down(&self) -> BTreeSet<&Name> {
        let others = self.machines.in_maintenance.iter().filter(|(name, _)| *name != self.node);
        let earlier = others.filter(|(_, it)| it.listed_at <= self.listed_at).map(|(name, _)| name);
        earlier.chain(self.failed()).collect()
    }

    fn has_a_ready_cluster(&self) -> Kept {
        // A node that fails in its own maintenance, or before its run has seen it back, is that run's to count.
        let is_awaited = |name: &Name| {
            let is_declared = self.listed.node(name).and_then(Declaration::on).is_some_and(|it| it.is_down());
            self.machines.in_maintenance.contains_key(name)
                || (is_declared && self.upgrade().nodes.contains(&name.as_str()))
        };
        let failed = self.failed().filter(|name| !is_awaited(name)).count();
        require(failed * 3 <= self.scenario.nodes.len(), || {
            format!("node {} went down while more than a third of the cluster was not Ready", self.node)
        })
    }

    fn is_control_plane(&self, node: &str) -> bool {
        self.scenario.control_plane.contains(&node)
    }

    fn has_its_peers(&self) -> Kept {
        let peers = join(self.down().into_iter().filter(|other| self.is_control_plane(other)), ", ");
        require(!self.is_control_plane(self.node) || peers.is_empty(), || {
            format!("control-plane node {} went down without its peer {peers}", self.node)
        })
    }

    fn holds(&self, node: &Name, app: &App) -> bool {
        let has_pod =
            |cluster: &ClusterState| cluster.pods_on(node).any(|pod| pod.is_active() && app.owns(pod));
        self.machines.has_lost_ready_pods_of(node, &app.name) || self.has_lasted(has_pod)
    }

    fn is_within_the_limit(&self) -> Kept {
        let node = self.node;
        let upgrade = self.upgrade();
        let shares = |other: &Name| {
            let is_in_its_turn = self.machines.in_maintenance.contains_key(other);
            let has_pod = |app: &App| {
                self.has_lasted(|it| it.pods_on(other).any(|pod| pod.is_active() && app.owns(pod)))
            };
            let mut apps = self.scenario.apps.iter().filter(|app| self.holds(node, app));
            apps.any(|app| if is_in_its_turn { self.holds(other, app) } else { has_pod(app) })
        };
        // A roll no longer counts a node that another has taken from it.
        let is_own = |other: &Name| {
            let is_in = |it: &Upgrade| it.nodes.contains(&other.as_str());
            is_in(upgrade) && self.scenario.upgrades.iter().filter(|it| is_in(it)).count() == 1
        };
        let mut counted = self.down();
        counted.retain(|other| is_own(other) || shares(other));
        require(counted.len() < upgrade.parallel, || {
            format!(
                "node {node} went down beside {}, with a limit of {}",
                join(&counted, ", "),
                upgrade.parallel
            )
        })?;
        let elsewhere = join(counted.iter().filter(|other| rack_of(other) != rack_of(node)), ", ");
        require(!upgrade.is_by_rack || elsewhere.is_empty(), || {
            format!("node {node} went down beside {elsewhere}, of another rack")
        })
    }

    fn causes_no_outage(&self) -> Kept {
        let is_consented = self.scenario.options.policy.downtime != Downtime::Never;
        for app in self.apps(Placement::Skipped).filter(|_| !is_consented) {
            let is_only_here = |cluster: &ClusterState| {
                let ready: Vec<&Pod> = app.pods(cluster).into_iter().filter(|pod| pod.is_ready()).collect();
                !ready.is_empty() && ready.iter().all(|pod| pod.node.as_ref() == Some(self.node))
            };
            require(!self.has_lasted(is_only_here), || {
                format!(
                    "node {} went down with the last ready pods of {}, and no consent",
                    self.node, app.name
                )
            })?;
        }
        Ok(())
    }

    fn keeps_no_room_that_is_needed(&self) -> Kept {
        let node = self.node;
        let is_in_rack = |app: &&App| rack_of(app.nodes[0]) == rack_of(node);
        let is_parked_here = |app: &&App| self.machines.has_lost_pods_of(node, &app.name);
        for app in self.apps(Placement::InRack).filter(is_in_rack).filter(|app| !is_parked_here(app)) {
            let has_been_evicted = self
                .machines
                .in_maintenance
                .keys()
                .any(|it| self.machines.has_lost_ready_pods_of(it, &app.name));
            let is_waiting =
                |cluster: &ClusterState| app.pods(cluster).iter().all(|pod| pod.is_unschedulable());
            require(!has_been_evicted || !self.has_lasted(is_waiting), || {
                format!("node {node} went down, and had the only room for {}", app.name)
            })?;
        }
        Ok(())
    }

    /// A node whose drain parks a pod is checked before that drain instead.
    fn has_been_checked(&self) -> Kept {
        let node = self.node;
        let is_free = |app: &App| {
            app.placement == Placement::Anywhere || !self.machines.has_lost_pods_of(node, &app.name)
        };
        let parks_no_pod = !self.scenario.is_tight
            && self.scenario.apps.iter().all(is_free)
            && self.machines.meddled_at.is_empty();
        let checked_at = self.machines.checked_at.get(node);
        let is_checked = checked_at.is_some() && checked_at >= self.machines.emptied_at.get(node);
        // A node that an earlier run left down may be the very reason why the check fails.
        let is_resumed = self.is_resumed();
        require(!self.upgrade().has_check || !parks_no_pod || is_resumed || is_checked, || {
            format!("node {node} went down with no check since its drain")
        })
    }
}

/// At any time: a workload waits for one node at most, unless a node has failed or been meddled with.
pub(crate) fn check_parking(scenario: &Scenario, machines: &Machines, cluster: &ClusterState) -> Kept {
    for app in scenario.apps.iter().filter(|app| app.placement == Placement::LocalDisks) {
        let parked = app.pods(cluster).into_iter().filter(|pod| pod.is_unschedulable());
        let awaited = parked.filter_map(|pod| pod.needs.node_selector.get(keys::HOSTNAME));
        let is_in_its_turn = |node: &&Name| {
            machines.has_lost_pods_of(node, &app.name) && !machines.meddled_at.contains_key(*node)
        };
        let awaited: BTreeSet<&Name> = awaited.filter(is_in_its_turn).collect();
        require(awaited.len() <= 1, || {
            format!("{} has pods parked on {} at once", app.name, join(&awaited, " and "))
        })?;
    }
    Ok(())
}
