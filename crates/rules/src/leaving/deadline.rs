//! A node that will be gone at a known time, and when each of its pods must start to leave.

use decant_model::objects::{Node, NodeClaim, Pod, Stored};
use decant_model::policy::{OnDeadline, Policy};
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, programs};

use crate::finding::{Code, Finding, Severity};
use crate::leaving::withdrawal;
use crate::remedy::Remedy;
use crate::view::ClusterView;

/// What Kubernetes gives a pod that asks for nothing else.
const DEFAULT_GRACE_SECONDS: u32 = 30;
/// For the writes and the reads that lead up to an eviction.
const MARGIN: Period = Period::seconds(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deadline {
    pub at: Timestamp,
    pub action: OnDeadline,
}

impl Deadline {
    /// The soonest that the node's taints announce. `notices` holds each taint's key and how long its node then has.
    pub fn from_taints(node: &Node, notices: &[(Name, Period)]) -> Option<Self> {
        let deadlines = node.taints.iter().filter_map(|taint| {
            let (_, notice) = notices.iter().find(|(key, _)| *key == taint.key)?;
            let added = taint.time_added.as_ref().and_then(|time| time.parse().ok());
            // With no time to count from, the notice may be all but over.
            Some(notice.after(added.or(node.tainted_at).unwrap_or_default()))
        });
        Some(Self { at: deadlines.min()?, action: OnDeadline::Evict })
    }

    /// The end of the node's `terminationGracePeriod`, once the pod has less than `--ready-timeout` left to leave in.
    /// It can be days away, and until then there is no reason to hurry.
    pub fn from_karpenter(view: &ClusterView<'_>, pod: &Pod, policy: &Policy) -> Option<Self> {
        let at = node_claim(view, view.cluster.node_of(pod)?)?.ends_at()?;
        let deadline = Self { at, action: OnDeadline::Evict };
        (deadline.evict_by(pod, policy) <= policy.ready_timeout.after(view.now)).then_some(deadline)
    }

    /// The deadline under which this is [`Self::evict_by`].
    pub fn evicting_by(time: Timestamp, pod: &Pod, policy: &Policy) -> Self {
        Self { at: MARGIN.after(grace(pod, policy).after(time)), action: OnDeadline::Evict }
    }

    /// The last time at which an eviction leaves the pod all of its grace period.
    pub fn evict_by(self, pod: &Pod, policy: &Policy) -> Timestamp {
        MARGIN.before(grace(pod, policy).before(self.at))
    }

    /// When the pod stops waiting for its replacement, or for anything else.
    pub fn leave_at<'a>(self, view: &ClusterView<'a>, pod: &'a Pod, policy: &Policy) -> Timestamp {
        // The kubelet's tick can undo a withdrawal just before its end, and it then starts again.
        let withdrawal = withdrawal::longest_wait(view, pod, policy);
        withdrawal.before(withdrawal.before(self.evict_by(pod, policy)))
    }

    /// A notice can be shorter than a grace period from the start. The pod is then still withdrawn, since few
    /// use all their grace, but not with its last seconds.
    pub fn withdraw_until<'a>(self, view: &ClusterView<'a>, pod: &'a Pod, policy: &Policy) -> Timestamp {
        let kept_for_stopping = grace(pod, policy).min(withdrawal::longest_wait(view, pod, policy));
        kept_for_stopping.before(self.at)
    }
}

/// Only for a node that Karpenter is removing.
fn node_claim<'a>(view: &ClusterView<'a>, node: &Node) -> Option<&'a NodeClaim> {
    if !node.is_tainted_by(&programs::KARPENTER) {
        return None;
    }
    view.cluster.all::<NodeClaim>().find(|claim| claim.node == node.meta.name)
}

/// Whether a spot node is leaving, and no autoscaler is known to have chosen that. Its provider may then be about
/// to take it back, and not every handler says when.
pub fn may_be_reclaimed(view: &ClusterView<'_>, node: &Node) -> bool {
    let is_chosen = || {
        node.is_tainted_by(&programs::CLUSTER_AUTOSCALER)
            || node_claim(view, node).is_some_and(|claim| claim.is_disrupted_by_choice)
    };
    node.is_spot() && view.leaving_marker(node).is_some() && !node.has_our_cordon() && !is_chosen()
}

fn grace(pod: &Pod, policy: &Policy) -> Period {
    let overridden = policy.grace_period.and_then(|seconds| u64::try_from(seconds).ok());
    Period::seconds(overridden.unwrap_or(pod.grace_seconds.unwrap_or(DEFAULT_GRACE_SECONDS).into()))
}

/// The warning that a deadline has set one of the usual safeguards aside.
pub fn overridden(pod: &Pod, message: &str) -> Finding {
    let remedy = Remedy::advice("give more notice, or shorten its start-up or its grace period");
    Finding::new(Code::DeadlineOverride, Severity::Warning, pod.reference(), message, remedy)
}

#[cfg(test)]
mod tests {
    use decant_fixtures::{Fixture, NOW, cluster, node};
    use decant_model::objects::Taint;
    use decant_model::time::to_the_second;

    use super::*;

    #[test]
    fn a_pod_leaves_in_time_for_its_grace_period_and_for_two_withdrawals() {
        let deadline = Deadline { at: Period::seconds(120).after(NOW), action: OnDeadline::Evict };
        for (own_grace, flag, has_service, seconds) in [
            (None, None, false, 89),
            (None, None, true, 79),
            (Some(100), None, true, 9),
            (Some(100), Some(10), true, 99),
            (Some(u32::MAX), None, true, 0),
        ] {
            let mut cluster = cluster(&["a"]);
            cluster.deployment("web", &["a"]);
            cluster.edit_pod("web-0", |pod| pod.grace_seconds = own_grace);
            if has_service {
                cluster.service("web", "web", &["web-0"]);
            }
            let policy = Policy { grace_period: flag, ..Policy::default() };
            let leave_at = deadline.leave_at(&ClusterView::new(&cluster, NOW), cluster.pod("web-0"), &policy);
            assert_eq!(Period::between(NOW, leave_at), Period::seconds(seconds), "{own_grace:?} {flag:?}");
        }
    }

    #[test]
    fn a_notice_counts_from_the_taints_own_time_or_else_from_its_write() {
        let notices = [("spot".into(), Period::seconds(120))];
        let later = Period::seconds(50).after(NOW);
        let seconds_left = |key: &str, added: Option<Timestamp>, tainted_at| {
            let time_added = added.map(|time| to_the_second(time).into());
            let taints = vec![Taint { key: key.into(), time_added, ..Taint::default() }];
            let deadline = Deadline::from_taints(&Node { taints, tainted_at, ..node("a") }, &notices)?;
            Some(Period::between(NOW, deadline.at).0.as_secs())
        };
        assert_eq!(seconds_left("spot", Some(NOW), Some(later)), Some(120));
        assert_eq!(seconds_left("spot", None, Some(later)), Some(170));
        assert_eq!(seconds_left("spot", None, None), Some(0));
        assert_eq!(seconds_left("rebalance", None, Some(later)), None);
    }
}
