//! The `surge` controller: asks for moves in other people's drains, and keeps the record of them.

use std::collections::{BTreeMap, HashMap, HashSet};

use decant_model::marks::{Cause, Intent};
use decant_model::objects::{Key, Kind, Node, Object, ObjectRef, Pod, Stored};
use decant_model::policy::Policy;
use decant_model::programs;
use decant_model::state::{ClusterState, Scope};
use decant_model::time::to_the_second;
use decant_rules::budget::{self, Answer};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::harm::losses;
use decant_rules::leaving::filters;
use decant_rules::leaving::method::{self, Method};
use decant_rules::leaving::pod_rules;
use decant_rules::view::ClusterView;
use itertools::Itertools;

use super::consent::{SurgeOptions, is_permitted};
use super::flights::{FlightTracker, flights};
use super::gate;
use super::scaler::{self, Record, affected_budgets};
use super::settings::bad_setting;
use super::spread::SpreadKeeper;
use super::status::Eviction;
use crate::controller::{Context, Controller};
use crate::event::Event;
use crate::moves::{MoveProgress, MoveRequest, Orders, Stage};
use crate::node_drain::is_draining;
use crate::outbox::Outbox;
use crate::work_queue::{Reconciled, WorkQueue};

pub struct SurgeController {
    options: SurgeOptions,
    /// Budgets whose EvictionAutoScaler may be out of date.
    scalers: WorkQueue,
    /// Objects on which a user may have made a setting.
    settings: WorkQueue,
    /// The pods that block a drain and that this step does not ask for.
    withheld: Vec<MoveProgress>,
    flights: FlightTracker,
    spread: SpreadKeeper,
    /// By budget, until its EvictionAutoScaler shows it.
    evictions: HashMap<Key, Eviction>,
    /// The pods that need a person.
    blocked: BTreeMap<ObjectRef, MoveProgress>,
}

impl Controller for SurgeController {
    fn order_moves<'a>(&mut self, view: &ClusterView<'a>, orders: &mut Orders<'a>) {
        orders.watch(Scope::All);
        for request in gate::requests(view, &self.options) {
            orders.request(request);
        }
        self.withheld.clear();
        for node in view.cluster.all::<Node>().filter(|node| !node.has_our_cordon()) {
            if let Some(marker) = view.leaving_marker(node) {
                self.request_blocked_pods(view, node, marker, orders);
            }
        }
        self.spread.order_moves(view, &self.options, orders);
        let with_intent = pods_with_intent(view.cluster);
        for pod in &with_intent {
            if self.options.deadline_of(view, pod).is_some() {
                orders.note_deadline(pod);
            }
        }
        self.note_evictable_siblings(view, &with_intent, orders);
        for (pod, flight) in flights(view.cluster) {
            let is_still_allowed = match flight.cause() {
                Cause::Drain | Cause::Spread(_) => true,
                Cause::Marker(_) => is_permitted(view.cluster, &self.options, pod),
                Cause::Eviction => gate::covers(view.cluster, &self.options, pod),
            };
            if !is_still_allowed {
                orders.give_up_pod(pod);
            }
        }
    }

    fn reconcile(&mut self, context: &Context<'_, '_>, outbox: &mut Outbox) {
        let view = context.view;
        let cluster = view.cluster;
        self.scalers.extend(context.changed.iter().flat_map(|object| affected_budgets(cluster, object)));
        self.settings
            .extend(context.changed.iter().filter(|object| bad_setting(object).is_some()).map(Object::key));

        let mut blocked: Vec<_> =
            context.moves.iter().filter(|progress| progress.stage.needs_a_person()).cloned().collect();
        blocked.append(&mut self.withheld);
        self.note_evictions(view);
        self.spread.reconcile(context, outbox);
        self.track_blocked(view, &blocked, outbox);

        self.settings.work(outbox, view.now, |key| {
            let finding = cluster.object(key).and_then(bad_setting);
            let events =
                finding.iter().map(|finding| Event::of_finding_on(cluster, key.clone(), finding)).collect();
            Reconciled { events, ..Reconciled::default() }
        });
        self.scalers.work(outbox, view.now, |budget| {
            let record = Record { blocked: &blocked, last_eviction: self.evictions.get(budget) };
            let action = scaler::reconcile(view, &self.options, budget, &record);
            if action.is_none() {
                self.evictions.remove(budget);
            }
            action.into()
        });
    }
}

impl SurgeController {
    pub fn new(options: SurgeOptions) -> Self {
        Self {
            options,
            scalers: WorkQueue::default(),
            settings: WorkQueue::default(),
            withheld: Vec::new(),
            flights: FlightTracker::default(),
            spread: SpreadKeeper::default(),
            evictions: HashMap::new(),
            blocked: BTreeMap::new(),
        }
    }

    /// Those that need a person, among the pods that any controller has asked for or that it has withheld.
    pub fn blocked_pods(&self) -> impl Iterator<Item = &MoveProgress> {
        self.blocked.values()
    }

