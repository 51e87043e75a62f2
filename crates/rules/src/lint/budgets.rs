//! What is wrong with a manifest's budgets.

use decant_model::filters::Filters;
use decant_model::objects::{Budget, Kind, Pod, Stored};
use decant_model::policy::Policy;

use super::terms::{Drainer, ignores, is_ignored_by, with_advice};
use crate::budget::report;
use crate::budget::{faults, named_members};
use crate::finding::{Code, Finding, Severity};
use crate::harm::outage;
use crate::leaving::method::{self, Method, Wish};
use crate::leaving::pod_rules;
use crate::remedy::Remedy;
use crate::view::ClusterView;

pub(super) fn of<'a>(view: &ClusterView<'a>, budget: &'a Budget, drainer: Drainer) -> Vec<Finding> {
    if covers_nothing_to_drain(view, budget) {
        return Vec::new();
    }
    let pods = &view.budget(budget).pods;
    let mut findings = faults_of(view, budget, drainer);
    if findings.is_empty() && pods.iter().any(|pod| pod.is_active()) {
        findings.extend(allows_all(view, budget, drainer).or_else(|| keeps_unhealthy_pods(view, budget)));
    }
    findings.retain(|it| {
        !ignores(&budget.meta, it.code) && !pods.iter().any(|pod| is_ignored_by(view, pod, it.code))
    });
    findings
}

/// Those that would hold a drain, and a selector that matches nothing.
pub(super) fn faults_of<'a>(view: &ClusterView<'a>, budget: &'a Budget, drainer: Drainer) -> Vec<Finding> {
    let has_lasting_pods = view.budget(budget).pods.iter().any(|pod| pod.is_active());
    let mut findings = report::report(view, budget).findings;
    // How many pods a Job will have, nothing here says.
    findings
        .retain(|it| has_lasting_pods || !matches!(it.code, Code::BudgetUnreachable | Code::BudgetExhausted));
    findings.into_iter().map(|finding| for_a_manifest(view, budget, finding, drainer)).collect()
}

/// It is over a DaemonSet, or over a workload that is scaled to nothing.
fn covers_nothing_to_drain<'a>(view: &ClusterView<'a>, budget: &'a Budget) -> bool {
    let pods = &view.budget(budget).pods;
    if !pods.is_empty() {
        return pods.iter().all(|pod| pod.belongs_to_node());
    }
    let objects = Kind::ALL.iter().flat_map(|kind| view.cluster.objects_in(*kind, &budget.meta.namespace));
    let mut templates = objects.filter_map(|object| object.as_workload()?.template_labels.as_ref());
    templates.any(|labels| budget.selects(labels))
}

fn for_a_manifest<'a>(
    view: &ClusterView<'a>,
    budget: &'a Budget,
    finding: Finding,
    drainer: Drainer,
) -> Finding {
    let counted = view.budget(budget);
    let (severity, advice) = match finding.code {
        Code::BudgetOverlap => (finding.severity, "narrow a selector, or keep only one of the budgets"),
        Code::BudgetSyncFailed => {
            (finding.severity, "give those pods labels that the selector does not match")
        }
        Code::BudgetMatchesNothing => {
            (finding.severity, "correct the selector, unless its pods come from elsewhere")
        }
        // All that is left is a budget that is closed with every pod ready.
        _ if is_opened_by_decant(view, budget, drainer) => {
            (Severity::Info, "none needed where Decant drains, or its operator runs")
        }
        _ if counted.pods.iter().all(|pod| pod.meta.controller.is_none()) => {
            (Severity::Blocking, "run its pods from a Deployment or a StatefulSet")
        }
        _ if named_members(budget).is_some() => {
            (Severity::Blocking, "select all of the set's members, and use maxUnavailable: 1")
        }
        _ if counted.full_strength() > 1 => (Severity::Blocking, "use maxUnavailable: 1"),
        _ if counted.pods.iter().any(|pod| outage::keeps_data(pod)) => {
            (Severity::Blocking, "use maxUnavailable: 1, and accept a gap in each drain")
        }
        _ => (Severity::Blocking, "run a second replica, and use maxUnavailable: 1"),
    };
    with_advice(finding.at(severity), advice)
}

/// An extra pod opens it. Beside kubectl, only a workload's annotation shows that Decant's operator is there to start one.
fn is_opened_by_decant<'a>(view: &ClusterView<'a>, budget: &'a Budget, drainer: Drainer) -> bool {
    let counted = view.budget(budget);
    let gets_an_extra_pod = |pod: &&'a Pod| {
        let wish = view.cluster.workload_of(pod).map(method::wish);
        let is_opted_in = matches!(wish, Some(Ok((Some(Wish::Handover | Wish::Always | Wish::Scale), _))));
        let may_open_it = match method::choose(view, &view.workload_pods(pod), pod) {
            Ok(Method::Handover { consents, .. }) => consents || !budget.limit.is_zero(),
            Ok(Method::Scale { .. }) => !budget.limit.is_zero() && named_members(budget).is_none(),
            Err(_) => false,
        };
        let is_marked = pod_rules::wait(view, pod, &Filters::default(), &Policy::default()).is_some();
        let is_asked = drainer == Drainer::Decant || (is_opted_in && !is_marked);
        may_open_it && is_asked && !pod.needs.names_one_node()
    };
    faults::unreachable(&counted, true).is_none()
        && counted.pods.iter().filter(|pod| pod.is_active()).all(gets_an_extra_pod)
}

/// Decant keeps a workload's last ready pod whatever its budget allows.
fn allows_all<'a>(view: &ClusterView<'a>, budget: &'a Budget, drainer: Drainer) -> Option<Finding> {
    let counted = view.budget(budget);
    let workloads = counted.pods.iter().map(|pod| view.workload_pods(pod));
    let mut replicated = workloads.filter(|it| it.desired() > Some(1));
    let exposed = replicated.find(|it| it.desired() <= Some(counted.tolerance()))?;
    let message = format!("spec.{} lets all the pods of {} be evicted at once", budget.limit, exposed.object);
    let severity = if drainer == Drainer::Kubectl { Severity::Warning } else { Severity::Info };
    let remedy = Remedy::advice("use maxUnavailable: 1");
    Some(Finding::new(Code::BudgetAllowsAll, severity, budget.reference(), message, remedy))
}

fn keeps_unhealthy_pods<'a>(view: &ClusterView<'a>, budget: &'a Budget) -> Option<Finding> {
    let can_be_unmet = view.budget(budget).status().desired_healthy > 0;
    let message =
        "spec.unhealthyPodEvictionPolicy is not set, so pods that keep crashing would block a drain";
    let remedy = Remedy::advice(
        "set it to AlwaysAllow, or to IfHealthyBudget if an unready pod must be left to recover",
    );
    let finding = Finding::new(Code::PodUnhealthy, Severity::Info, budget.reference(), message, remedy);
    (can_be_unmet && !budget.has_unhealthy_policy).then_some(finding)
}
