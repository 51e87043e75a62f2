//! What is wrong with a manifest's workloads and bare pods.

use decant_model::filters::Filters;
use decant_model::labels::Selector;
use decant_model::objects::{Claim, ObjectRef, Pod, PodTerm, Spread, Stored};
use decant_model::policy::Policy;
use decant_model::text::{count, join};
use decant_model::{Name, keys};

use super::budgets;
use super::terms::{Drainer, is_ignored_by, with_advice};
use crate::finding::advice;
use crate::finding::{Code, Finding, Severity};
use crate::harm::consent::Consent;
use crate::harm::{losses, outage};
use crate::leaving::hooks::Hooks;
use crate::leaving::method;
use crate::leaving::pod_rules::{self, Awaited};
use crate::remedy::Remedy;
use crate::view::ClusterView;
use crate::workload::leaders;

/// One pod, which stands for its workload.
struct Linted<'v, 'a> {
    view: &'v ClusterView<'a>,
    pod: &'a Pod,
    drainer: Drainer,
}

type Rule = fn(&Linted<'_, '_>) -> Option<Finding>;

const RULES: [Rule; 10] = [
    bad_annotation,
    bad_hook,
    bad_leader_selector,
    bare_pod,
    empty_dir,
    never_finishes,
    availability,
    hard_spread,
    tolerates_cordon,
    no_readiness_probe,
];

pub(super) fn of<'a>(view: &ClusterView<'a>, pod: &'a Pod, drainer: Drainer) -> Vec<Finding> {
    if drainer == Drainer::Decant && pod_rules::is_skipped(view.cluster, pod) {
        return Vec::new();
    }
    let linted = Linted { view, pod, drainer };
    let found = RULES.iter().filter_map(|rule| rule(&linted));
    let found = found.map(|finding| Finding { object: linted.workload(), ..finding });
    found.filter(|finding| !is_ignored_by(view, pod, finding.code)).collect()
}

impl Linted<'_, '_> {
    fn workload(&self) -> ObjectRef {
        self.view.workload_pods(self.pod).object.clone()
    }

    fn finding(&self, code: Code, severity: Severity, message: impl Into<String>, advice: &str) -> Finding {
        Finding::new(code, severity, self.workload(), message, Remedy::advice(advice))
    }

    fn consent(&self) -> Consent {
        Consent::standing(self.view.cluster, self.pod, &Policy::default())
    }

    /// kubectl does the harm, and Decant refuses to unless it is accepted.
    fn severity_of_harm(&self, is_accepted: bool) -> Severity {
        if self.drainer == Drainer::Decant && !is_accepted { Severity::Blocking } else { Severity::Warning }
    }

    fn loss(&self, code: Code) -> Option<Finding> {
        let losses = losses::of(self.view, self.pod, &Filters::default(), &Policy::default());
        losses.into_iter().find(|loss| loss.code == code && loss.blocks())
    }
}

fn bad_annotation(linted: &Linted<'_, '_>) -> Option<Finding> {
    let of_surge = method::wish(linted.view.cluster.workload_of(linted.pod)?).err();
    Some(with_advice(of_surge.or_else(|| linted.consent().fault)?, "correct it"))
}

fn bad_hook(linted: &Linted<'_, '_>) -> Option<Finding> {
    let Linted { view, pod, .. } = *linted;
    let is_in_template = |key: &&str| pod.meta.annotations.has(key);
    if let Some(key) =
        [keys::BEFORE_EVICTION, keys::HEALTH_CHECK, keys::HOOK_CONTAINER].into_iter().find(is_in_template)
    {
        let message = format!("the annotation {key} is on its pods, where it does not count");
        let advice = "put it in the workload's own metadata.annotations";
        return Some(linted.finding(Code::BadAnnotation, Severity::Warning, message, advice));
    }
    let fault = Hooks::of(view.cluster, pod).err()?;
    Some(with_advice(fault.at(linted.severity_of_harm(false)), "correct it"))
}

fn bad_leader_selector(&Linted { view, pod, .. }: &Linted<'_, '_>) -> Option<Finding> {
    Some(with_advice(leaders::selector(view.cluster.workload_of(pod)?).err()?, "correct it"))
}

fn bare_pod(linted: &Linted<'_, '_>) -> Option<Finding> {
    Some(with_advice(linted.loss(Code::PodUnmanaged)?, "run it from a Deployment or a Job"))
}

