//! The pods that the scheduler would delete to make room for a replacement. Their loss is the move's doing.

use decant_model::filters::Filters;
use decant_model::objects::{Kind, Pod, PriorityClass, Stored};
use decant_model::policy::{Downtime, Policy};
use decant_model::state::ClusterState;
use decant_model::state::Scope;
use decant_model::text::join;
use itertools::Itertools;

use crate::comeback;
use crate::finding::{Code, Finding, Severity};
use crate::fit::{Old, Placement, Room};
use crate::harm::consent::Consent;
use crate::harm::losses;
use crate::harm::outage::{self, Outage};
use crate::leaving::pod_rules;
use crate::remedy::{Remedy, Setting};
use crate::room::arrivals::{self, InFlight};
use crate::view::ClusterView;
use crate::workload::next_pod;

/// What the pod's move would cost other workloads. A loss blocks if Decant would not evict those pods itself.
///
/// `new_pods` has an entry for each pod that the move creates, which says whether the old one still runs then.
pub fn of<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    new_pods: &[Old],
    policy: &Policy,
    filters: &Filters,
    in_flight: &InFlight<'a>,
) -> Vec<Finding> {
    if !may_outrank_others(view, pod) {
        return Vec::new();
    }
    let mut placement = arrivals::placed_before(view, pod, &arrivals::all(view, in_flight));
    let mut lost: Vec<&Pod> = Vec::new();
    for old in new_pods {
        let room = placement.find(pod, *old);
        placement.commit(pod, &room);
        if let Room::Preempting(_, victims) = room {
            lost.extend(victims.into_iter().filter(|victim| is_a_loss(view, victim)));
        }
    }

    let mut findings = Vec::new();
    for victim in lost.iter().copied().unique_by(|victim| view.workload_pods(victim).id.clone()) {
        view.need_for(victim);
        let loss = Loss { view, victim, all: &lost, placement: &placement, policy, filters, in_flight };
        let replicas = view.workload_pods(victim);

        let mut message = format!(
            "the scheduler would delete its pod {}, to make room for a new pod of {}",
            join(loss.own_pods().map(|pod| format!("{} on node {}", pod.called(), pod.node_name())), " and "),
            view.workload_pods(pod).object
        );
        let data_losses: Vec<Finding> =
            loss.own_pods().flat_map(|pod| losses::of(view, pod, filters, policy)).collect();
        let add_a_node = Remedy::advice("add a node that suits the replacement");
        let (severity, remedy) = match (data_losses.iter().find(|it| it.blocks()), loss.objection()) {
            (Some(unaccepted), _) => {
                message += &format!("; that loses data: {}: {}", unaccepted.object, unaccepted.message);
                (
                    Severity::Blocking,
                    unaccepted.remedy.clone().note("or add a node that suits the replacement"),
                )
            }
            (None, Some(objection)) if !policy.permits().last_resort => {
                message += &format!("; {objection}");
                let any = Setting::Downtime(Downtime::Any);
                (Severity::Blocking, add_a_node.naming("or accept this and every other outage with", any))
            }
            (None, _) => {
                findings
                    .extend(data_losses.iter().cloned().chain(loss.outage().map(|it| it.warning(victim))));
                (Severity::Warning, add_a_node)
            }
        };
        findings.push(Finding::new(Code::Preemption, severity, replicas.object.clone(), message, remedy));
    }
    findings
}

/// The pods that the scheduler is about to delete, for others that are on their way and outrank this one.
pub fn about_to_be_preempted<'a>(
    view: &ClusterView<'a>,
    pod: &'a Pod,
    in_flight: &InFlight<'a>,
) -> Vec<&'a Pod> {
    let mut arriving = arrivals::all(view, in_flight);
    arriving.retain(|it| {
        it.pod.needs.may_preempt
            && it.pod.needs.priority > pod.needs.priority
            && arrivals::is_landing(view, *it)
    });
    if arriving.is_empty() {
        return Vec::new();
    }
    view.need(Kind::Pod, Scope::All);
    let mut placement = Placement::new(view, []);
    let mut victims = Vec::new();
    for arrival in arriving {
        let room = placement.find(arrival.pod, arrival.old);
        placement.commit(arrival.pod, &room);
        if let Room::Preempting(_, lost) = room {
            victims.extend(lost);
        }
    }
    victims
}

