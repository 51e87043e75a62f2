//! Whether a Deployment serves in full without its handed-over pods.

use decant_model::keys;
use decant_model::marks::Handover;
use decant_model::objects::{Phase, Pod, Stored};
use decant_model::quantity::tally;

use crate::finding::{Code, Finding, Severity};
use crate::remedy::Remedy;
use crate::view::ClusterView;
use crate::workload::{Readiness, WorkloadPods};

#[derive(Clone, Copy)]
pub enum ReplacementStatus<'a> {
    Serving,
    NotCreated,
    /// It is on a node that is leaving too.
    Misplaced(&'a Pod),
    NotServing(&'a Pod),
}

impl<'a> ReplacementStatus<'a> {
    /// Counts pods, since a ReplicaSet's status lags, and ignores budgets, since they can open early.
    pub fn of(view: &ClusterView<'a>, replicas: &WorkloadPods<'a>, old: &Pod) -> Self {
        let is_misplaced = |pod: &Pod| replicas.is_replacement(pod) && view.is_on_leaving_node(pod);
        let is_sound = |pod: &Pod| !is_misplaced(pod) && replicas.serves(pod);
        let is_enough = |pods: i32| replicas.desired().is_some_and(|desired| pods >= desired);
        let serving = replicas.count_in_replica_sets(is_sound);
        if is_enough(serving) {
            return Self::Serving;
        }

        // What needs acting on comes before what only needs waiting for.
        let urgency = |pod: &&Pod| (is_misplaced(pod), !pod.is_unschedulable(), replicas.is_replacement(pod));
        let own_pods = replicas.replica_sets.iter().flat_map(|set| replicas.pods_of(set));
        let (status, lacks_room) = match own_pods.filter(|pod| !is_sound(pod)).max_by_key(urgency) {
            None => (Self::NotCreated, replicas.create_failure().is_some()),
            Some(pod) if is_misplaced(pod) => (Self::Misplaced(pod), false),
            Some(pod) => (Self::NotServing(pod), pod.is_unschedulable()),
        };

        // With room for only some replacements, the full count never comes. The oldest moves then finish
        // on those that serve, while the younger ones' pods make up the number.
        let younger = replicas.handovers().iter().skip_while(|(pod, _)| pod.meta.uid != old.meta.uid).skip(1);
        let standing_in = tally(younger.filter(|(pod, _)| replicas.serves_until_evicted(pod)));
        if lacks_room && is_enough(serving.saturating_add(standing_in)) { Self::Serving } else { status }
    }

    pub fn describe(self, replicas: &WorkloadPods<'_>) -> String {
        let called = |pod: &Pod| match pod.is_made_up {
            true => "a replacement".to_owned(),
            false => format!("replacement {}", pod.meta.name),
        };
        match (self, replicas.create_failure()) {
            (Self::Serving, _) => "the replacement serves".to_owned(),
            (Self::NotCreated, None) => "no replacement has been created".to_owned(),
            (Self::NotCreated, Some(failure)) => format!("no replacement has been created ({failure})"),
            (Self::Misplaced(pod), _) => {
                format!("{} landed on a node that is leaving", called(pod))
            }
            (Self::NotServing(pod), _) => format!("{} {}", called(pod), replicas.describe(pod)),
        }
    }

    /// Why a handover failed, if its replacement is still like this at the deadline.
    pub fn failure(self, replicas: &WorkloadPods<'_>, mark: &Handover) -> Finding {
        let workload = &replicas.object;
        let opt_out = Remedy::annotate(workload, keys::SURGE, "none").note(
    "only if it cannot get ready beside the old pod: that one then goes first, and is down if the new one still fails",
);
        let (code, remedy) = match self {
            Self::NotServing(pod) if pod.is_unschedulable() => {
                (Code::NoRoom, Remedy::advice("add a node that suits it"))
            }
            Self::NotServing(pod) => match replicas.readiness(pod) {
                Readiness::NotInService(service) => {
                    (Code::ReplacementNotReady, Remedy::describe(&service.reference()))
                }
                // One that crashes, or never starts, would do the same with the old pod gone.
                Readiness::NotReady if pod.phase == Phase::Running && pod.trouble.is_none() => {
                    (Code::ReplacementNotReady, opt_out)
                }
                _ => (Code::ReplacementNotReady, Remedy::describe(workload)),
            },
            Self::NotCreated | Self::Serving | Self::Misplaced(_) => {
                (Code::ReplacementNotReady, Remedy::describe(workload))
            }
        };
        let message = format!("after {}, {}", mark.policy.ready_timeout, self.describe(replicas));
        Finding::new(code, Severity::Blocking, workload.clone(), message, remedy)
    }
}

pub fn settling_reason(mark: &Handover) -> String {
    format!("the replacement serves; settling for {}", mark.policy.settle)
}
