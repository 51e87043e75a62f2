//! Turns a dry run into each pod's action and findings.

use decant_engine::drain::{DrainOptions, Task as _};
use decant_engine::moves::MoveMethod;
use decant_model::Name;
use decant_model::objects::{Kind, ObjectRef, Owner, Pod, Stored};
use decant_model::policy::{Policy, Until};
use decant_model::quantity::tally;
use decant_model::state::ClusterState;
use decant_rules::budget::allowance::{self, Extra};
use decant_rules::budget::{self, Answer, faults};
use decant_rules::comeback::parking;
use decant_rules::comeback::{self, Outlook};
use decant_rules::finding::advice;
use decant_rules::finding::{Code, Finding, Severity, ranked};
use decant_rules::fit::{Old, Placement};
use decant_rules::harm::{losses, refusal};
use decant_rules::leaving::hooks::Hooks;
use decant_rules::leaving::route::{self, Route};
use decant_rules::leaving::{filters, pod_rules};
use decant_rules::maintenance::not_back::NotBack;
use decant_rules::room::arrivals::InFlight;
use decant_rules::room::{lack, quota};
use decant_rules::view::ClusterView;
use decant_rules::workload::WorkloadPods;
use decant_rules::workload::{leaders, settled};
use itertools::Itertools;

use super::dry_run::DryRun;
use super::history::MoveHistory;
use super::report::{NodePlan, PodAction, PodPlan};
use crate::cluster::Setback;
use crate::verdict::Verdict;

/// `view` is the cluster before the drain.
pub(super) fn nodes(
    view: &ClusterView<'_>,
    names: &[Name],
    options: &DrainOptions,
    run: &DryRun,
) -> Vec<NodePlan> {
    let drain = run.drain();
    let explain_node = |(name, blockers): (&Name, Vec<&Finding>)| {
        // A surge or a handover that cannot be wound up blocks a drain even though its node is empty.
        let leftovers = drain.progress().iter().filter(|progress| progress.node == *name);
        let blockers = blockers.into_iter().chain(leftovers.flat_map(|progress| &progress.findings));
        node(view, name, options, run, blockers.filter(|finding| finding.blocks()))
    };
    names.iter().zip(drain.node_findings()).map(explain_node).collect()
}

fn node<'f>(
    view: &ClusterView<'_>,
    name: &Name,
    options: &DrainOptions,
    run: &DryRun,
    blockers: impl Iterator<Item = &'f Finding>,
) -> NodePlan {
    let cluster = view.cluster;
    let mut pods: Vec<_> = cluster.pods_on(name).map(|it| pod(view, it, options, run)).collect();
    pods.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));

    let is_told = |blocker: &Finding| {
        let mut told = cluster.pods_on(name).filter_map(|pod| run.history.of(name, &pod.reference()));
        told.any(|history| history.last_findings.contains(blocker))
    };
    let unused_volumes = cluster.node(name).map(|node| parking::unused_local_volumes(view, node));
    let untold: Vec<_> = blockers.filter(|blocker| !is_told(blocker)).collect();
    let not_back: Vec<_> = run.not_back.iter().filter(|workload| workload.node == *name).cloned().collect();
    let unreplaced: Vec<_> =
        not_back.iter().filter(|_| options.policy.until == Until::Replaced).map(never_replaced).collect();
    let findings = ranked(untold.into_iter().chain(&unreplaced).chain(unused_volumes.iter().flatten()));

    let is_outage = |it: &&Finding| it.code.is_an_outage() && it.severity == Severity::Warning;
    let outages = run.history.warnings_on(name).filter(is_outage).map(|it| it.object.clone()).collect();
    // A Job has no count of ready pods to come back to.
    let set_back = cluster.pods_on(name).filter(|pod| run.cluster().setback_of(pod).is_some());
    let stranded = tally(set_back.filter(|pod| !view.workload_pods(pod).is_replicated));
    let short: i32 = not_back.iter().map(|workload| workload.wanted - workload.ready).sum();
    NodePlan {
        name: name.clone(),
        verdict: Verdict::of(pods.iter().flat_map(|pod| &pod.findings).chain(&findings)),
        pinned_by: cluster.pods_on(name).flat_map(|pod| pins(view, pod)).collect(),
        findings,
        outages,
        not_back,
        pods_with_nowhere_to_go: short + stranded,
        elections: run.cluster().elections().iter().filter(|it| it.node == *name).count(),
        pods,
    }
}

