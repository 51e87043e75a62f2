//! The metrics that say what is blocked, and where.
//!
//! Their labels name the cluster's namespaces and nodes. So each keeps at most [`MOST_NAMED`] such series, and sums the
//! rest by code alone.

use std::collections::BTreeMap;

use decant_engine::moves::MoveProgress;
use decant_model::condition::is_true;
use decant_model::marks::{NodeStage, RollMark};
use decant_model::objects::{
    DueState, MaintenancePolicy, Node, NodeDrain, NodePhase, ObjectRef, PolicyStatus,
};
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Code, Finding};
use decant_rules::view::ClusterView;
use decant_sim::status::roll_progress;
use itertools::Itertools;

const MOST_NAMED: usize = 100;
/// No namespace or node can have this name.
const OTHERS: &str = "(others)";

pub(crate) type Series<const N: usize> = BTreeMap<[(&'static str, String); N], usize>;

/// As of the leader's last step.
#[derive(Default)]
pub(crate) struct BlockedPods(BTreeMap<ObjectRef, BlockedPod>);

struct BlockedPod {
    node: String,
    code: Code,
    since: Timestamp,
}

impl BlockedPods {
    pub fn update<'m>(&mut self, blocked: impl Iterator<Item = &'m MoveProgress>, now: Timestamp) {
        let entry = |progress: &MoveProgress| {
            let gravest = progress.findings.iter().find(|it| it.blocks()).or(progress.findings.first());
            let pod = BlockedPod {
                node: progress.node.to_string(),
                code: gravest.map_or(Code::TimedOut, |finding| finding.code),
                since: self.0.get(&progress.object).map_or(now, |known| known.since),
            };
            (progress.object.clone(), pod)
        };
        self.0 = blocked.map(entry).collect();
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn longest(&self, now: Timestamp) -> Period {
        self.0.values().map(|pod| Period::between(pod.since, now)).max().unwrap_or(Period::ZERO)
    }

    pub fn by_cause(&self) -> Series<3> {
        let labels = |(object, pod): (&ObjectRef, &BlockedPod)| {
            [
                ("namespace", object.namespace.to_string()),
                ("node", pod.node.clone()),
                ("code", pod.code.to_string()),
            ]
        };
        bounded(self.0.iter().map(labels))
    }
}

/// Those of NodeDrains, by their statuses, and that of a `decant roll` that has stopped, by its marks.
pub(crate) fn blocked_nodes(cluster: &ClusterState, now: Timestamp) -> Series<3> {
    let labels = |drainer: &str, node: &str, code: Option<Code>| {
        let code = code.map_or(OTHERS.to_owned(), |code| code.to_string());
        [("drainer", drainer.to_owned()), ("node", node.to_owned()), ("code", code)]
    };
    let known = |name: &str| Code::ALL.iter().copied().find(|code| code.entry().name == name);
    let nodes = cluster.all::<NodeDrain>().flat_map(|drain| &drain.status.nodes);
    let of_drains =
        nodes.filter_map(|node| Some(labels("nodedrain", &node.name, known(&node.blocker()?.code))));
    let (_, stopped) = roll_progress(&ClusterView::new(cluster, now));
    let of_roll = stopped.map(|Finding { object, code, .. }| labels("roll", &object.name, Some(code)));
    bounded(of_roll.into_iter().chain(of_drains))
}

pub(crate) fn blocked_node_drains(cluster: &ClusterState) -> usize {
    cluster.all::<NodeDrain>().filter(|drain| is_true(&drain.status.conditions, "Blocked")).count()
}

pub(crate) fn by_policy(cluster: &ClusterState, value: impl Fn(&PolicyStatus) -> usize) -> Series<2> {
    let series = |policy: &MaintenancePolicy| {
        let action = policy.spec.as_ref().map(|spec| format!("{:?}", spec.action)).unwrap_or_default();
        ([("policy", policy.meta.name.to_string()), ("action", action)], value(&policy.status))
    };
    cluster.all::<MaintenancePolicy>().take(MOST_NAMED).map(series).collect()
}

/// In seconds. A node that is drained has been seen to.
pub(crate) fn longest_due(status: &PolicyStatus, now: Timestamp) -> usize {
    let due = status.nodes.iter().filter(|node| node.state != DueState::Drained);
    let since = due.filter_map(|node| node.since.parse().ok()).min().unwrap_or(now);
    Period::between(since, now).0.as_secs() as usize
}

/// How far the NodeDrains and a roll have got.
pub(crate) fn nodes_by_turn(cluster: &ClusterState) -> Series<2> {
    let in_drains =
        cluster.all::<NodeDrain>().flat_map(|drain| &drain.status.nodes).map(|node| match node.phase {
            NodePhase::Drained if !node.is_awaited() => ("nodedrain", "done"),
            NodePhase::Queued => ("nodedrain", "queued"),
            _ => ("nodedrain", "out"),
        });
    let in_roll = cluster.all::<Node>().filter_map(RollMark::on).map(|mark| match mark.turn.stage {
        NodeStage::Done => ("roll", "done"),
        NodeStage::Queued => ("roll", "queued"),
        _ => ("roll", "out"),
    });
    let counts = in_drains.chain(in_roll).counts();
    let series = |labels @ (drainer, turn): (&str, &str)| {
        (
            [("drainer", drainer.to_owned()), ("turn", turn.to_owned())],
            counts.get(&labels).copied().unwrap_or(0),
        )
    };
    ["nodedrain", "roll"].into_iter().cartesian_product(["queued", "out", "done"]).map(series).collect()
}

/// Counts each set of labels.
fn bounded(all: impl Iterator<Item = [(&'static str, String); 3]>) -> Series<3> {
    let mut series = Series::new();
    for mut labels in all {
        let is_full = series.len() >= MOST_NAMED && !series.contains_key(&labels);
        for (_, value) in labels.iter_mut().filter(|(name, _)| matches!(*name, "namespace" | "node")) {
            // The encoder escapes nothing, and a NodeDrain's status can hold any text.
            let is_a_name = value.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
            if is_full || !is_a_name {
                *value = OTHERS.to_owned();
            }
        }
        *series.entry(labels).or_default() += 1;
    }
    series
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(node: String) -> [(&'static str, String); 3] {
        [("namespace", "shop".to_owned()), ("node", node), ("code", "budget-zero".to_owned())]
    }

    #[test]
    fn past_the_limit_series_are_summed_and_nothing_is_lost() {
        let series = bounded((0..5000).map(|number| on(format!("node-{}", number % 2500))));
        assert_eq!((series.len(), series.values().sum::<usize>()), (MOST_NAMED + 1, 5000));
        assert_eq!(series[&on("node-0".to_owned())], 2);
    }

    #[test]
    fn text_that_is_no_name_stays_out_of_a_label() {
        let series = bounded(std::iter::once(on("a\"} 1\nforged{b=\"".to_owned())));
        assert_eq!(series.into_keys().collect_vec(), [on(OTHERS.to_owned())]);
    }
}
