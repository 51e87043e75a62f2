//! What must be read afresh, and found still true, just before a write that cannot be taken back.
//!
//! A watch can be any amount behind without saying so. A list cannot.

use decant_model::labels::{Labels, Selector};
use decant_model::marks::{Declaration, Intent, Surge};
use decant_model::objects::{Budget, Claim, Key, Kind, Object, Pod, Stored, Workload};
use decant_model::policy::Policy;
use decant_model::state::{ClusterState, Scope, Source};
use decant_model::{Name, keys};
use decant_rules::budget::Answer;
use decant_rules::budget::allowance;
use decant_rules::fit::Old;
use decant_rules::harm::{jobs, outage};
use decant_rules::leaving::ending::Ending;
use decant_rules::leaving::{hooks, scale};
use decant_rules::maintenance::going_down::{self, Candidate, DownNodes};
use decant_rules::room::arrivals::{self, InFlight};
use decant_rules::stranded::{Authority, may_delete};
use decant_rules::view::ClusterView;
use decant_rules::workload::{Quorum, WorkloadPods};
use decant_rules::{budget, comeback};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FreshCheck {
    /// In this order, so the last is the freshest.
    pub reads: Vec<Query>,
    pub preconditions: Vec<Precondition>,
}

/// The objects that one list returns.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub kind: Kind,
    pub scope: Scope,
    pub selector: Selector,
    /// Only the object that is filed under this name.
    pub name: Option<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Precondition {
    /// The pod still carries this intent of ours.
    Declared(Intent),
    /// The pod's workload keeps its quorum, and its budget is met, with the pod gone and with every other
    /// pod gone that carries an intent. Those that we are evicting without one count as gone too.
    Slack { quorum: Quorum, budget: Option<Key>, leaving_without_intent: Vec<Name> },
    /// Nothing keeps the pod's replacement from starting on one of these nodes, even if every other pod with
    /// an intent goes first. Without nodes, where it would go cannot be told.
    ComesBack { nodes: Vec<Name> },
    /// None of these claims of the pod's has been deleted.
    ClaimsKept(Vec<Name>),
    /// Every Service that selects the pod keeps another endpoint, with those that carry an intent counted as gone.
    EndpointsKept,
    /// The pod's Job does not fail for good if the pod leaves in this way.
    JobSurvives(Policy),
    /// The success of the pod's hooks still counts.
    HooksSucceeded,
    /// The kubelet has not given the pod its readiness back.
    Withdrawn,
    /// The pod is not ready, so nothing counts on it.
    Unready,
    /// The pod's budget will refuse the eviction.
    BudgetClosed,
    /// The pod's handover ends this way.
    Ending(Ending),
    /// The pod's workload has its count raised, for this pod among others.
    Surging,
    /// The pod's workload has no extra pods that are about to be scaled away.
    NotSurging,
    /// No pod of the workload is being evicted, and none depends on an extra one.
    MayScaleBack,
    /// No guard holds back the claim's deletion.
    Guards(Authority),
    /// The node is cordoned, and has no pods but those with these UIDs.
    OnlyPods(Vec<Name>),
    /// The node still has our declaration, and nothing keeps it from going down.
    MayGoDown(Box<Candidate>),
    /// The node's annotations are these, and `is_queued` says whether it has the queue's taint.
    OnlyMarks { annotations: Labels, is_queued: bool },
}

impl Query {
    pub fn all_of((kind, scope): Source) -> Self {
        Self { kind, scope, selector: Selector::default(), name: None }
    }

    pub fn matching(kind: Kind, namespace: &Name, selector: &Selector) -> Self {
        Self { selector: selector.clone(), ..Self::all_of((kind, Scope::namespace(namespace))) }
    }

    pub fn one(key: Key) -> Self {
        Self { name: Some(key.name), ..Self::all_of((key.kind, Scope::namespace(&key.namespace))) }
    }

    /// Every pod of a workload. A custom owner has no selector that we can read, so it takes the namespace's.
    pub fn pods_of(replicas: &WorkloadPods<'_>) -> Self {
        let selector = replicas.workload.map(|workload| workload.selector.clone()).unwrap_or_default();
        Self::matching(Kind::Pod, &replicas.object.namespace, &selector)
    }

    pub fn claims_of(pod: &Pod) -> impl Iterator<Item = Self> {
        let key = |name: &Name| Key {
            kind: Kind::Claim,
            namespace: pod.meta.namespace.clone(),
            name: name.clone(),
        };
        pod.claims.iter().map(key).map(Self::one)
    }

