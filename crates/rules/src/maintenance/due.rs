//! Which nodes a MaintenancePolicy is to act on, and when it must start none.

use decant_model::marks::{Declaration, Declarer, History};
use decant_model::objects::{Node, NodeCondition, PolicyAction, PolicySpec, Trigger};
use decant_model::parallel::Affected;
use decant_model::state::ClusterState;
use decant_model::text::{count, join};
use decant_model::time::{Period, Timestamp, to_the_second};
use decant_model::{Name, keys};

/// A node that has had [`History::LENGTH`] turns in this time gets no further one.
const RECENT: Period = Period::seconds(24 * 60 * 60);
/// How long after a reboot was ordered a detector may still show what it saw before.
const DETECTOR_LAG: Period = Period::seconds(15 * 60);

/// What a policy makes of one node.
#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    None,
    /// It matches, and is due at this time if it still does.
    NotBefore(Timestamp),
    Due {
        since: Timestamp,
        cause: String,
    },
    /// The policy's action has not helped. `until` is when it may be tried again, if ever.
    Recurring {
        since: Timestamp,
        cause: String,
        until: Option<Timestamp>,
    },
}

pub fn selects(spec: &PolicySpec, node: &Node) -> bool {
    let is_selected = spec.drain.node_selector.as_ref().is_none_or(|it| it.matches(&node.meta.labels));
    is_selected && !node.is_skipped() && !node.is_joining && node.meta.deleted.is_none()
}

pub fn selected<'a>(cluster: &'a ClusterState, spec: &PolicySpec) -> impl Iterator<Item = &'a Node> {
    cluster.all::<Node>().filter(move |node| selects(spec, node))
}

/// Whether the node has one of the policy's conditions, for however short a time.
pub fn matches(spec: &PolicySpec, node: &Node) -> bool {
    selects(spec, node) && triggers(spec, node).next().is_some()
}

/// A condition that is `Unknown` has not cleared: its detector has only lost sight of it.
pub fn has_cleared(spec: &PolicySpec, node: &Node) -> bool {
    let mut conditions = spec.when.iter().filter_map(|trigger| node.condition(&trigger.condition));
    selects(spec, node) && !matches(spec, node) && conditions.all(|it| it.status != "Unknown")
}

fn triggers<'a>(
    spec: &'a PolicySpec,
    node: &'a Node,
) -> impl Iterator<Item = (&'a Trigger, &'a NodeCondition)> {
    // Until it has started again, an agent's condition tells of the last boot.
    let is_outdated = |it: &NodeCondition| {
        it.name == keys::REBOOT_REQUIRED
            && node.agent.as_ref().is_some_and(|report| node.has_booted_since(&report.boot_id))
    };
    spec.when.iter().filter_map(move |trigger| {
        let condition = node.condition(&trigger.condition).filter(|it| !is_outdated(it))?;
        (condition.status == trigger.status.as_deref().unwrap_or("True")).then_some((trigger, condition))
    })
}

pub fn need(spec: &PolicySpec, node: &Node, now: Timestamp) -> Need {
    if !matches(spec, node) {
        return Need::None;
    }
    let history = History::of(node);
    let (turns, done) = match spec.action {
        PolicyAction::Reboot => (&history.reboots, "rebooted"),
        PolicyAction::Drain => (&history.drains, "drained"),
    };
    // One request gets one reboot. A condition asks again only by clearing and coming back.
    let reboot_for = |condition: &NodeCondition| {
        turns.last().filter(|time| spec.action == PolicyAction::Reboot && **time >= condition.since)
    };
    let candidates = triggers(spec, node).map(|(trigger, condition)| match reboot_for(condition) {
        Some(reboot) => (true, DETECTOR_LAG.after(*reboot), condition),
        None => (false, trigger.lasting.unwrap_or_default().after(condition.since), condition),
    });
    let Some((has_outlasted_a_reboot, since, condition)) =
        candidates.min_by_key(|(has_outlasted_a_reboot, since, _)| (*has_outlasted_a_reboot, *since))
    else {
        return Need::None;
    };

    let cause = format!("its condition {} is {}", condition.name, condition.status);
    let oldest_turn = turns.iter().rev().nth(History::LENGTH - 1);
    let rest_ends = oldest_turn.map(|time| RECENT.after(*time)).filter(|time| *time > now);
    if since > now {
        Need::NotBefore(since)
    } else if has_outlasted_a_reboot {
        Need::Recurring { since, cause: format!("{cause}, and a reboot has not cleared it"), until: None }
    } else if rest_ends.is_some() {
        let cause = format!("{cause}, and it has been {done} {} times within a day", History::LENGTH);
        Need::Recurring { since, cause, until: rest_ends }
    } else {
        Need::Due { since, cause }
    }
}