    /// Asks for the pods of a leaving node whose budget would refuse their eviction.
    fn request_blocked_pods<'a>(
        &mut self,
        view: &ClusterView<'a>,
        node: &Node,
        marker: &str,
        orders: &mut Orders<'a>,
    ) {
        let cluster = view.cluster;
        let options = &self.options;
        let needs_help = |pod: &&'a Pod| {
            filters::skip_reason(view, pod, &options.filters).is_none()
                && !gate::is_requested(view, options, pod)
                && matches!(budget::predict(cluster, pod), Answer::Exhausted | Answer::Overlap)
                && is_permitted(cluster, options, pod)
        };
        for pod in cluster.pods_on(&node.meta.name).filter(needs_help) {
            let mut filters = options.filters.clone();
            // The data goes with the node in any case.
            filters.delete_emptydir_data |= node.meta.deleted.is_some();
            let mut objections = losses::of(view, pod, &filters, &options.policy);
            if may_leave_eviction_to_its_drain(view, node, pod) {
                objections.retain(|finding| finding.code != Code::PodEmptyDir);
            }
            let wait = pod_rules::wait(view, pod, &options.filters, &Policy::default());
            objections.extend(wait.map(|wait| wait.finding.at(Severity::Blocking)));
            match objections.iter().find(|finding| finding.blocks()).map(|finding| finding.message.clone()) {
                Some(reason) => self.withheld.push(MoveProgress::withheld(
                    view,
                    pod,
                    Stage::BlockedButRetrying,
                    &reason,
                    objections,
                )),
                None => orders.request(MoveRequest {
                    pod,
                    cause: Cause::Marker(marker.into()),
                    policy: options.policy,
                    filters,
                    max_extra_pods: options.max_extra_pods,
                    deadline: options.deadline_of(view, pod),
                    last_resort_at: None,
                    goes_last: false,
                }),
            }
        }
    }

    /// Notes the pods that share a budget with one that is about to be evicted, and that another tool's drain
    /// could evict meanwhile.
    fn note_evictable_siblings<'a>(
        &self,
        view: &ClusterView<'a>,
        with_intent: &[&'a Pod],
        orders: &mut Orders<'a>,
    ) {
        let cluster = view.cluster;
        let budgets =
            with_intent.iter().flat_map(|pod| cluster.budgets_of(pod)).unique_by(|budget| &budget.meta.uid);
        let is_anothers_to_drain =
            |node: &Node| view.leaving_marker(node).is_some() && !node.has_our_cordon();
        for sibling in budgets.flat_map(|budget| cluster.pods_covered_by(budget)) {
            if cluster.node_of(sibling).is_some_and(is_anothers_to_drain)
                && !sibling.belongs_to_node()
                && gate::hold(view, &self.options, sibling, &gate::Caller::default()).is_none()
            {
                orders.note_evictable_by_others(sibling);
            }
        }
    }

    fn note_evictions(&mut self, view: &ClusterView<'_>) {
        for ended in
            self.flights.observe(view.cluster, view.now).into_iter().filter(|it| it.duration.is_some())
        {
            for name in ended.budgets {
                let budget = Key { kind: Kind::Budget, namespace: ended.pod.namespace.clone(), name };
                let eviction = Eviction { pod: ended.pod.name.to_string(), time: to_the_second(view.now) };
                self.evictions.insert(budget.clone(), eviction);
                self.scalers.extend([budget]);
            }
        }
    }

    /// Tells each blocker once, and has the EvictionAutoScalers of the pods concerned brought up to date.
    fn track_blocked(&mut self, view: &ClusterView<'_>, blocked: &[MoveProgress], outbox: &mut Outbox) {
        let cluster = view.cluster;
        let mut earlier = std::mem::take(&mut self.blocked);
        let mut told: HashSet<Finding> = earlier.values().flat_map(|it| it.findings.clone()).collect();
        for progress in blocked {
            let known = earlier.remove(&progress.object).map(|it| it.findings).unwrap_or_default();
            if known != progress.findings {
                self.scalers.extend(budgets_of(cluster, &progress.object));
            }
            for finding in progress.findings.iter().filter(|finding| finding.blocks()) {
                // A NodeDrain tells of its own nodes.
                if told.insert(finding.clone()) && !is_draining(cluster, &progress.node) {
                    outbox.tell(Event::of_finding(cluster, finding));
                }
            }
            self.blocked.insert(progress.object.clone(), progress.clone());
        }
        self.scalers.extend(earlier.keys().flat_map(|pod| budgets_of(cluster, pod)));
    }
}

/// Karpenter would buy room for both pods, and evicts none that is marked to prevent that.
fn may_leave_eviction_to_its_drain<'a>(view: &ClusterView<'a>, node: &Node, pod: &'a Pod) -> bool {
    !node.is_tainted_by(&programs::KARPENTER)
        && matches!(method::choose(view, &view.workload_pods(pod), pod), Ok(Method::Handover { .. }))
}

fn pods_with_intent(cluster: &ClusterState) -> Vec<&Pod> {
    cluster.marked().filter_map(Pod::within).filter(|pod| Intent::on(pod).is_some()).collect()
}

fn budgets_of(cluster: &ClusterState, pod: &ObjectRef) -> Vec<Key> {
    let key = Key { kind: Kind::Pod, namespace: pod.namespace.clone(), name: pod.name.clone() };
    cluster.object(&key).map(|pod| affected_budgets(cluster, pod)).unwrap_or_default()
}