    pub fn find_in<'a>(&self, cluster: &'a ClusterState) -> Vec<&'a Object> {
        let find = |key: Key| cluster.object(&key);
        match (&self.scope, &self.name) {
            (Scope::Namespace(namespace), Some(name)) => Vec::from_iter(find(Key {
                kind: self.kind,
                namespace: namespace.clone(),
                name: name.clone(),
            })),
            (Scope::All, Some(name)) => {
                Vec::from_iter(find(Key { kind: self.kind, namespace: Name::default(), name: name.clone() }))
            }
            (Scope::Node(node), None) => cluster.pods_on(node).filter_map(|pod| find(pod.key())).collect(),
            (Scope::Namespace(namespace), None) if self.kind == Kind::Pod => {
                let pods = cluster.pods_matching(namespace, &self.selector);
                pods.into_iter().filter_map(|pod| find(pod.key())).collect()
            }
            (scope, _) => {
                let in_scope = cluster.objects_from((self.kind, scope.clone()));
                in_scope.filter(|object| self.selector.matches(&object.meta().labels)).collect()
            }
        }
    }
}

/// The cluster as a view has it, except for what these lists have just returned.
pub fn refreshed(view: &ClusterState, lists: Vec<(Query, Vec<Object>)>) -> ClusterState {
    let mut fresh = view.overlay();
    for (query, listed) in lists {
        let known: Vec<Key> = query.find_in(&fresh).into_iter().map(Object::key).collect();
        for key in known {
            fresh.remove(&key);
        }
        for object in listed {
            fresh.apply(object);
        }
    }
    fresh
}

impl FreshCheck {
    pub fn reading(mut self, query: Query) -> Self {
        if !self.reads.contains(&query) {
            self.reads.push(query);
        }
        self
    }

    pub fn requiring(mut self, precondition: Precondition) -> Self {
        self.preconditions.push(precondition);
        self
    }

    /// Whether the eviction is only asked for so that a webhook can hear of it.
    pub fn expects_refusal(&self) -> bool {
        self.preconditions.contains(&Precondition::BudgetClosed)
    }

    pub(crate) fn is_for_ending(&self) -> bool {
        self.preconditions.iter().any(|precondition| matches!(precondition, Precondition::Ending(_)))
    }

    pub(crate) fn intent(&self) -> Option<&Intent> {
        self.preconditions.iter().find_map(|precondition| match precondition {
            Precondition::Declared(intent) => Some(intent),
            _ => None,
        })
    }

    /// Why the write to this object must not be made after all.
    pub(crate) fn objection<'a>(&self, fresh: &ClusterView<'a>, object: &'a Object) -> Option<&'static str> {
        let broken = self.preconditions.iter().find(|precondition| !precondition.holds(fresh, object))?;
        Some(broken.when_broken())
    }
}

impl Precondition {
    fn holds<'a>(&self, fresh: &ClusterView<'a>, object: &'a Object) -> bool {
        match (self, object) {
            (Self::Declared(intent), Object::Pod(pod)) => Intent::on(pod).as_ref() == Some(intent),
            (Self::Slack { quorum, budget, leaving_without_intent }, Object::Pod(pod)) => {
                has_slack(fresh, pod, *quorum, budget.as_ref(), leaving_without_intent)
            }
            (Self::ComesBack { nodes }, Object::Pod(pod)) => comes_back(fresh, pod, nodes),
            (Self::ClaimsKept(names), Object::Pod(pod)) => {
                let mut claims =
                    names.iter().filter_map(|name| fresh.cluster.get::<Claim>(&pod.meta.namespace, name));
                claims.all(|claim| claim.meta.deleted.is_none())
            }
            (Self::EndpointsKept, Object::Pod(pod)) => {
                let stays_up =
                    |other: &Pod| other.has_ready_condition() && !other.meta.annotations.has(keys::EVICTING);
                outage::emptied_service(fresh, pod, stays_up).is_none()
            }
            (Self::JobSurvives(policy), Object::Pod(pod)) => jobs::fatal_field(fresh, pod, policy).is_none(),
            (Self::HooksSucceeded, Object::Pod(pod)) => !hooks::are_outstanding(fresh, pod),
            (Self::Withdrawn, Object::Pod(pod)) => pod.is_withdrawn,
            (Self::Unready, Object::Pod(pod)) => !pod.is_ready(),
            (Self::BudgetClosed, Object::Pod(pod)) => {
                let answer = budget::predict(fresh.cluster, pod);
                // A budget that has just been edited may be about to open.
                !answer.is_granted()
                    && answer != Answer::Unobserved
                    && allowance::about_to_open(fresh, pod).is_none()
            }
            (Self::Ending(ending), Object::Pod(pod)) => {
                Ending::of(&fresh.workload_pods(pod), pod) == Some(*ending)
            }
            (Self::Surging, Object::Pod(pod)) => is_surging_for(fresh.cluster, pod),
            (Self::NotSurging, Object::Pod(pod)) => fresh
                .cluster
                .workload_of(pod)
                .is_none_or(|workload| !workload.meta.annotations.has(keys::SCALE)),
            (Self::MayScaleBack, Object::Workload(workload)) => may_scale_back(fresh, workload),
            (Self::Guards(authority), Object::Claim(claim)) => {
                may_delete(fresh.cluster, &claim.meta.uid, *authority, fresh.now)
            }
            (Self::OnlyPods(known), Object::Node(node)) => {
                node.cordoned
                    && fresh.cluster.pods_on(&node.meta.name).all(|pod| known.contains(&pod.meta.uid))
            }
            (Self::MayGoDown(candidate), Object::Node(node)) => {
                let is_ours = |it: Declaration| it.is_open_to(&candidate.declarer) && it.is_live(fresh.now);
                Declaration::on(node).is_some_and(is_ours)
                    && going_down::objection(fresh, &DownNodes::in_view(fresh), candidate).is_none()
            }
            (Self::OnlyMarks { annotations, is_queued }, Object::Node(node)) => {
                node.meta.annotations == *annotations && node.has_taint(keys::QUEUED) == *is_queued
            }
            _ => false,
        }
    }

    fn when_broken(&self) -> &'static str {
        match self {
            Self::Declared(_) => "Decant's intent to evict it is gone",
            Self::Slack { .. } => "too few of its siblings serve",
            Self::ComesBack { .. } => "its replacement could no longer start",
            Self::ClaimsKept(_) => "one of its claims has been deleted",
            Self::EndpointsKept => "it is the only endpoint of a Service",
            Self::JobSurvives(_) => "its Job would fail for good",
            Self::HooksSucceeded => "its hooks must run again",
            Self::Withdrawn => "it is back in its Services",
            Self::Unready => "it has become ready",
            Self::BudgetClosed => "its budget has opened or changed",
            Self::Ending(_) => "its handover must end another way",
            Self::Surging => "its surge has ended",
            Self::NotSurging => "its workload is being scaled up for a move",
            Self::MayScaleBack => "its extra pods are still needed",
            Self::Guards(_) => "one of the recovery's guards forbids it",
            Self::OnlyPods(_) => "it is uncordoned, or has a pod that Decant's watch has not shown",
            Self::MayGoDown(_) => "it may not go down, for a reason that Decant's watch has not shown",
            Self::OnlyMarks { .. } => "it has annotations that Decant's watch has not shown",
        }
    }
}