fn never_replaced(workload: &NotBack) -> Finding {
    let message =
        format!("the drain would wait in vain, with {} of {} pods ready", workload.ready, workload.wanted);
    Finding::about(Code::TimedOut, Severity::Blocking, workload.workload.clone(), message)
}

/// What makes a node autoscaler pass over the pod's node.
fn pins(view: &ClusterView<'_>, pod: &Pod) -> Vec<ObjectRef> {
    let cluster = view.cluster;
    let is_refused = matches!(budget::predict(cluster, pod), Answer::Exhausted | Answer::Overlap);
    let budgets = if is_refused && !pod.belongs_to_node() { cluster.budgets_of(pod) } else { Vec::new() };
    let opted_out = pod_rules::do_not_disrupt(view, pod).map(|finding| finding.object);
    budgets.iter().map(|budget| budget.reference()).chain(opted_out).collect()
}

fn pod<'a>(view: &ClusterView<'a>, pod: &'a Pod, options: &DrainOptions, run: &DryRun) -> PodPlan {
    let workload = WorkloadPods::object_of(view.cluster, pod);
    let hooks = Hooks::due(view.cluster, pod).ok().flatten();
    let hooks = hooks.filter(|_| options.clone().presuming_hooks().filters.hooks).map(Box::new);
    let plan = |action, findings| PodPlan {
        is_leader: leaders::is_leader(view, pod),
        hooks: hooks.filter(|_| action != PodAction::Skip),
        namespace: pod.meta.namespace.clone(),
        name: pod.meta.name.clone(),
        workload,
        action,
        findings,
    };
    if filters::skip_reason(view, pod, &options.filters).is_some() {
        return plan(PodAction::Skip, Vec::new());
    }
    let mut findings = Vec::new();
    if options.deadline.is_some()
        || !pod_rules::is_left_to_finish(view, pod, &options.filters, &options.policy)
    {
        findings.extend(losses::of(view, pod, &options.filters, &options.policy));
    }
    if !pod.is_terminating() {
        findings.extend(advice::notes(view, pod));
    }
    if options.deadline.is_none() {
        findings.extend(refusal::of(view, pod, &options.filters, &options.policy));
    }
    let (action, from_drain) = fate(view, pod, options, run);
    findings.extend(from_drain);
    if findings.iter().any(|finding| finding.severity >= Severity::Waiting) {
        findings.extend(allowance::governing(view, pod, &options.policy).and_then(faults::operator_managed));
    }
    let findings: Vec<_> =
        ranked(&findings).into_iter().unique_by(|finding| (finding.code, of_a_bystander(finding))).collect();
    plan(if findings.iter().any(Finding::blocks) { PodAction::Blocked } else { action }, findings)
}

/// One finding of each code is enough, unless they are about different victims.
fn of_a_bystander(finding: &Finding) -> Option<ObjectRef> {
    (finding.code == Code::Preemption || finding.code.is_an_outage()).then(|| finding.object.clone())
}

