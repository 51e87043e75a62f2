//! What Decant promises, checked against the cluster as it really is. None of it uses Decant's own rules.

use std::collections::{BTreeMap, BTreeSet};

use decant_engine::action::Action;
use decant_engine::drain::{Conclusion, Ended};
use decant_engine::fresh_check::Precondition;
use decant_model::marks::Intent;
use decant_model::objects::{Kind, Node, Object, Pod, Stored};
use decant_model::policy::Downtime;
use decant_model::quantity::{Amount, tally};
use decant_model::state::ClusterState;
use decant_model::text::join;
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use decant_rules::finding::Code;
use decant_sim::cluster::Change;
use decant_sim::plan::Verdict;

use crate::apps::{App, Shape};
use crate::hindrance::Hindrance;
use crate::placement::{Placement, has_a_closed_rack};
use crate::primary::{Primary, is_primary};
use crate::proxy::Proxy;
use crate::scenario::Scenario;

const LONG_DOWN: Period = Period::seconds(600);

/// The promise that was broken, and how.
pub type Kept = Result<(), String>;

pub(crate) struct Promises {
    scenario: Scenario,
    /// When something other than Decant last took a pod from each app. A rollout may do so at any time.
    disturbed_at: BTreeMap<String, Timestamp>,
    /// The apps that have had a pod with no node to start on. A drain does not wait for such a pod.
    short_of_room: BTreeSet<String>,
    refused_handovers: BTreeMap<String, u32>,
    proxy: Proxy,
    /// When each pod last came back from a withdrawal, by UID.
    rejoined_at: BTreeMap<Name, Timestamp>,
}

impl Promises {
    pub fn new(scenario: Scenario) -> Self {
        Self {
            disturbed_at: BTreeMap::new(),
            short_of_room: BTreeSet::new(),
            refused_handovers: BTreeMap::new(),
            proxy: Proxy::new(Period::millis(scenario.proxy_lag_millis)),
            rejoined_at: BTreeMap::new(),
            scenario,
        }
    }

    pub fn note_change(&mut self, change: &Change, now: Timestamp) {
        self.proxy.follow(change, now);
        if let (Some(Object::Pod(old)), Some(Object::Pod(new))) = (&change.old, &change.new)
            && old.is_withdrawn
            && !new.is_withdrawn
        {
            self.rejoined_at.insert(new.meta.uid.clone(), now);
        }
    }

    pub fn note_disturbance(&mut self, app: &App, until: Timestamp) {
        let time = self.disturbed_at.entry(app.name.clone()).or_insert(until);
        *time = until.max(*time);
    }

    pub fn is_disturbed_since(&self, app: &App, time: Timestamp) -> bool {
        self.disturbed_at.get(&app.name).is_some_and(|disturbed| *disturbed >= time)
            || self.may_be_preempted_unforeseen(app)
    }

    /// After the third, its pods may be evicted plainly, as when there is no room.
    pub fn note_refused_handover(&mut self, app: &App) {
        let refusals = self.refused_handovers.entry(app.name.clone()).or_default();
        *refusals += 1;
        if *refusals >= 3 {
            self.short_of_room.insert(app.name.clone());
        }
    }

    /// An app that only Decant has touched keeps its ready pods.
    pub fn check_availability(&mut self, cluster: &ClusterState, now: Timestamp) -> Kept {
        for app in &self.scenario.apps {
            let pods = app.pods(cluster);
            let is_hindered = app.hindrance.is_some_and(|hindrance| hindrance != Hindrance::HighPriority);
            let is_hemmed_in = app.placement == Placement::SpreadStrictly && has_a_closed_rack(cluster);
            if is_hindered || is_hemmed_in || pods.iter().any(|pod| pod.is_unschedulable()) {
                self.short_of_room.insert(app.name.clone());
            }
            let began_short = app.hindrance == Some(Hindrance::BrokenFirstMember);
            if self.disturbed_at.contains_key(&app.name)
                || began_short
                || self.may_be_preempted_unforeseen(app)
            {
                continue;
            }
            let ready = tally(pods.iter().filter(|pod| pod.has_ready_condition()));
            // Without a budget, a member that has been down for this long is no longer waited for.
            let is_lost = |pod: &&&Pod| {
                app.budget.is_none() && !pod.has_ready_condition() && LONG_DOWN.after(pod.meta.created) <= now
            };
            let fewest = (self.fewest_ready(app) - tally(pods.iter().filter(is_lost)))
                .max(self.fewest_ready(app).min(1));
            require(ready >= fewest, || {
                format!("{} has {ready} ready pods, and must keep {fewest}", app.name)
            })?;
        }
        Ok(())
    }

