//! The engine's findings are about one pod in one drain. This makes them fit a workload's whole upgrade.

use decant_model::objects::{Kind, ObjectRef};
use decant_model::time::Period;
use decant_rules::finding::{Code, Finding, ranked};
use decant_rules::remedy::Remedy;
use itertools::Itertools;

use super::options::{ForecastOptions, Strategy};
use super::report::Fate;

/// Nobody could look up a pod that only the simulation has created.
pub(super) fn without_simulated_pods(
    mut finding: Finding,
    workload: &ObjectRef,
    is_simulated: impl Fn(&ObjectRef) -> bool,
) -> Finding {
    let is_simulated_name = |word: &str| {
        let name = word.rsplit('/').next().unwrap_or(word).into();
        is_simulated(&ObjectRef {
            kind: Kind::Pod.name().into(),
            namespace: workload.namespace.clone(),
            name,
        })
    };
    let anonymous = |word: &str| match word.trim_end_matches([',', ';', ':', ')']) {
        name if is_simulated_name(name) => word.replacen(name, "(a new one)", 1),
        _ => word.to_owned(),
    };
    finding.message = finding
        .message
        .split(' ')
        .map(anonymous)
        .join(" ")
        .replace("replacement (a new one)", "a replacement");
    if finding.remedy.to_string().split(' ').any(is_simulated_name) {
        finding.remedy = Remedy::describe(workload);
    }
    if finding.object.kind == Kind::Pod.name() && is_simulated(&finding.object) {
        finding.message += " (this is a pod that the upgrade has created)";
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

/// Adds what a forecast knows and a drain does not.
fn with_hindsight(mut finding: Finding, start: Period, options: &ForecastOptions) -> Finding {
    let patience = options.roll.drain.policy.ready_timeout;
    let is_replaced = options.strategy == Strategy::Replace;
    match finding.code {
        Code::ReplacementNotReady if start >= patience => {
            finding.message =
                format!("its pods take {start} to start, and a replacement is given only {patience}");
            finding.remedy = Remedy::advice("raise --ready-timeout above that");
        }
        Code::PodPinned if is_replaced => finding.message += "; a node that is replaced never is",
        Code::VolumePinned if is_replaced => {
            finding.message += "; a node that is replaced never is, and the data on its disks goes with it";
        }
        _ => {}
    }
    finding
}
