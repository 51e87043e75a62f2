//! What holds a node's drainer. What stops kubectl need not stop Decant, so each is judged as it works.

use std::cell::LazyCell;
use std::sync::Arc;

use decant_engine::drain::DrainOptions;
use decant_model::filters::{Accepted, Filters};
use decant_model::keys;
use decant_model::marks::{Handover, HookRun, Intent, NodeStage, Surge};
use decant_model::objects::{Node, ObjectRef, Phase, Pod, Stored, StoredFinding};
use decant_model::policy::Policy;
use decant_model::text::{count, join, shell_word};
use decant_model::time::{Period, to_the_second};
use decant_rules::budget::allowance::{self, Extra};
use decant_rules::comeback;
use decant_rules::finding::advice;
use decant_rules::finding::{Code, Finding, Severity, ranked};
use decant_rules::harm::{losses, refusal};
use decant_rules::leaving::filters;
use decant_rules::leaving::pod_rules;
use decant_rules::remedy::Remedy;
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use itertools::Itertools;

use super::drainer::{self, Drainer};
use crate::plan::{self, NodePlan, PodAction};

/// More than Kubernetes' default grace period, which nobody would call stuck.
const LONG_GRACE: Period = Period::seconds(30);
/// A drain has begun to move pods well within this.
const QUIET: Period = Period::seconds(10);

pub(super) fn pods_to_go<'a>(view: &ClusterView<'a>, node: &Node, drainer: &Drainer<'_>) -> Vec<&'a Pod> {
    let is_taken = |pod: &&Pod| match drainer {
        Drainer::Other(_) => !pod.belongs_to_node(),
        _ => filters::skip_reason(view, pod, &Filters::default()).is_none(),
    };
    view.cluster
        .pods_on(&node.meta.name)
        .filter(|pod| pod.phase != Phase::Finished)
        .filter(is_taken)
        .collect()
}

pub(super) fn of(view: &ClusterView<'_>, node: &Node, drainer: &Drainer<'_>) -> Vec<Finding> {
    let pods = pods_to_go(view, node, drainer);
    let mut findings: Vec<Finding> = pods.iter().filter_map(|pod| slow_to_stop(view, pod)).collect();
    findings.extend(pods.iter().filter_map(|pod| failing_hook(view, pod)));
    match drainer {
        Drainer::NodeDrain(_, status) => findings.extend(status.findings.iter().filter_map(from_status)),
        Drainer::Roll(mark) if mark.turn.stage == NodeStage::Draining => {
            findings.extend(of_decant(view, node, true))
        }
        Drainer::Roll(_) => {}
        Drainer::Decant => findings.extend(of_decant(view, node, false)),
        // It has been cordoned to be looked at, and not to be drained.
        Drainer::Other(_) if node.is_skipped() => {}
        // It deletes the Node before its first eviction.
        Drainer::Other(_) if drainer.is_karpenter() && node.meta.deleted.is_none() => {
            let message =
                "Karpenter evicts nothing until the node that it has ordered in this one's place is ready";
            let remedy = Remedy::advice("none needed; `kubectl get nodeclaims` shows how far that node is");
            findings.push(Finding::new(
                Code::DrainerWaiting,
                Severity::Waiting,
                node.reference(),
                message,
                remedy,
            ));
        }
        Drainer::Other(_) => findings.extend(of_another(view, node, &pods, drainer)),
    }
    if findings.is_empty() {
        findings.extend(standstill(view, node, &pods, drainer));
    }
    // A stored finding can say what a fresh one does.
    ranked(&findings).into_iter().unique_by(|it| (it.code, it.object.clone())).collect()
}