/// How the pod left in the dry run, or why it stayed.
fn fate<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    options: &DrainOptions,
    run: &DryRun,
) -> (PodAction, Vec<Finding>) {
    let policy = &options.policy;
    if has_unread_owner(view.cluster, pod) && !pod.is_terminating() {
        // The method depends on the owner, so only what no method could cure is certain.
        let blocker = allowance::blocker(view, pod, policy, Extra::Coming { opens_zero: true });
        return (PodAction::Evict, Vec::from_iter(blocker));
    }
    let unremarkable = MoveHistory::default();
    let history = run.history.of(&pod.node_name(), &pod.reference()).unwrap_or(&unremarkable);
    let at_end = run.cluster().state().get::<Pod>(&pod.meta.namespace, &pod.meta.name);
    let is_awaited = |it: &Pod| !filters::is_waited_out(it, &options.filters, run.cluster().now());
    if !history.is_deferred && at_end.is_some_and(|it| it.meta.uid == pod.meta.uid && is_awaited(it)) {
        return (PodAction::Blocked, why_it_stays(view, pod, policy, history, run));
    }
    let mut findings = [&history.warnings[..], &history.waits[..]].concat();
    if history.method == Some(MoveMethod::Scale) {
        let surge = run.history.of(&pod.node_name(), &view.workload_pods(pod).object);
        findings.extend(surge.into_iter().flat_map(|surge| surge.warnings.clone()));
    }
    findings.extend(run.cluster().setback_of(pod).map(|setback| setback_finding(view, pod, setback)));
    if pod.is_active() && pod.meta.controller.is_some() && run.cluster().setback_of(pod).is_none() {
        findings
            .extend(Placement::new(view, &pod.node).doubt(pod).map(|doubt| lack::unknown(view, pod, doubt)));
    }
    (history.method.map_or(PodAction::Evict, PodAction::from), findings)
}

/// A drain stops at the first thing in a pod's way. A plan also tells those behind it.
fn why_it_stays<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    policy: &Policy,
    history: &MoveHistory,
    run: &DryRun,
) -> Vec<Finding> {
    let replicas = view.workload_pods(pod);
    let mut findings = history.last_findings.clone();
    // A cordon that is refused is the node's own finding.
    let is_reached = run.cluster().state().node_of(pod).is_none_or(|node| node.cordoned);
    if is_reached && !findings.iter().any(Finding::blocks) {
        let message = "the drain would go on waiting for it";
        findings.push(Finding::about(Code::TimedOut, Severity::Blocking, pod.reference(), message));
    }
    if pod.is_ready() {
        if let Route::Wait(_) | Route::Barred(_) | Route::Stay(_) = route::choose(view, pod, policy) {
            findings.extend(allowance::blocker(view, pod, policy, Extra::Coming { opens_zero: true }));
            findings.extend(settled::rollout_blocker(&replicas, pod));
        }
        let setback = replicas.pods.iter().find_map(|sibling| run.cluster().setback_of(sibling));
        findings.extend(setback.map(|setback| setback_finding(view, pod, setback)));
    }
    findings
}

fn setback_finding<'a>(view: &ClusterView<'a>, pod: &'a Pod, setback: &Setback) -> Finding {
    let obstacle = || {
        let obstacle = comeback::obstacle_besides_room(view, pod, &InFlight::default())?;
        (obstacle.outlook != Outlook::Clearing).then_some(obstacle.finding)
    };
    match setback {
        Setback::Unschedulable(objections) => {
            obstacle().unwrap_or_else(|| lack::no_room(view, pod, objections))
        }
        Setback::Refused(refusal) => {
            obstacle().or_else(|| quota::exceeded(view, pod, Old::Running, &[])).unwrap_or_else(|| {
                let message = format!("its replacement would not be admitted: {refusal}");
                Finding::about(
                    Code::ReplacementRefused,
                    Severity::Warning,
                    view.workload_pods(pod).object.clone(),
                    message,
                )
            })
        }
    }
}

fn has_unread_owner(cluster: &ClusterState, pod: &Pod) -> bool {
    let namespace = &pod.meta.namespace;
    let owners = [pod.meta.controller.as_deref(), cluster.top_owner(pod)].into_iter().flatten();
    let mut kinds = owners.filter_map(Owner::workload_kind);
    kinds.any(|kind| {
        !cluster.knows(Kind::Pod, namespace) || (kind != Kind::CustomOwner && !cluster.knows(kind, namespace))
    })
}
