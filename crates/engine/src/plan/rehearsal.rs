//! Moves one group of nodes' pods on paper, spending a private copy of each budget and of each node's room.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use decant_model::Name;
use decant_model::marks::{Handover, Surge};
use decant_model::objects::{Budget, Kind, ObjectRef, Pod, Stored};
use decant_model::policy::{Filters, Policy};
use decant_model::text::count;
use decant_rules::budget::{self, Answer, faults};
use decant_rules::finding::{Code, Finding, Severity, ranked};
use decant_rules::fit::{Old, Placement, Room};
use decant_rules::route::{self, EvictReason, Route};
use decant_rules::view::ClusterView;
use decant_rules::{advice, allowance, downtime, filters, method, room, settled};

use super::{Intent, NodePlan, PodPlan, Verdict};

pub(super) struct Rehearsal<'s, 'a> {
    view: &'s ClusterView<'a>,
    nodes: &'s [Name],
    policy: &'s Policy,
    filters: &'s Filters,
    placement: Placement<'s, 'a>,
    spent: HashMap<(&'a Name, &'a Name), Spent>,
    /// Ready pods, by family, that go with no replacement.
    lost: HashMap<Name, i32>,
}

/// The evictions that a budget has been asked for.
#[derive(Default)]
struct Spent {
    evicted: i32,
    /// Those that no replacement makes good.
    for_good: i32,
}

impl<'s, 'a> Rehearsal<'s, 'a> {
    pub fn new(
        view: &'s ClusterView<'a>,
        nodes: &'s [Name],
        policy: &'s Policy,
        filters: &'s Filters,
    ) -> Self {
        let placement = Placement::new(view, nodes);
        Self { view, nodes, policy, filters, placement, spent: HashMap::new(), lost: HashMap::new() }
    }

    pub fn run(mut self) -> Vec<NodePlan> {
        self.nodes.iter().map(|node| self.node(node)).collect()
    }

    fn node(&mut self, name: &Name) -> NodePlan {
        let mut pods: Vec<_> = self.view.cluster.pods_on(name).collect();
        // Large pods first, since the scheduler spreads small ones and we pack them.
        let size = |pod: &Pod| Reverse((pod.needs.requests.get("cpu"), pod.needs.requests.get("memory")));
        pods.sort_by_cached_key(|pod| (pod.is_system_critical(), size(pod)));
        let pinned_by = pods.iter().flat_map(|pod| self.pins(pod)).collect();
        let mut pods: Vec<_> = pods.into_iter().map(|pod| self.pod(pod)).collect();
        pods.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        let findings = self
            .view
            .cluster
            .node(name)
            .map(|node| room::unused_local_volumes(self.view, node))
            .unwrap_or_default();
        NodePlan { name: name.clone(), verdict: Verdict::of(&pods), pinned_by, findings, pods }
    }

    fn pins(&self, pod: &Pod) -> BTreeSet<ObjectRef> {
        let cluster = self.view.cluster;
        let is_refused = matches!(budget::predict(cluster, pod), Answer::Exhausted | Answer::Overlap);
        let budgets = if is_refused && !pod.belongs_to_node() { cluster.budgets_of(pod) } else { Vec::new() };
        let opted_out = advice::do_not_disrupt(pod).map(|finding| finding.object);
        budgets.iter().map(|budget| budget.reference()).chain(opted_out).collect()
    }

    fn pod(&mut self, pod: &'a Pod) -> PodPlan {
        let view = self.view;
        let mut findings = Vec::new();
        let mut action = Intent::Skip;
        if filters::skip_reason(pod, self.filters, view.now).is_none() {
            findings = filters::losses(pod, self.filters);
            findings.extend(advice::stuck_terminating(view, pod));
            action = if pod.is_terminating() { Intent::Evict } else { self.intent(pod, &mut findings) };
        }
        if findings.iter().any(Finding::blocks) {
            action = Intent::Blocked;
        }
        let (namespace, name) = (pod.meta.namespace.clone(), pod.meta.name.clone());
        PodPlan {
            namespace,
            name,
            workload: view.workload_pods(pod).object.clone(),
            action,
            findings: ranked(&findings),
        }
    }

    fn intent(&mut self, pod: &'a Pod, findings: &mut Vec<Finding>) -> Intent {
        let (view, policy) = (self.view, self.policy);
        view.need_for(pod);
        findings.extend(advice::notes(view, pod));
        if let Some(mark) = Handover::on(pod).filter(|mark| mark.returned.is_none()) {
            let overdue = || {
                crate::moves::held(
                    &pod.reference(),
                    pod.node.as_deref().unwrap_or_default(),
                    "its move is past its deadline",
                )
            };
            findings.extend((mark.deadline <= view.now).then(|| overdue().at(Severity::Waiting)));
            return Intent::Handover;
        }
        let replicas = view.workload_pods(pod);
        if replicas
            .workload
            .and_then(|it| Surge::on(&it.meta))
            .is_some_and(|it| it.pods.contains(&pod.meta.uid))
        {
            return Intent::Scale;
        }
        let owners =
            std::iter::once(pod.meta.controller.as_deref()).chain([view.cluster.top_owner(pod)]).flatten();
        let is_unread = |kind| kind != Kind::CustomOwner && !view.cluster.knows(kind, &pod.meta.namespace);
        if owners.filter_map(|owner| owner.workload_kind()).any(is_unread) {
            // Without its owner, only what no handover could cure is certain.
            let extra = allowance::Extra::Coming { opens_zero: true };
            findings.extend(allowance::blocker(view, pod, policy, extra));
            return Intent::Evict;
        }
        let intent = match route::choose(view, pod, policy) {
            Route::Evict(plain) => self.evict(pod, &plain, findings),
            Route::Handover { .. } => self.hand_over(pod, findings),
            Route::Scale { .. } => self.scale(pod, findings),
            Route::Wait(finding) | Route::Barred(finding) | Route::Stay(finding) => {
                // The drain stops at the first of these; a plan tells them all.
                let extra = allowance::Extra::Coming { opens_zero: true };
                findings.push(finding);
                let later = allowance::blocker(view, pod, policy, extra);
                findings.extend(later.filter(|later| findings.iter().all(|it| it.code != later.code)));
                findings.extend(settled::rollout_blocker(view, &replicas, pod));
                match method::choose(view, &replicas, pod) {
                    method::Method::Evict(_) => Intent::Evict,
                    method::Method::Scale { .. } => self.scale(pod, findings),
                    method::Method::Handover { .. } => self.hand_over(pod, findings),
                }
            }
        };
        let is_held_up = findings.iter().any(|finding| finding.severity >= Severity::Waiting);
        findings.extend(
            allowance::governing(view, pod, policy).filter(|_| is_held_up).and_then(faults::operator_managed),
        );
        intent
    }

