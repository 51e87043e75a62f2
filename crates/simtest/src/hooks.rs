//! No pod leaves before its hooks have succeeded. None of it uses Decant's own rules.

use std::collections::{BTreeMap, BTreeSet};

use decant_engine::action::Action;
use decant_engine::hook::{HookCall, HookKind};
use decant_model::objects::{Pod, Stored};
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use decant_sim::cluster::SimCluster;

use crate::promises::{Kept, require};
use crate::scenario::Scenario;

/// In bytes. An object's annotations share 256 KiB.
const LONGEST_RECORD: usize = 4_096;

#[derive(Default)]
pub(crate) struct Hooks {
    /// Those that each process has started, and still wants.
    pub running: BTreeSet<(Name, HookCall)>,
    /// When each last succeeded in the pod with this UID.
    succeeded: BTreeMap<(HookKind, Name), Timestamp>,
}

impl Hooks {
    pub fn note_success(&mut self, call: &HookCall, now: Timestamp) {
        self.succeeded.insert((call.kind, call.uid.clone()), now);
    }

    /// Before a withdrawal or an eviction. What has happened since its fresh read at `listed_at`, nobody could know.
    pub fn check_eviction(
        &self,
        scenario: &Scenario,
        cluster: &SimCluster,
        action: &Action,
        listed_at: Timestamp,
    ) -> Kept {
        let was_ready = |pod: &&Pod| pod.is_ready() && pod.ready_since < Some(listed_at);
        let pod = cluster
            .state()
            .object(&action.key)
            .and_then(Pod::within)
            .filter(|pod| pod.meta.uid == action.uid);
        let Some(pod) = pod.filter(was_ready) else { return Ok(()) };
        let Some(app) = scenario.apps.iter().find(|app| app.owns(pod)) else { return Ok(()) };
        let is_a_spare_replacement =
            !app.is_stateful() && !pod.is_handed_over() && cluster.original_of(pod).is_some();
        if is_a_spare_replacement {
            return Ok(());
        }
        let name = &pod.meta.name;
        let succeeded_at = |kind, pod: &Pod| self.succeeded.get(&(kind, pod.meta.uid.clone())).copied();
        require(
            !app.hooks.contains(&keys::BEFORE_EVICTION)
                || succeeded_at(HookKind::BeforeEviction, pod).is_some(),
            || format!("{name} left before its hook had succeeded"),
        )?;
        let mut others =
            app.pods(cluster.state()).into_iter().filter(|it| it.meta.uid != pod.meta.uid).filter(was_ready);
        let unchecked = others.find(|it| succeeded_at(HookKind::HealthCheck, it) < it.ready_since);
        match unchecked.filter(|_| app.hooks.contains(&keys::HEALTH_CHECK)) {
            Some(other) => {
                Err(format!("{name} left before the health check had succeeded in {}", other.meta.name))
            }
            None => Ok(()),
        }
    }

    /// Whatever a hook writes, its record is short, and is text.
    pub fn check_record(pod: &Pod) -> Kept {
        let record = pod.meta.annotations.get(keys::HOOKS).map_or("", Name::as_str);
        require(record.len() <= LONGEST_RECORD && !record.contains(r"\u001b"), || {
            format!("{} carries a record of {} bytes: {record:.100}", pod.meta.name, record.len())
        })
    }
}