fn empty_dir(linted: &Linted<'_, '_>) -> Option<Finding> {
    // kubectl reads no annotation that calls the data disposable.
    if linted.drainer == Drainer::Kubectl {
        let names = join(linted.pod.needs.empty_dirs.iter().map(|volume| &volume.name), ", ");
        let message =
            format!("kubectl drain refuses it without --delete-emptydir-data, for the emptyDir {names}");
        let advice =
            format!("if your drains have that flag, list this code in the annotation {}", keys::IGNORE);
        let is_refused = linted.pod.is_active()
            && !linted.pod.belongs_to_node()
            && !linted.pod.needs.empty_dirs.is_empty();
        return is_refused.then(|| linted.finding(Code::PodEmptyDir, Severity::Blocking, message, &advice));
    }
    let advice = format!(
        "a drain refuses it without --delete-emptydir-data; if the data may go, name the volumes in the annotation {}",
        keys::DISPOSABLE_VOLUMES
    );
    Some(with_advice(linted.loss(Code::PodEmptyDir)?, advice))
}

/// A replica that Decant is told to leave until it has finished. kubectl reads no such mark.
fn never_finishes(&Linted { view, pod, drainer }: &Linted<'_, '_>) -> Option<Finding> {
    if drainer == Drainer::Kubectl || pod_rules::will_finish(view.cluster, pod) {
        return None;
    }
    let wait = pod_rules::wait(view, pod, &Filters::default(), &Policy::default())?;
    let advice = match wait.awaited {
        Awaited::Time(_) => return None,
        Awaited::Consent => {
            format!("remove that mark, or consent to its move with the annotation {}", keys::DOWNTIME)
        }
        Awaited::End | Awaited::EndByFlag => "a replica never finishes, so remove that annotation".to_owned(),
    };
    Some(with_advice(wait.finding.at(Severity::Blocking), advice))
}

/// What a drain costs it. These are one cause in several words, so only the first is told, and a budget that blocks
/// comes before them all.
fn availability(linted: &Linted<'_, '_>) -> Option<Finding> {
    let Linted { view, pod, drainer } = *linted;
    if let Some(bound) = advice::bound_by_template(view, pod) {
        return Some(with_advice(bound, "remove nodeName"));
    }
    let budgets = view.cluster.budgets_of(pod);
    let mut faults = budgets.iter().flat_map(|budget| budgets::faults_of(view, budget, drainer));
    if pod.meta.controller.is_none()
        || faults.any(|fault| fault.blocks() && !is_ignored_by(view, pod, fault.code))
    {
        return None;
    }
    let rules: [Rule; 5] = [pinned, keeps_together, cannot_be_replaced_first, single_replica, no_budget];
    rules.iter().find_map(|rule| rule(linted).filter(|it| !is_ignored_by(view, pod, it.code)))
}

fn pinned(linted: &Linted<'_, '_>) -> Option<Finding> {
    let message =
        "its node selector or affinity names one node, so it is down for as long as that node is out";
    let advice = "let it choose other nodes, unless its data is on that one";
    let is_accepted = linted.consent().permits.lasting_outage;
    let severity =
        if must_leave_together(linted) { Severity::Blocking } else { linted.severity_of_harm(is_accepted) };
    linted.pod.needs.names_one_node().then(|| linted.finding(Code::PodPinned, severity, message, advice))
}

/// No new pod can start on another node for as long as an old one runs.
fn keeps_together(linted: &Linted<'_, '_>) -> Option<Finding> {
    let pod = linted.pod;
    let attracts_itself = |term: &PodTerm| {
        term.topology_key == keys::HOSTNAME
            && term.label_selector.as_ref().is_some_and(|it| it.matches(&pod.meta.labels))
    };
    pod.neighbours.as_ref()?.affinity.iter().find(|term| attracts_itself(term))?;
    let severity = match must_leave_together(linted) {
        true => Severity::Blocking,
        false => linted.severity_of_harm(linted.consent().permits.brief_outage),
    };
    let message =
        "its required pod affinity keeps its pods on one node, so a drain must take them all down at once";
    Some(linted.finding(Code::MoveTogether, severity, message, "make the rule a preference"))
}

