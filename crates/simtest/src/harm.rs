//! Promises 12 and 13: no harm without consent, and the spread is kept. None of it uses Decant's own rules.

use std::collections::{BTreeMap, BTreeSet};

use decant_engine::action::{Action, ActionKind};
use decant_model::Name;
use decant_model::marks::Handover;
use decant_model::objects::{Node, Pod, Stored};
use decant_model::policy::Downtime;
use decant_model::quantity::tally;
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;

use crate::apps::{App, Shape};
use crate::jobs::is_of_the_job;
use crate::placement::rack_of;
use crate::primary::is_primary;
use crate::promises::{Kept, require};
use crate::scenario::Scenario;

#[derive(Default)]
pub(crate) struct Harm {
    /// When a role last passed to another pod.
    pub switched_at: Option<Timestamp>,
    /// The UIDs of the Job's pods that have been evicted as they ran.
    ended: BTreeSet<Name>,
    /// By app: how many pods have been evicted to empty a node, and how many to restore its spread.
    moves: BTreeMap<String, (i32, i32)>,
}

impl Harm {
    /// Before a withdrawal or an eviction. `is_disturbed` says whether an app has lost a pod since the fresh read.
    pub fn check_eviction(
        &self,
        scenario: &Scenario,
        cluster: &ClusterState,
        action: &Action,
        listed_at: Timestamp,
        is_disturbed: impl Fn(&App) -> bool,
    ) -> Kept {
        let pod = cluster.object(&action.key).and_then(Pod::within).filter(|pod| pod.meta.uid == action.uid);
        let Some(pod) = pod.filter(|pod| pod.is_ready() && pod.ready_since < Some(listed_at)) else {
            return Ok(());
        };
        let app = scenario.apps.iter().find(|app| app.owns(pod));
        let Some(app) = app.filter(|_| scenario.options.policy.downtime == Downtime::Never) else {
            return Ok(());
        };
        let name = &pod.meta.name;
        require(!is_primary(pod) || self.switched_at >= Some(listed_at), || {
            format!("{name} was taken from its Service as the primary, with no consent")
        })?;
        let majority = app.replicas() / 2 + 1;
        let ready = tally(app.pods(cluster).into_iter().filter(|pod| pod.is_ready()));
        let is_a_quorum = app.is_stateful() && app.replicas() >= 3 && app.budget.is_none();
        require(!is_a_quorum || ready != majority || is_disturbed(app), || {
            format!("{} lost its majority with {name}, and no consent", app.name)
        })
    }

    /// Takes a write that has been made. `pod` is as it was before that.
    pub fn note_write(&mut self, scenario: &Scenario, action: &Action, pod: Option<&Pod>) -> Kept {
        let Some(pod) = pod.filter(|pod| action.kind == ActionKind::Evicted && pod.is_active()) else {
            return Ok(());
        };
        if let Some(job) = scenario.job.as_ref().filter(|_| is_of_the_job(pod)) {
            self.ended.insert(pod.meta.uid.clone());
            return require(tally(&self.ended) <= job.backoff_limit, || {
                format!("the Job has failed for good, with the eviction of {}", pod.meta.name)
            });
        }
        if let Some(app) = scenario.apps.iter().find(|app| app.owns(pod)) {
            let (to_empty, to_restore) = self.moves.entry(app.name.clone()).or_default();
            let is_for_spread = Handover::on(pod).is_some_and(|mark| mark.cause.is_for_spread());
            *if is_for_spread { to_restore } else { to_empty } += 1;
        }
        Ok(())
    }

    /// Once a lone drain or upgrade is done, and nothing has kept it from its moves.
    pub fn check_spread(&self, app: &App, cluster: &ClusterState) -> Kept {
        if !app.placement.is_spread() || app.shape != Shape::RollingDeployment {
            return Ok(());
        }
        let (to_empty, to_restore) = self.moves.get(&app.name).copied().unwrap_or_default();
        require(to_restore <= to_empty, || {
            format!("{} had {to_restore} moves for its spread, after {to_empty} others", app.name)
        })?;
        let pods = app.pods(cluster);
        let pods_in = |rack: &str| {
            tally(
                pods.iter()
                    .filter(|pod| pod.is_active() && pod.node.as_ref().is_some_and(|it| rack_of(it) == rack)),
            )
        };
        let racks = || cluster.all::<Node>().map(|node| (node, pods_in(rack_of(&node.meta.name))));
        let most = racks().map(|(_, pods)| pods).max().unwrap_or(0);
        match racks().find(|(node, pods)| !node.cordoned && most - pods > 1) {
            Some((node, _)) => {
                Err(format!("{} has lost its spread, though node {} has room", app.name, node.meta.name))
            }
            None => Ok(()),
        }
    }
}