fn has_slack<'a>(
    fresh: &ClusterView<'a>,
    pod: &'a Pod,
    quorum: Quorum,
    budget: Option<&Key>,
    leaving_without_intent: &[Name],
) -> bool {
    let is_gone = |other: &Pod| {
        other.meta.uid == pod.meta.uid
            || other.meta.annotations.has(keys::EVICTING)
            || leaving_without_intent.contains(&other.meta.uid)
    };
    let budget = budget.and_then(|key| Budget::within(fresh.cluster.object(key)?));
    fresh.workload_pods(pod).keeps(quorum, is_gone)
        && budget.is_none_or(|budget| fresh.budget(budget).is_met_without(is_gone))
}

fn comes_back<'a>(fresh: &ClusterView<'a>, pod: &'a Pod, nodes: &[Name]) -> bool {
    let is_going = |other: &&Pod| {
        other.meta.uid != pod.meta.uid && other.is_ready() && other.meta.annotations.has(keys::EVICTING)
    };
    let evicting = fresh.cluster.marked().filter_map(Pod::within).filter(is_going).collect();
    let in_flight = InFlight { evicting, ..InFlight::default() };
    if comeback::obstacle(fresh, pod, &in_flight).is_some() {
        return false;
    }
    // What is known of any other node may be out of date.
    let placement = arrivals::placed_before(fresh, pod, &arrivals::all(fresh, &in_flight));
    let mut read = nodes.iter().filter_map(|name| fresh.cluster.node(name));
    placement.find(pod, Old::Gone).node().is_none_or(|node| nodes.contains(&node.meta.name))
        || read.any(|node| placement.fits_on(pod, Old::Gone, node))
}

fn is_surging_for(cluster: &ClusterState, pod: &Pod) -> bool {
    let Some(workload) = cluster.workload_of(pod) else { return false };
    Surge::on(&workload.meta)
        .is_some_and(|surge| surge.pods.contains(&pod.meta.uid) && workload.desired() >= surge.raised)
}

fn may_scale_back(fresh: &ClusterView<'_>, workload: &Workload) -> bool {
    let Some(surge) = Surge::on(&workload.meta) else { return false };
    let replicas =
        WorkloadPods::under(fresh.cluster, &workload.meta.namespace, &workload.as_owner(), fresh.now);
    let is_being_evicted = |pod: &&Pod| pod.is_active() && pod.meta.annotations.has(keys::EVICTING);
    !replicas.pods.iter().any(is_being_evicted) && scale::stand_in(&replicas, &surge).is_none()
}
