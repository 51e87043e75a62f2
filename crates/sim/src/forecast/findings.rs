//! Picks, from the engine's findings about single pods, those that a workload's whole upgrade is reported with.

use decant_model::objects::ObjectRef;
use decant_model::time::Period;
use decant_rules::finding::{Code, Finding, ranked};
use decant_rules::remedy::Remedy;

use super::options::{ForecastOptions, Strategy};
use super::report::Fate;

/// Nobody could look up a pod that only the simulation has created, so its workload stands for it.
pub(super) fn without_simulated_pods(
    mut finding: Finding,
    workload: &ObjectRef,
    is_simulated: impl Fn(&ObjectRef) -> bool,
) -> Finding {
    if finding.remedy.object().is_some_and(&is_simulated) {
        finding.remedy = Remedy::describe(workload);
    }
    if is_simulated(&finding.object) {
        finding.object = workload.clone();
    }
    finding
}

/// The gravest first, with one for each cause. `start` is how long the workload's pods take to start.
pub(super) fn for_report(
    all: &[Finding],
    fate: &Fate,
    start: Period,
    options: &ForecastOptions,
) -> Vec<Finding> {
    let mut findings = ranked(all.iter().filter(|finding| !is_needless(finding, all, fate)));
    // Consent to an outage is the last resort.
    findings.sort_by_key(|it| (!it.blocks(), it.blocks() && it.code.is_an_outage()));
    findings.into_iter().map(|finding| with_hindsight(finding, start, options)).collect()
}

fn is_needless(finding: &Finding, all: &[Finding], fate: &Fate) -> bool {
    let has = |code| all.iter().any(|other| other.code == code);
    match finding.code {
        Code::EvictionRefused => has(Code::BudgetOverlap),
        _ if finding.blocks() => false,
        // Most StatefulSets cannot run a second copy, and are none the worse for it.
        Code::NoSecondCopy => !fate.is_troubled() || has(Code::PodPinned) || has(Code::VolumePinned),
        // One more node would end it.
        Code::PodPinned | Code::VolumePinned => has(Code::NoRoom),
        _ => false,
    }
}

/// A forecast knows the cause of some findings better than a drain does.
fn with_hindsight(finding: Finding, start: Period, options: &ForecastOptions) -> Finding {
    let patience = options.roll.drain.policy.ready_timeout;
    let is_replaced = options.strategy == Strategy::Replace;
    match finding.code {
        Code::ReplacementNotReady if start >= patience => Finding {
            message: format!("its pods take {start} to start, and a replacement is given only {patience}"),
            remedy: Remedy::advice("raise --ready-timeout above that"),
            ..finding
        },
        Code::PodPinned if is_replaced => {
            let message = "its node selector or affinity names a node that is replaced, so it stays down";
            Finding { message: message.to_owned(), ..finding }
        }
        Code::VolumePinned if is_replaced => {
            let message =
                "only a node that is replaced reaches it, so its pod stays down and its data is lost";
            Finding { message: message.to_owned(), ..finding }
        }
        _ => finding,
    }
}
