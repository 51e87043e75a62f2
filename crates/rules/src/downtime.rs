//! What `--downtime` says about a workload's last ready pod.

use decant_model::objects::Pod;
use decant_model::policy::Downtime;

use crate::finding::{Code, Finding, Severity};
use crate::route::EvictReason;
use crate::workload_pods::WorkloadPods;

/// A warning if the pod may be evicted, a blocker if it must stay. `has_room` is asked only if it matters.
pub fn last_ready(
    replicas: &WorkloadPods<'_>,
    pod: &Pod,
    downtime: Downtime,
    plain: &EvictReason,
    has_room: impl FnOnce() -> bool,
) -> Finding {
    let objection = match (downtime, plain) {
        (Downtime::Any, _) => None,
        (_, EvictReason::Unsettled(_)) => {
            Some(("it cannot be replaced first until the workload settles", Downtime::Any))
        }
        (Downtime::Never, _) => Some(("--downtime is never", Downtime::Brief)),
        (Downtime::Brief, _) => (!has_room()).then_some(("there is nowhere for it to go", Downtime::Any)),
    };
    let subject = format!("pod {} is its last ready one", pod.meta.name);
    let (severity, message, remedy) = match objection {
        Some((reason, looser)) => (
            Severity::Blocking,
            format!("{subject}, and {reason}"),
            format!("--downtime={looser}  # add this flag to accept the outage"),
        ),
        None => (
            Severity::Warning,
            format!("{subject}, so it is down until the replacement starts"),
            "--downtime=never  # add this flag to keep such pods".to_owned(),
        ),
    };
    Finding::new(Code::LastReadyPod, severity, replicas.object.clone(), message, remedy)
}