/// Most pods outrank none, which spares a drain from reading every pod of the cluster.
fn may_outrank_others(view: &ClusterView<'_>, pod: &Pod) -> bool {
    let needs = &next_pod::of(view.cluster, pod).needs;
    let has_lower_class = || view.cluster.all::<PriorityClass>().any(|class| class.value < needs.priority);
    needs.may_preempt
        && (needs.priority > 0 || (view.need(Kind::PriorityClass, Scope::All) && has_lower_class()))
}

/// A pod of negative priority that no budget covers is there to be preempted.
pub fn is_placeholder(cluster: &ClusterState, pod: &Pod) -> bool {
    pod.needs.priority < 0 && cluster.budgets_of(pod).is_empty()
}

fn is_a_loss(view: &ClusterView<'_>, victim: &Pod) -> bool {
    view.need(Kind::Budget, Scope::namespace(&victim.meta.namespace));
    victim.is_active() && victim.trouble.is_none() && !is_placeholder(view.cluster, victim)
}

/// One workload's share of a preemption.
struct Loss<'l, 'a> {
    view: &'l ClusterView<'a>,
    victim: &'a Pod,
    all: &'l [&'a Pod],
    /// With the replacement in the victims' place.
    placement: &'l Placement<'l, 'a>,
    policy: &'l Policy,
    filters: &'l Filters,
    in_flight: &'l InFlight<'a>,
}

impl<'a> Loss<'_, 'a> {
    fn own_pods(&self) -> impl Iterator<Item = &'a Pod> {
        let workload = self.view.workload_pods(self.victim).id.clone();
        self.all.iter().copied().filter(move |pod| self.view.workload_pods(pod).id == workload)
    }
    fn is_gone(&self, pod: &Pod) -> bool {
        self.all.iter().any(|victim| victim.meta.uid == pod.meta.uid) || self.in_flight.evicts(pod)
    }

    fn outage(&self) -> Option<Outage> {
        let mut ready = self.own_pods().filter(|pod| pod.is_ready());
        ready.find_map(|victim| outage::of(self.view, victim, |pod| pod.is_ready() && !self.is_gone(pod)))
    }

    /// Why Decant would not evict these pods.
    fn objection(&self) -> Option<String> {
        let Self { view, victim, .. } = *self;
        let mut budgets = view.cluster.budgets_of(victim).into_iter();
        if let Some(budget) =
            budgets.find(|budget| !view.budget(budget).is_met_without(|pod| self.is_gone(pod)))
        {
            return Some(format!("{} ({}) cannot spare it", budget.reference(), budget.limit));
        }
        if victim.meta.controller.is_none() {
            return Some("nothing would recreate it".to_owned());
        }
        let wait = |pod| pod_rules::wait(view, pod, self.filters, self.policy);
        if let Some(wait) = self.own_pods().find_map(wait) {
            return Some(wait.finding.message);
        }
        let needed = self.outage()?.why_it_needs(victim);
        let cannot_come_back = || {
            comeback::obstacle_besides_room(view, victim, self.in_flight).is_some()
                || matches!(self.placement.find(victim, Old::Gone), Room::None(_))
        };
        let permits = Consent::of(view.cluster, victim, self.policy, &self.filters.accepted).permits;
        if !permits.brief_outage {
            Some(format!("{needed}, and no outage is allowed"))
        } else if !permits.lasting_outage && cannot_come_back() {
            Some(format!("{needed}, and it could not come back"))
        } else {
            None
        }
    }
}