/// Whether a budget would hold the last of its pods, if none can start before all have gone.
fn must_leave_together(&Linted { view, pod, .. }: &Linted<'_, '_>) -> bool {
    let desired = view.workload_pods(pod).desired();
    view.cluster
        .budgets_of(pod)
        .into_iter()
        .any(|budget| Some(view.budget(budget).tolerance().max(1)) < desired)
}

/// All its pods are on one node, and no replacement may start first.
fn cannot_be_replaced_first(linted: &Linted<'_, '_>) -> Option<Finding> {
    let Linted { view, pod, .. } = *linted;
    let replicas = view.workload_pods(pod);
    let cause = method::choose(view, &replicas, pod).err()?;
    let claim = |name: &Name| view.cluster.get::<Claim>(&pod.meta.namespace, name);
    let shares_a_node = pod.claims.iter().filter_map(claim).any(|claim| claim.exclusive_mode().is_some());
    let pods = match replicas.desired()? {
        1 => "its only pod",
        _ if shares_a_node => "all its pods, which share a node for their claim,",
        _ => return None,
    };
    let is_about_a_claim = cause.object.kind == Claim::KIND.name();
    let subject = if is_about_a_claim { format!("{}: ", cause.object) } else { String::new() };
    let message =
        format!("a drain must take {pods} down before a replacement starts: {subject}{}", cause.message);
    // A claim that is not among the manifests may well be ReadWriteMany.
    let is_unsure = is_about_a_claim && claim(&cause.object.name).is_none();
    let severity = match must_leave_together(linted) {
        true => Severity::Blocking,
        false => linted.severity_of_harm(is_unsure || linted.consent().permits.brief_outage),
    };
    let mut finding = linted.finding(Code::LastReadyPod, severity, message, outage::how_to_stay_up(pod));
    if linted.drainer == Drainer::Decant && !linted.consent().permits.brief_outage {
        finding.remedy =
            finding.remedy.note(format!("the annotation {}: brief accepts the gap", keys::DOWNTIME));
    }
    Some(finding)
}

/// A budget that is closed until an extra pod runs keeps it up under any drainer.
fn single_replica(linted: &Linted<'_, '_>) -> Option<Finding> {
    let Linted { view, pod, drainer } = *linted;
    let is_guarded =
        view.cluster.budgets_of(pod).into_iter().any(|budget| view.budget(budget).tolerance() <= 0);
    if drainer == Drainer::Decant || is_guarded || view.workload_pods(pod).desired() != Some(1) {
        return None;
    }
    let message = "kubectl evicts its only pod before a replacement has started";
    let advice = match outage::keeps_data(pod) {
        true => outage::how_to_stay_up(pod),
        false => "run a second replica under a budget, or drain with Decant",
    };
    Some(linted.finding(Code::LastReadyPod, Severity::Warning, message, advice))
}

/// Decant keeps a last ready pod and a majority without one.
fn no_budget(linted: &Linted<'_, '_>) -> Option<Finding> {
    let Linted { view, pod, drainer } = *linted;
    let replicas = view.workload_pods(pod);
    let desired = replicas.desired().filter(|desired| *desired > 1)?;
    let message = format!("it has no budget, so kubectl may evict all {desired} of its pods at once");
    let severity = if drainer == Drainer::Kubectl { Severity::Warning } else { Severity::Info };
    let has_none = replicas.pods.iter().all(|pod| view.cluster.budgets_of(pod).is_empty());
    has_none
        .then(|| linted.finding(Code::BudgetMissing, severity, message, "add one, with maxUnavailable: 1"))
}

fn hard_spread(&Linted { view, pod, .. }: &Linted<'_, '_>) -> Option<Finding> {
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

/// kubectl ends once it has evicted the pod, and Decant does not while a replacement is on the node.
fn tolerates_cordon(linted: &Linted<'_, '_>) -> Option<Finding> {
    let is_replica = linted.view.workload_pods(linted.pod).is_replicated;
    let finding = advice::tolerates_cordon(&linted.workload()).at(linted.severity_of_harm(false));
    (is_replica && linted.pod.tolerates_cordon()).then(|| with_advice(finding, "narrow the toleration"))
}

fn no_readiness_probe(&Linted { view, pod, .. }: &Linted<'_, '_>) -> Option<Finding> {
    Some(with_advice(advice::no_readiness_probe(view, pod)?.at(Severity::Warning), "add a readiness probe"))
}
