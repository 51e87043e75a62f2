//! What would hinder a drain of any cluster that runs these workloads. It knows no nodes.

use decant_model::labels::Selector;
use decant_model::objects::{Budget, Claim, Kind, Meta, Pod, PodTerm, Spread, Stored};
use decant_model::policy::Policy;
use decant_model::text::count;
use decant_model::{Name, keys};
use itertools::Itertools;

use crate::budget::faults;
use crate::consent::Consent;
use crate::finding::{Code, Finding, Severity, ranked};
use crate::method::{self, Wish};
use crate::remedy::Remedy;
use crate::view::ClusterView;
use crate::workload_pods::WorkloadPods;
use crate::{advice, budget_report};

type Rule = for<'a> fn(&ClusterView<'a>, &'a Pod) -> Option<Finding>;

/// Each is asked about one pod of each workload.
const WORKLOAD_RULES: [Rule; 6] =
    [bad_annotation, stays_on_its_node, must_go_down, hard_spread, tolerates_cordon, no_readiness_probe];

pub fn findings(view: &ClusterView<'_>) -> Vec<Finding> {
    let cluster = view.cluster;
    let mut findings: Vec<Finding> = cluster.all::<Budget>().flat_map(|it| of_budget(view, it)).collect();
    let pods = cluster.all::<Pod>().filter(|pod| cluster.workload_of(pod).is_some());
    for pod in pods.unique_by(|pod| WorkloadPods::id_of(cluster, pod)) {
        let found = WORKLOAD_RULES.iter().filter_map(|rule| rule(view, pod));
        findings.extend(found.filter(|finding| !is_ignored_by(view, pod, finding.code)));
    }
    ranked(&findings)
}

fn ignores(meta: &Meta, code: Code) -> bool {
    let codes = meta.annotations.get(keys::IGNORE).into_iter().flat_map(|list| list.split(','));
    codes.map(str::trim).contains(&code.entry().name)
}

fn is_ignored_by(view: &ClusterView<'_>, pod: &Pod, code: Code) -> bool {
    ignores(&pod.meta, code) || view.cluster.workload_of(pod).is_some_and(|it| ignores(&it.meta, code))
}

/// The change belongs in the manifest, so no command would do.
fn with_advice(finding: Finding, advice: &str) -> Finding {
    Finding { remedy: Remedy::advice(advice), ..finding }
}

fn of_budget<'a>(view: &ClusterView<'a>, budget: &'a Budget) -> Vec<Finding> {
    let pods = &view.budget(budget).pods;
    if covers_nothing_to_drain(view, budget) {
        return Vec::new();
    }
    let has_lasting_pods = pods.iter().any(|pod| pod.is_active());
    let mut findings = budget_report::report(view, budget).findings;
    // How many pods a Job will have, nothing here says.
    findings
        .retain(|it| has_lasting_pods || !matches!(it.code, Code::BudgetUnreachable | Code::BudgetExhausted));
    findings.retain(|it| {
        !ignores(&budget.meta, it.code) && !pods.iter().any(|pod| is_ignored_by(view, pod, it.code))
    });
    findings.into_iter().map(|finding| for_a_manifest(view, budget, finding)).collect()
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

fn for_a_manifest<'a>(view: &ClusterView<'a>, budget: &'a Budget, finding: Finding) -> Finding {
    let (severity, advice) = match finding.code {
        Code::BudgetZero | Code::BudgetUnreachable if is_meant_to_be_opened(view, budget) => {
            (Severity::Info, "none needed where Decant drains, or its operator runs")
        }
        Code::BudgetZero | Code::BudgetUnreachable if view.budget(budget).full_strength() > 1 => {
            (Severity::Blocking, "use maxUnavailable: 1")
        }
        Code::BudgetZero | Code::BudgetUnreachable => {
            (Severity::Blocking, "run a second replica, and use maxUnavailable: 1")
        }
        Code::BudgetOverlap => (finding.severity, "narrow a selector, or keep only one of the budgets"),
        Code::BudgetSyncFailed => {
            (finding.severity, "give those pods labels that the selector does not match")
        }
        _ => (finding.severity, "correct the selector, unless its pods come from elsewhere"),
    };
    with_advice(finding.at(severity), advice)
}