/// When the last of the policy's conditions on the node changed.
pub fn last_change(spec: &PolicySpec, node: &Node) -> Timestamp {
    let conditions = spec.when.iter().filter_map(|trigger| node.condition(&trigger.condition));
    conditions.map(|condition| condition.since).max().unwrap_or_default()
}

/// Why the policy starts no node at all.
#[derive(Clone, Debug, PartialEq)]
pub struct Stop {
    /// As its `Blocked` condition gives it.
    pub reason: &'static str,
    pub message: String,
}

pub fn stop(cluster: &ClusterState, spec: &PolicySpec) -> Option<Stop> {
    too_many_affected(cluster, spec).or_else(|| broken_by_a_reboot(cluster, spec))
}

/// A fault in the detector is likelier than one in that many nodes.
fn too_many_affected(cluster: &ClusterState, spec: &PolicySpec) -> Option<Stop> {
    let limit = spec.max_affected.unwrap_or(match spec.action {
        PolicyAction::Reboot => Affected::Percent(100),
        PolicyAction::Drain => Affected::Percent(20),
    });
    let all = selected(cluster, spec).count();
    let affected = selected(cluster, spec).filter(|node| matches(spec, node)).count();
    let allowed = limit.of(all);
    (affected > allowed).then(|| Stop {
        reason: "TooManyAffected",
        message: format!("{affected} of {} match, and spec.maxAffected allows {allowed}", count(all, "node")),
    })
}

/// The same update may be waiting on every other node.
fn broken_by_a_reboot(cluster: &ClusterState, spec: &PolicySpec) -> Option<Stop> {
    let is_broken = |node: &&Node| {
        // A node that is still in its turn is its NodeDrain's concern.
        let is_in_its_turn =
            Declaration::on(node).is_some_and(|it| it.is_down() && it.by != Declarer::Nobody);
        let failed_at = node.condition("Ready").map_or(Timestamp::MIN, |it| it.since);
        !node.ready
            && !is_in_its_turn
            && History::of(node).reboots.last().is_some_and(|time| RECENT.after(*time) > failed_at)
    };
    let nodes = selected(cluster, spec).filter(|_| spec.action == PolicyAction::Reboot);
    let broken: Vec<&Name> = nodes.filter(is_broken).map(|node| &node.meta.name).take(5).collect();
    (!broken.is_empty()).then(|| Stop {
        reason: "NotReadyAfterReboot",
        message: format!(
            "{} became not Ready within a day of a reboot, and the same could happen to the next node",
            join(broken, ", ")
        ),
    })
}

/// Why a node that is due cannot be given a turn that ends in a reboot.
pub fn cannot_reboot(node: &Node) -> Option<&'static str> {
    if !node.ready {
        Some("it is not Ready, so it cannot be drained")
    } else if node.current_report().is_none() {
        Some("no Decant agent has reported from it since it booted; see the chart's agent.enabled")
    } else {
        None
    }
}

/// Why the node is still left alone after its last turn, and until when.
pub fn resting(node: &Node, revision: &Name, now: Timestamp) -> Option<(String, Timestamp)> {
    let passed = History::of(node).passed_over.filter(|it| it.revision == *revision && it.until > now)?;
    Some((format!("{}; it is tried again at {}", passed.reason, to_the_second(passed.until)), passed.until))
}

#[cfg(test)]
mod tests;
