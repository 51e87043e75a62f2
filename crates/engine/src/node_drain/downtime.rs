//! The downtime that a NodeDrain started with. Its place in the status also shows whether the CRD is up to date.

use decant_model::objects::{DrainStatus, NodeDrain, NodePhase};
use decant_model::policy::Downtime;

use super::admission::Hold;

/// The default of the version that stored none.
const ONCE_THE_DEFAULT: Downtime = Downtime::Brief;
pub(super) const OUTDATED: &str = "CrdOutdated";
const UPGRADE: &str = "decant crds | kubectl apply --server-side --force-conflicts -f -";

fn has_started(status: &DrainStatus) -> bool {
    status.nodes.iter().any(|node| node.phase != NodePhase::Queued)
}

/// What stands for `spec.downtime`. `flag` is the operator's.
pub(super) fn by_default(status: &DrainStatus, flag: Downtime) -> Downtime {
    if has_started(status) { status.downtime.unwrap_or(ONCE_THE_DEFAULT) } else { flag }
}

/// Why no node may start yet. `has_written` says that this process has stored a status.
///
/// An older CRD drops the fields that it lacks without a word: from the status, and from the spec as it is created.
pub(super) fn hold(drain: &NodeDrain, flag: Downtime, has_written: bool) -> Option<Hold> {
    let status = &drain.status;
    let was_outdated = status.observed_generation == drain.generation
        && status.conditions.iter().any(|condition| condition.reason == OUTDATED);
    let is_outdated = has_written && !status.conditions.is_empty() && status.downtime.is_none();
    if has_started(status) && (is_outdated || (was_outdated && status.downtime.is_none())) {
        Some(Hold::fault(
            OUTDATED,
            format!("the CRD is out of date, so no further node starts; run: {UPGRADE}"),
        ))
    } else if !has_started(status) && (is_outdated || was_outdated) {
        let message = format!(
            "the CRD was out of date, and may have dropped fields of the spec such as until or returnWhen; \
             run `{UPGRADE}`, and create this NodeDrain again"
        );
        Some(Hold::fault(OUTDATED, message))
    } else if status.downtime != Some(by_default(status, flag)) {
        Some(Hold::wait("Starting", "recording the downtime that it starts with"))
    } else {
        None
    }
}