/// An extra pod opens it, and its workloads have asked for one.
fn is_meant_to_be_opened<'a>(view: &ClusterView<'a>, budget: &'a Budget) -> bool {
    let counted = view.budget(budget);
    let is_opted_in = |pod: &&'a Pod| {
        let wish = view.cluster.workload_of(pod).map(method::wish);
        matches!(wish, Some(Ok((Some(Wish::Handover | Wish::Always | Wish::Scale), _))))
            && method::choose(view, &view.workload_pods(pod), pod).is_ok()
    };
    faults::unreachable(&counted, true).is_none()
        && counted.pods.iter().filter(|pod| pod.is_active()).all(is_opted_in)
}

fn bad_annotation<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    let of_surge = method::wish(view.cluster.workload_of(pod)?).err();
    let fault = of_surge.or_else(|| Consent::standing(view.cluster, pod, &Policy::default()).fault)?;
    Some(with_advice(Finding { object: view.workload_pods(pod).object.clone(), ..fault }, "correct it"))
}

fn stays_on_its_node<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    if let Some(bound) = advice::bound_by_template(view, pod) {
        return Some(with_advice(bound, "remove nodeName"));
    }
    let message =
        "its node selector or affinity names one node, so it is down for as long as that node is out";
    let remedy = Remedy::advice("let it choose other nodes, unless its data is on that one");
    let workload = view.workload_pods(pod).object.clone();
    pod.needs
        .names_one_node()
        .then(|| Finding::new(Code::PodPinned, Severity::Warning, workload, message, remedy))
}

/// All its pods are on one node, and no replacement may start first.
fn must_go_down<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    let replicas = view.workload_pods(pod);
    let cause = method::choose(view, &replicas, pod).err().filter(|it| it.code == Code::NoSecondCopy)?;
    let claim = |name: &Name| view.cluster.get::<Claim>(&pod.meta.namespace, name);
    let is_about_a_claim = cause.object.kind == Claim::KIND.name();
    // A claim that is not among the manifests may well be ReadWriteMany.
    if is_about_a_claim && claim(&cause.object.name).is_none() {
        return None;
    }
    let shares_a_node = pod.claims.iter().filter_map(claim).any(|claim| claim.exclusive_mode().is_some());
    let pods = match replicas.desired()? {
        1 => "its only pod",
        _ if shares_a_node => "all its pods, which share a node for their claim,",
        _ => return None,
    };
    let subject = if is_about_a_claim { format!("{}: ", cause.object) } else { String::new() };
    let message =
        format!("a drain must take {pods} down before a replacement starts: {subject}{}", cause.message);
    let remedy =
        Remedy::advice("run two replicas that can be on different nodes, or let a second copy start first");
    Some(Finding::new(Code::LastReadyPod, Severity::Warning, replicas.object.clone(), message, remedy))
}

fn hard_spread<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    let neighbours = pod.neighbours.as_ref()?;
    let replicas = view.workload_pods(pod);
    let desired = replicas.desired().filter(|desired| *desired > 1)?;
    let is_own =
        |selector: &Option<Selector>| selector.as_ref().is_some_and(|it| it.matches(&pod.meta.labels));
    let repels_itself = |term: &PodTerm| term.topology_key == keys::HOSTNAME && is_own(&term.label_selector);
    let counts_cordoned_nodes = |spread: &Spread| {
        spread.topology_key == keys::HOSTNAME
            && is_own(&spread.selector)
            && !spread.honours_taints
            && spread.max_skew < desired
    };
    let (message, advice) = if neighbours.anti_affinity.iter().any(repels_itself) {
        let needed = count(desired.saturating_add(1), "suitable node");
        (
            format!(
                "its required anti-affinity allows one pod to a node, so a drain leaves one Pending unless there are {needed}"
            ),
            "make the rule a preference, or keep a spare node",
        )
    } else if neighbours.spread.iter().any(counts_cordoned_nodes) {
        (
            "its DoNotSchedule spread counts a cordoned node as an empty one, so once the other nodes have their share, a drained pod can go nowhere".to_owned(),
            "set nodeTaintsPolicy: Honor, or whenUnsatisfiable: ScheduleAnyway",
        )
    } else {
        return None;
    };
    Some(Finding::new(
        Code::HardSpread,
        Severity::Warning,
        replicas.object.clone(),
        message,
        Remedy::advice(advice),
    ))
}

fn tolerates_cordon<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    let finding =
        pod.tolerates_cordon().then(|| advice::tolerates_cordon(&view.workload_pods(pod).object))?;
    Some(with_advice(finding, "narrow the toleration"))
}

fn no_readiness_probe<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    Some(with_advice(advice::no_readiness_probe(view, pod)?.at(Severity::Warning), "add a readiness probe"))
}