/// Nothing that can be seen holds its pods, and yet none is leaving.
fn standstill<'a>(
    view: &ClusterView<'a>,
    node: &Node,
    pods: &[&'a Pod],
    drainer: &Drainer<'_>,
) -> Option<Finding> {
    let since = drainer::since(node, view.leaving_marker(node)?)?;
    let is_leaving =
        |pod: &&'a Pod| pod.is_terminating() || Intent::on(pod).is_some() || is_being_replaced(view, pod);
    if pods.is_empty() || pods.iter().any(is_leaving) || node.is_skipped() || QUIET.after(since) > view.now {
        return None;
    }
    let refused = pods.iter().find_map(|pod| refusing_webhooks(view, pod));
    if refused.is_some() && matches!(drainer, Drainer::Other(_)) {
        return refused;
    }
    let needs_consent = |pod: &&&Pod| {
        losses::of(view, pod, &Filters::default(), &Policy::default()).iter().any(Finding::blocks)
    };
    let cause = match (drainer, pods.iter().find(needs_consent)) {
        (Drainer::Other(_), Some(pod)) => {
            format!("kubectl refuses {} without --force or --delete-emptydir-data", pod.reference())
        }
        (Drainer::Other(_), None) => "perhaps nobody is draining it".to_owned(),
        (Drainer::Roll(mark), _) if mark.turn.stage != NodeStage::Draining => return None,
        (Drainer::Decant | Drainer::Roll(_), _) => {
            "its drain has ended, was killed, or is waiting for them".to_owned()
        }
        (Drainer::NodeDrain(..), _) => return None,
    };
    let message = format!("it still has {}, and none is leaving: {cause}", count(pods.len(), "pod"));
    let remedy =
        Remedy::decant(format!("plan {}", shell_word(&node.meta.name))).note("see what a drain would do now");
    Some(Finding::new(Code::LeftUnfinished, Severity::Warning, node.reference(), message, remedy))
}

/// A refusal leaves no trace in the cluster, so this names the webhooks that could be refusing.
fn refusing_webhooks(view: &ClusterView<'_>, pod: &Pod) -> Option<Finding> {
    let mut webhooks = comeback::webhooks_on_eviction(view, pod);
    webhooks.retain(|(_, webhook)| webhook.name != keys::GATE_WEBHOOK);
    let names = join(webhooks.iter().map(|(_, webhook)| &webhook.name), ", ");
    let message = format!(
        "it is not leaving, though no budget holds it; if its node is being drained, one of the webhooks on \
         evictions refuses: {names}"
    );
    let (configuration, _) = webhooks.first()?;
    let remedy = Remedy::describe(&ObjectRef::new(configuration.kind.name(), &configuration.meta))
        .note("the drainer's own log has the webhook's words");
    Some(Finding::new(Code::EvictionRefused, Severity::Blocking, pod.reference(), message, remedy))
}

fn failing_hook(view: &ClusterView<'_>, pod: &Pod) -> Option<Finding> {
    let run = HookRun::on(pod).filter(|run| !run.failure.is_empty() && pod.is_active())?;
    let workload = WorkloadPods::object_of(view.cluster, pod);
    Some(Finding::about(Code::HookFailed, Severity::Waiting, workload, run.failure))
}

fn slow_to_stop(view: &ClusterView<'_>, pod: &Pod) -> Option<Finding> {
    let grace_ends = pod.meta.deleted?;
    advice::stuck_terminating(view, pod).or_else(|| {
        let left = Period::seconds(Period::between(view.now, grace_ends).0.as_secs());
        let is_long = left > LONG_GRACE
            || pod.grace_seconds.is_some_and(|grace| Period::seconds(grace.into()) > LONG_GRACE);
        let message = format!(
            "it is shutting down, and its grace period lasts until {}, in {left}",
            to_the_second(grace_ends)
        );
        (is_long && left > Period::ZERO)
            .then(|| Finding::about(Code::PodTerminating, Severity::Waiting, pod.reference(), message))
    })
}

fn from_status(stored: &StoredFinding) -> Option<Finding> {
    let code = *Code::ALL.iter().find(|code| code.entry().name == stored.code)?;
    let severity =
        [Severity::Waiting, Severity::Blocking].into_iter().find(|it| it.to_string() == stored.severity)?;
    Some(Finding::new(
        code,
        severity,
        stored.object.clone(),
        &stored.message,
        Remedy::from_line(&stored.remedy),
    ))
}

fn plan_of(view: &ClusterView<'_>, node: &Node, options: &DrainOptions) -> Option<NodePlan> {
    plan::plan(view, &[vec![node.meta.name.clone()]], options).nodes.pop()
}