    fn hand_over(&mut self, pod: &'a Pod, findings: &mut Vec<Finding>) -> Intent {
        let room = self.placement.find(pod, Old::Running);
        if let Room::None(objections) = &room {
            let reason = room::no_room(self.view, pod, objections);
            return self.evict(pod, &EvictReason::Obstacle(reason), findings);
        }
        self.place(pod, &room, findings);
        Intent::Handover
    }

    /// A surge has no fallback: without room it runs into its deadline.
    fn scale(&mut self, pod: &'a Pod, findings: &mut Vec<Finding>) -> Intent {
        match self.placement.find(pod, Old::Running) {
            Room::None(objections) => {
                findings.push(room::no_room(self.view, pod, &objections).at(Severity::Blocking))
            }
            room => self.place(pod, &room, findings),
        }
        Intent::Scale
    }

    fn place(&mut self, pod: &'a Pod, room: &Room<'a>, findings: &mut Vec<Finding>) {
        if let Room::Unknown(reason, _) = room {
            findings.push(room::unknown(self.view, pod, reason));
        }
        self.placement.commit(pod, room);
    }

    fn evict(&mut self, pod: &'a Pod, plain: &EvictReason, findings: &mut Vec<Finding>) -> Intent {
        let (view, policy) = (self.view, self.policy);
        let replicas = view.workload_pods(pod);
        let is_recreated = pod.meta.controller.is_some() && pod.is_active();
        let room = is_recreated.then(|| self.placement.find(pod, Old::Gone));
        let nowhere = room.as_ref().and_then(|room| room::nowhere(view, pod, room));
        let is_lost = nowhere.is_some() || !is_recreated;

        let blocker = allowance::blocker(view, pod, policy, plain.extra()).or_else(|| self.overdraft(pod));
        let mut found = Vec::from_iter(blocker.map(|finding| match plain.finding() {
            // The budget has no slack, but it is the lack of room that needs mending.
            Some(reason) if finding.code == Code::NoSecondCopy && reason.code != Code::NoSecondCopy => {
                Finding { code: reason.code, remedy: reason.remedy.clone(), ..finding }
            }
            _ => finding,
        }));
        let lost = self.lost.get(&replicas.id).copied().unwrap_or(0);
        if plain.finding().is_some() && replicas.ready - lost <= 1 {
            found.push(downtime::last_ready(&replicas, pod, policy.downtime, plain, || nowhere.is_none()));
        }
        for reason in plain.finding().cloned().into_iter().chain(nowhere) {
            if found.iter().all(|finding| finding.code != reason.code) {
                found.push(reason);
            }
        }
        if !found.iter().any(Finding::blocks) {
            self.spend(pod, is_lost);
            *self.lost.entry(replicas.id.clone()).or_default() += i32::from(is_lost && pod.is_ready());
            if let Some(room) = &room {
                self.place(pod, room, &mut found);
            }
        }
        findings.extend(found);
        Intent::Evict
    }

    fn charged(&self, pod: &Pod) -> Option<&'a Budget> {
        let is_free = budget::predict(self.view.cluster, pod) == Answer::Free;
        allowance::governing(self.view, pod, self.policy).filter(|_| !is_free)
    }

    fn spend(&mut self, pod: &Pod, is_lost: bool) {
        if let Some(budget) = self.charged(pod) {
            let spent = self.spent.entry((&budget.meta.namespace, &budget.meta.name)).or_default();
            spent.evicted += 1;
            spent.for_good += i32::from(is_lost);
        }
    }

    /// The finding for a pod whose budget the pods before it have used up.
    fn overdraft(&self, pod: &Pod) -> Option<Finding> {
        let budget = self.charged(pod)?;
        let spent = self.spent.get(&(&budget.meta.namespace, &budget.meta.name))?;
        let allowed = self.view.budget(budget).status().disruptions_allowed;
        let (severity, outlook, remedy) = if spent.for_good >= allowed {
            (
                Severity::Blocking,
                "whose replacements cannot start",
                "# make room for them, or relax the budget".to_owned(),
            )
        } else if spent.evicted >= allowed {
            (
                Severity::Waiting,
                "whose replacements must be ready first",
                budget.reference().kubectl("get --watch"),
            )
        } else {
            return None;
        };
        let message =
            format!("spec.{} allows {}, taken by pods {outlook}", budget.limit, count(allowed, "disruption"));
        Some(Finding::new(Code::BudgetExhausted, severity, budget.reference(), message, remedy))
    }
}
