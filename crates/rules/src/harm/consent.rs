//! Who has consented to which harm: the flag, the workload's owner, or a person at a terminal.

use decant_model::filters::Accepted;
use decant_model::keys;
use decant_model::objects::{ObjectRef, Pod, Stored};
use decant_model::policy::{Downtime, Permits, Policy};
use decant_model::state::ClusterState;

use crate::finding::{Code, Finding, Severity};
use crate::remedy::{Remedy, Setting};
use crate::workload::WorkloadPods;

/// What may be done to one pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Consent {
    pub downtime: Downtime,
    pub permits: Permits,
    /// The object whose annotation stands in place of the flag.
    annotated: Option<ObjectRef>,
    /// That annotation cannot be read, and is taken for `never`.
    pub fault: Option<Finding>,
}

impl Consent {
    pub fn of(cluster: &ClusterState, pod: &Pod, policy: &Policy, accepted: &Accepted) -> Self {
        let standing = Self::standing(cluster, pod, policy);
        let is_accepted = standing.annotated.is_none()
            && !accepted.workloads.is_empty()
            && accepted.workloads.contains(&WorkloadPods::object_of(cluster, pod));
        if is_accepted {
            Self::for_one_workload(standing.downtime.max(Downtime::Brief), None)
        } else {
            standing
        }
    }

    /// Without any answer at a terminal. The pod's own annotation wins, then its workload's. Only `--downtime any`
    /// overrides them.
    pub fn standing(cluster: &ClusterState, pod: &Pod, policy: &Policy) -> Self {
        let annotation = annotation(cluster, pod).filter(|_| !policy.permits().last_resort);
        let Some((object, value)) = annotation else {
            return Self {
                downtime: policy.downtime,
                permits: policy.permits(),
                annotated: None,
                fault: None,
            };
        };
        match value.parse() {
            Ok(downtime) => Self::for_one_workload(downtime, Some(object)),
            Err(expected) => {
                let message = format!("its annotation {} is {value:?}: {expected}", keys::DOWNTIME);
                let remedy = Remedy::edit(&object).note("correct it; until then Decant treats it as never");
                let fault =
                    Finding::new(Code::BadAnnotation, Severity::Warning, object.clone(), message, remedy);
                Self { fault: Some(fault), ..Self::for_one_workload(Downtime::Never, Some(object)) }
            }
        }
    }

    /// Whoever names a workload knows of its marks, which a flag for all workloads does not show.
    fn for_one_workload(downtime: Downtime, annotated: Option<ObjectRef>) -> Self {
        let permits = downtime.permits();
        let permits = Permits { marked_replica: permits.brief_outage, ..permits };
        Self { downtime, permits, annotated, fault: None }
    }

    /// Whether the owner has spoken, so that nobody else is asked.
    pub fn is_the_owners(&self) -> bool {
        self.annotated.is_some()
    }

    /// What keeps a brief outage from being accepted.
    pub fn objection(&self) -> String {
        match self.annotated {
            None => "--downtime is never".to_owned(),
            Some(_) => format!("the annotation {} allows no outage", keys::DOWNTIME),
        }
    }

    pub fn accept_a_brief_outage(&self) -> Remedy {
        match &self.annotated {
            None => Remedy::set([Setting::Downtime(Downtime::Brief)]).note("it accepts a brief outage"),
            Some(object) => Remedy::annotate(object, keys::DOWNTIME, Downtime::Brief)
                .note("only if its owner agrees: it accepts a brief outage in every drain"),
        }
    }
}

fn annotation<'a>(cluster: &'a ClusterState, pod: &'a Pod) -> Option<(ObjectRef, &'a str)> {
    if let Some(value) = pod.meta.annotations.get(keys::DOWNTIME) {
        return Some((pod.reference(), value));
    }
    let owner = cluster.workload_of(pod).map(|it| &it.meta).or_else(|| Some(&cluster.job_of(pod)?.meta))?;
    let value = owner.annotations.get(keys::DOWNTIME)?;
    Some((WorkloadPods::object_of(cluster, pod), value))
}

pub fn accept_any_outage() -> Remedy {
    Remedy::set([Setting::Downtime(Downtime::Any)])
        .note("it lets any workload here have an outage that may not end")
}
