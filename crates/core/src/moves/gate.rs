//! Whether a Deployment serves in full without its handed-over pods.

use crate::family::{Family, plight, tally};
use crate::finding::{Code, Finding, Severity};
use crate::marks::Handover;
use crate::model::{Pod, Service, Stored};
use crate::survey::Survey;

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
    pub fn of(survey: &Survey<'a>, family: &Family<'a>, handed_over: &[(&Pod, Handover)], old: &Pod) -> Self {
        let is_new = |pod: &Pod| handed_over.iter().any(|(_, mark)| !mark.elders.include(pod));
        let fault = |pod: &'a Pod| {
            if is_new(pod) && survey.is_on_leaving_node(pod) {
                Some(Self::Misplaced(pod))
            } else if !pod.is_ready() {
                Some(Self::NotReady(pod))
            } else if !family.is_available(pod, survey.now) {
                Some(Self::Maturing(pod))
            } else {
                survey.cluster.service_awaiting(pod).map(|service| Self::Unlisted(pod, service))
            }
        };
        let serving = family.count_own(|pod| fault(pod).is_none());
        let is_enough = |pods: i32| family.desired().is_some_and(|desired| pods >= desired);
        if is_enough(serving) {
            return Self::Open;
        }
        let own = family.replica_sets.iter().flat_map(|set| family.own_pods(set));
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
            Self::Missing => family.create_failure().is_some(),
            Self::NotReady(pod) => pod.is_unschedulable(),
            _ => false,
        };
        let younger = handed_over.iter().skip_while(|(pod, _)| pod.meta.uid != old.meta.uid).skip(1);
        let standing_in = tally(younger.filter(|(pod, _)| pod.is_ready()));
        if lacks_room && is_enough(serving.saturating_add(standing_in)) { Self::Open } else { gate }
    }

    pub fn reason(&self, family: &Family<'_>) -> String {
        let (pod, state) = match self {
            Self::Open => return "the replacement serves".to_owned(),
            Self::Missing => {
                let failure = family.create_failure().map(|failure| format!(" ({failure})"));
                return format!("no replacement has been created{}", failure.unwrap_or_default());
            }
            Self::Misplaced(pod) => (pod, "landed on a node that is leaving".to_owned()),
            Self::NotReady(pod) => (pod, plight(pod)),
            Self::Maturing(pod) => (pod, "is within minReadySeconds".to_owned()),
            Self::Unlisted(pod, service) => {
                (pod, format!("does not serve in service {} yet", service.meta.name))
            }
        };
        format!("replacement {} {state}", pod.meta.name)
    }

    /// Why a handover failed, if the gate is still like this at its deadline.
    pub fn failure(&self, family: &Family<'_>, mark: &Handover) -> Finding {
        let message = format!("after {}, {}", mark.policy.ready_timeout, self.reason(family));
        let annotate = family.object.kubectl("annotate");
        let (code, remedy) = match self {
            Self::NotReady(pod) if pod.is_unschedulable() => {
                (Code::NoRoom, "# add a node that suits it".to_owned())
            }
            Self::Unlisted(_, service) => {
                (Code::ReplacementNotReady, service.reference().kubectl("describe"))
            }
            _ => (
                Code::ReplacementNotReady,
                format!(
                    "{annotate} {}=none  # if it cannot get ready beside the old pod",
                    crate::keys::SURGE
                ),
            ),
        };
        Finding::new(code, Severity::Blocking, family.object.clone(), message, remedy)
    }
}

/// What a handed-over pod's eviction should still wait for, judged with no clock of our own to go by.
pub(crate) fn awaited<'a>(survey: &Survey<'a>, pod: &'a Pod, mark: &Handover) -> Option<String> {
    let family = survey.family(pod);
    let gate = Gate::of(survey, &family, &super::ending::handed_over(&family), pod);
    if !matches!(gate, Gate::Open) {
        return Some(gate.reason(&family));
    }
    let newest =
        family.pods.iter().filter(|pod| !mark.elders.include(pod)).filter_map(|pod| pod.ready_since).max()?;
    (mark.policy.settle.after(newest) > survey.now)
        .then(|| format!("the replacement serves; settling for {}", mark.policy.settle))
}