    fn fewest_ready(&self, app: &App) -> i32 {
        let replicas = app.replicas();
        let lacks_room = self.short_of_room.contains(&app.name) || self.may_be_preempted(app);
        if app.shape == Shape::RollingDeployment && !lacks_room {
            return replicas;
        }
        let by_budget = match app.budget.and_then(|limit| limit.split_once(' ')) {
            None if lacks_room => 0,
            // Without a budget, pods go one at a time.
            None => replicas - 1,
            Some(("min", amount)) => amount_of(amount, replicas).min(replicas),
            Some((_, amount)) => replicas - amount_of(amount, replicas),
        };
        by_budget.max(self.fewest_by_downtime())
    }

    fn may_be_preempted(&self, app: &App) -> bool {
        self.scenario.has(Hindrance::HighPriority) && app.hindrance.is_none()
    }

    /// Whom the scheduler preempts can be foreseen only while nothing else happens.
    fn may_be_preempted_unforeseen(&self, app: &App) -> bool {
        self.may_be_preempted(app) && self.scenario.lone_drain().is_none()
    }

    fn fewest_by_downtime(&self) -> i32 {
        i32::from(self.scenario.options.policy.downtime == Downtime::Never)
    }

    /// Before a withdrawal or an eviction. What has happened since its fresh read at `listed_at`, nobody could know.
    pub fn check_eviction(&self, cluster: &ClusterState, action: &Action, listed_at: Timestamp) -> Kept {
        let pod = cluster.object(&action.key).and_then(Pod::within).filter(|pod| pod.meta.uid == action.uid);
        let Some(pod) = pod.filter(|pod| pod.is_active()) else { return Ok(()) };
        let Some(app) = self.scenario.apps.iter().find(|app| app.owns(pod)) else { return Ok(()) };
        let name = &pod.meta.name;
        require(!app.has_empty_dir, || {
            format!("{name} was evicted with its emptyDir, which nobody accepted")
        })?;
        let was_serving = pod.is_withdrawn || app.is_served_by(cluster, pod);
        if self.is_disturbed_since(app, listed_at) || !was_serving || pod.ready_since >= Some(listed_at) {
            return Ok(());
        }
        // A move that is being given up does not wait for a Service that may never list the replacement.
        let mut preconditions = action.check.iter().flat_map(|check| &check.preconditions);
        let is_given_up = preconditions.any(|it| matches!(it, Precondition::Ending(_)));
        let is_up = |other: &Pod| {
            if is_given_up { other.has_ready_condition() } else { app.is_served_by(cluster, other) }
        };
        let left = tally(
            app.pods(cluster).into_iter().filter(|other| other.meta.uid != pod.meta.uid && is_up(other)),
        );
        let is_replaced_first = pod.is_handed_over() && !self.short_of_room.contains(&app.name);
        let fewest = if is_replaced_first { app.replicas() } else { self.fewest_by_downtime() };
        require(left >= fewest, || {
            format!("evicting {name} leaves {left} pods serving, and must leave {fewest}")
        })
    }

    /// Traffic leaves a ready pod before it is evicted, unless it has nowhere else to go or the drain says why not.
    pub fn check_traffic_has_left(
        &self,
        cluster: &ClusterState,
        action: &Action,
        listed_at: Timestamp,
        now: Timestamp,
    ) -> Kept {
        let pod = cluster.object(&action.key).and_then(Pod::within).filter(|pod| pod.meta.uid == action.uid);
        let Some(pod) = pod.filter(|pod| pod.is_ready()) else { return Ok(()) };
        let Some(app) = self.scenario.apps.iter().find(|app| app.owns(pod)) else { return Ok(()) };
        let has_just_rejoined = self.rejoined_at.get(&pod.meta.uid).is_some_and(|time| *time >= listed_at);
        let takes_over = |other: &&Pod| other.meta.uid != pod.meta.uid && app.is_served_by(cluster, other);
        if has_just_rejoined
            || is_primary(pod)
            || pod.ready_since >= Some(listed_at)
            || !app.pods(cluster).iter().any(takes_over)
        {
            return Ok(());
        }
        // With nothing going wrong, there is no excuse, except that an operator may take an unready pod for failed.
        let has_an_operator = app.primary == Some(Primary::FollowsTheCordon);
        let is_told =
            action.warnings.iter().any(|it| matches!(it.code, Code::NotWithdrawn | Code::NoPrestop));
        let is_excused = is_told && (has_an_operator || self.scenario.lone_drain().is_none());
        // A pod that has just lost its role to an election is in no Service that Decant could see.
        let may_have_lost_its_role =
            app.primary.is_some() && !app.has_service && self.scenario.lone_drain().is_none();
        require(
            is_excused || may_have_lost_its_role || !self.proxy.sends_traffic_to(cluster, &pod.meta.uid, now),
            || format!("{} was evicted while a proxy still sent it traffic", pod.meta.name),
        )
    }

