//! Whether a Deployment serves in full without its handed-over pods.

use decant_model::keys;
use decant_model::marks::Handover;
use decant_model::objects::{Pod, Service, Stored};
use decant_model::quantity::tally;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::view::ClusterView;
use decant_rules::workload_pods::{WorkloadPods, not_ready_reason};

pub(super) enum Gate<'a> {
    Open,
    /// A replacement has not been created.
    Missing,
    /// A replacement is on a node that is leaving too.
    Misplaced(&'a Pod),
    NotReady(&'a Pod),
    /// Ready, but for less than `minReadySeconds`.
    Maturing(&'a Pod),
    Unlisted(&'a Pod, &'a Service),
}

impl<'a> Gate<'a> {
    /// Counts pods, since a ReplicaSet's status lags, and ignores budgets, since they can open early.
    pub fn of(
        view: &ClusterView<'a>,
        replicas: &WorkloadPods<'a>,
        handed_over: &[(&Pod, Handover)],
        old: &Pod,
    ) -> Self {
        let is_new = |pod: &Pod| handed_over.iter().any(|(_, mark)| !mark.preexisting.include(pod));
        let fault = |pod: &'a Pod| {
            if is_new(pod) && view.is_on_leaving_node(pod) {
                Some(Self::Misplaced(pod))
            } else if !pod.is_ready() {
                Some(Self::NotReady(pod))
            } else if !replicas.is_available(pod, view.now) {
                Some(Self::Maturing(pod))
            } else {
                view.cluster.service_awaiting(pod).map(|service| Self::Unlisted(pod, service))
            }
        };
        let serving = replicas.count_own(|pod| fault(pod).is_none());
        let is_enough = |pods: i32| replicas.desired().is_some_and(|desired| pods >= desired);
        if is_enough(serving) {
            return Self::Open;
        }
        let own = replicas.replica_sets.iter().flat_map(|set| replicas.own_pods(set));
        // What needs acting on comes before what only needs waiting for.
        let urgency = |(pod, fault): &(&Pod, Self)| {
            (matches!(fault, Self::Misplaced(_)), !pod.is_unschedulable(), is_new(pod))
        };
        let gate = own
            .filter_map(|pod| Some((pod, fault(pod)?)))
            .max_by_key(urgency)
            .map_or(Self::Missing, |(_, fault)| fault);

        // With room for only some replacements, the full count never comes. The oldest moves then finish
        // on those that serve, while the younger ones' pods make up the number.
        let lacks_room = match gate {
            Self::Missing => replicas.create_failure().is_some(),
            Self::NotReady(pod) => pod.is_unschedulable(),
            _ => false,
        };
        let younger = handed_over.iter().skip_while(|(pod, _)| pod.meta.uid != old.meta.uid).skip(1);
        let standing_in = tally(younger.filter(|(pod, _)| pod.is_ready()));
        if lacks_room && is_enough(serving.saturating_add(standing_in)) { Self::Open } else { gate }
    }

    pub fn reason(&self, replicas: &WorkloadPods<'_>) -> String {
        let (pod, state) = match self {
            Self::Open => return "the replacement serves".to_owned(),
            Self::Missing => {
                let failure = replicas.create_failure().map(|failure| format!(" ({failure})"));
                return format!("no replacement has been created{}", failure.unwrap_or_default());
            }
            Self::Misplaced(pod) => (pod, "landed on a node that is leaving".to_owned()),
            Self::NotReady(pod) => (pod, not_ready_reason(pod)),
            Self::Maturing(pod) => (pod, "is within minReadySeconds".to_owned()),
            Self::Unlisted(pod, service) => {
                (pod, format!("does not serve in service {} yet", service.meta.name))
            }
        };
        format!("replacement {} {state}", pod.meta.name)
    }

    /// Why a handover failed, if the gate is still like this at its deadline.
    pub fn failure(&self, replicas: &WorkloadPods<'_>, mark: &Handover) -> Finding {
        let message = format!("after {}, {}", mark.policy.ready_timeout, self.reason(replicas));
        let annotate = replicas.object.kubectl("annotate");
        let (code, remedy) = match self {
            Self::NotReady(pod) if pod.is_unschedulable() => {
                (Code::NoRoom, "# add a node that suits it".to_owned())
            }
            Self::Unlisted(_, service) => {
                (Code::ReplacementNotReady, service.reference().kubectl("describe"))
            }
            _ => (
                Code::ReplacementNotReady,
                format!("{annotate} {}=none  # if it cannot get ready beside the old pod", keys::SURGE),
            ),
        };
        Finding::new(code, Severity::Blocking, replicas.object.clone(), message, remedy)
    }
}

/// What a handed-over pod's eviction should still wait for, judged with no clock of our own to go by.
pub(crate) fn awaited<'a>(view: &ClusterView<'a>, pod: &'a Pod, mark: &Handover) -> Option<String> {
    let replicas = view.workload_pods(pod);
    let gate = Gate::of(view, &replicas, &super::ending::handed_over(&replicas), pod);
    if !matches!(gate, Gate::Open) {
        return Some(gate.reason(&replicas));
    }
    let newest = replicas
        .pods
        .iter()
        .filter(|pod| !mark.preexisting.include(pod))
        .filter_map(|pod| pod.ready_since)
        .max()?;
    (mark.policy.settle.after(newest) > view.now)
        .then(|| format!("the replacement serves; settling for {}", mark.policy.settle))
}