/// Its flags are known only from its moves. It would not have cordoned the node without consent for any data,
/// for hooks, and for the harm that is certain.
fn of_decant(view: &ClusterView<'_>, node: &Node, is_roll: bool) -> Vec<Finding> {
    let pods = || view.cluster.pods_on(&node.meta.name);
    let stored = pods().find_map(Handover::on).map(|mark| mark.policy);
    let policy = Policy { node_returns: is_roll, ..stored.unwrap_or_default() };
    let mut filters = Filters { force: true, delete_emptydir_data: true, hooks: true, ..Filters::default() };
    let asked_about = pods().filter(|pod| !refusal::of(view, pod, &filters, &policy).is_empty());
    let workloads = asked_about.map(|pod| WorkloadPods::object_of(view.cluster, pod)).collect();
    filters.accepted = Arc::new(Accepted { workloads, ..Accepted::default() });
    let options = DrainOptions { policy, filters, ..DrainOptions::default() };
    let Some(plan) = plan_of(view, node, &options) else { return Vec::new() };
    let findings = plan.pods.into_iter().flat_map(|pod| pod.findings).chain(plan.findings);
    findings.filter(|finding| finding.severity >= Severity::Waiting).collect()
}

fn of_another<'a>(
    view: &ClusterView<'a>,
    node: &Node,
    pods: &[&'a Pod],
    drainer: &Drainer<'_>,
) -> Vec<Finding> {
    // That drain could not have begun without these.
    let filters = Filters { force: true, delete_emptydir_data: true, ..Filters::default() };
    let policy = Policy { allow_zero_budgets: true, ..Policy::default() };
    let plan =
        LazyCell::new(|| plan_of(view, node, &DrainOptions { filters, policy, ..DrainOptions::default() }));
    let hold = |pod: &&'a Pod| {
        let is_opted_out = drainer.is_karpenter() && pod.meta.annotations.has(keys::DO_NOT_DISRUPT);
        match (pod_rules::do_not_disrupt(view, pod).filter(|_| is_opted_out), by_its_budget(view, pod)) {
            (Some(mark), _) => Some(mark.at(Severity::Waiting)),
            (None, Some(refusal)) if is_being_replaced(view, pod) => {
                let remedy = Remedy::advice("none needed: Decant is starting an extra pod, which opens it");
                Some(Finding { remedy, ..refusal.at(Severity::Waiting) })
            }
            (None, Some(refusal)) if refusal.blocks() => {
                let by_decant = plan.as_ref().and_then(|plan| drain_with_decant(view, plan, pod));
                Some(Finding { remedy: by_decant.unwrap_or(refusal.remedy), ..refusal })
            }
            (None, refusal) => refusal,
        }
    };
    pods.iter().filter_map(hold).collect()
}

/// Why the Eviction API would refuse the pod now.
fn by_its_budget<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> Option<Finding> {
    let policy = Policy::default();
    view.need_for(pod);
    allowance::blocker(view, pod, &policy, Extra::None)
        .filter(|_| allowance::would_refuse(view, pod, &policy))
}

/// `None` if Decant could not open the pod's budget either.
fn drain_with_decant(view: &ClusterView<'_>, plan: &NodePlan, pod: &Pod) -> Option<Remedy> {
    let planned =
        plan.pods.iter().find(|it| it.name == pod.meta.name && it.namespace == pod.meta.namespace)?;
    if !matches!(planned.action, PodAction::Handover | PodAction::Scale) {
        return None;
    }
    let needs = |code| {
        plan.pods
            .iter()
            .flat_map(|pod| &pod.findings)
            .any(|it| it.code == code && it.severity > Severity::Info)
    };
    let consents = [(Code::PodEmptyDir, " --delete-emptydir-data"), (Code::PodUnmanaged, " --force")];
    let flags: String = consents.into_iter().filter(|(code, _)| needs(*code)).map(|(_, flag)| flag).collect();
    let has_a_zero_budget =
        view.cluster.budgets_of(pod).iter().any(|it| it.limit.is_zero() && !it.is_standing());
    let consent = if has_a_zero_budget { " --allow-zero-budgets" } else { "" };
    let remedy = Remedy::decant(format!("drain {}{consent}{flags}", shell_word(&plan.name)))
        .note("Decant opens it with an extra pod; the other drain can go on running");
    Some(if flags.is_empty() { remedy } else { remedy.note("these flags accept losses, as kubectl's do") })
}

fn is_being_replaced<'a>(view: &ClusterView<'a>, pod: &'a Pod) -> bool {
    let replicas = view.workload_pods(pod);
    let surge = replicas.workload.and_then(|workload| Surge::on(&workload.meta));
    let deadlines =
        replicas.handovers().iter().map(|(_, mark)| mark.deadline).chain(surge.map(|it| it.deadline));
    deadlines.max().is_some_and(|deadline| deadline > view.now)
}