    /// Processes do not see each other's extra pods at once, so this holds for one that runs alone.
    pub fn check_extra_pods(&self, cluster: &ClusterState) -> Kept {
        let handed_over = tally(cluster.all::<Pod>().filter(|pod| pod.is_active() && pod.is_handed_over()));
        let surged: i32 = self.scenario.apps.iter().map(|app| app.count_in(cluster) - app.replicas()).sum();
        let extra = handed_over + surged;
        let most = self.scenario.options.max_extra_pods;
        require(extra <= most, || format!("{extra} extra pods run, and --max-extra-pods is {most}"))
    }

    /// "Drained" means that the node is cordoned and empty.
    pub fn check_drained(cluster: &ClusterState, node: &Name) -> Kept {
        let pods = join(cluster.pods_on(node).map(|pod| &pod.meta.name), ", ");
        require(pods.is_empty(), || format!("node {node} was called drained, and still has {pods}"))
    }

    /// A drain removes its intents before it ends, or says that it could not.
    pub fn check_no_intent_left(cluster: &ClusterState, process: &Name, conclusion: &Conclusion) -> Kept {
        let is_told =
            conclusion.findings.iter().any(|it| matches!(it.code, Code::WriteFailed | Code::PodHeld));
        let has_its_intent =
            |pod: &&Pod| pod.is_active() && Intent::on(pod).is_some_and(|it| it.by == *process);
        let pods = join(cluster.all::<Pod>().filter(has_its_intent).map(|pod| &pod.meta.name), ", ");
        require(is_told || pods.is_empty(), || format!("a drain ended in silence, with its intent on {pods}"))
    }

    /// A drain that meets nothing unforeseen ends as its plan said.
    pub fn check_plan(verdict: Verdict, result: Ended) -> Kept {
        let agrees = (verdict == Verdict::Blocked) == (result == Ended::Blocked);
        require(agrees, || format!("the plan said {verdict:?}, and the drain ended {result:?}"))
    }

    /// A restore that says that it is done leaves nothing of ours.
    pub fn check_restored(&self, cluster: &ClusterState) -> Kept {
        // A pod on a node that stays down terminates for ever.
        let objects = Kind::ALL.iter().flat_map(|kind| cluster.objects(*kind));
        for object in objects.filter(|object| object.meta().deleted.is_none()) {
            let meta = object.meta();
            let is_ours = |key: &&Name| {
                let is_for_another_tool =
                    [keys::SCALE_DOWN_DISABLED, keys::DO_NOT_DISRUPT].contains(&key.as_str());
                is_for_another_tool
                    || key.starts_with("decant.dev/") && keys::SET_BY_USERS.iter().all(|it| it.key != *key)
            };
            let marks = join(meta.annotations.iter().map(|(key, _)| key).filter(is_ours), ", ");
            require(marks.is_empty(), || format!("after a restore, {} still carries {marks}", meta.name))?;
        }
        for node in cluster.all::<Node>() {
            let is_open = !node.cordoned && (node.taints.is_empty() || !node.ready);
            require(is_open, || format!("after a restore, node {} is cordoned or tainted", node.meta.name))?;
        }
        for app in &self.scenario.apps {
            let count = app.count_in(cluster);
            require(count == app.replicas(), || {
                format!("after a restore, {} has spec.replicas {count}", app.name)
            })?;
        }
        Ok(())
    }
}

fn amount_of(amount: &str, replicas: i32) -> i32 {
    amount.parse::<Amount>().expect("a budget's amount").of(replicas)
}

pub(crate) fn require(holds: bool, breach: impl FnOnce() -> String) -> Kept {
    if holds { Ok(()) } else { Err(breach()) }
}
