//! What decisions ask to have written.

use decant_model::marks::{self, RetryAfter};
use decant_model::objects::{Budget, Key, Kind, Meta, Node, ObjectRef, Phase, Pod, Stored, Workload};
use decant_model::policy::Policy;
use decant_model::state::ClusterState;
use decant_model::time::Timestamp;
use decant_model::{Name, keys};
use decant_rules::finding::Finding;
use decant_rules::harm::outage::Outage;
use serde::Serialize;
use serde_json::{Value, json};

use crate::event::Event;
use crate::fresh_check::FreshCheck;

/// What an action is for. These are the `type`s of a drain's events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ActionKind {
    Cordoned,
    /// A node that waits its turn was tainted.
    Queued,
    /// A node was labelled to leave its load balancers.
    Excluded,
    /// A node's cordon and marks were removed.
    Restored,
    HandedOver,
    HandedBack,
    /// An intent to evict was put on a pod.
    Declared,
    /// An intent was taken off again.
    Undeclared,
    /// The record of a pod's hooks says that a try has begun, or has failed.
    HooksNoted,
    HooksSucceeded,
    /// The gate lets another tool's eviction of a pod through from now on.
    Released,
    /// A pod's Ready condition was set to false, to take it out of its Services.
    Withdrawn,
    /// A withdrawn pod was given its readiness back.
    Rejoined,
    Evicted,
    ScaledUp,
    ScaledBack,
    /// A surge's record was changed to say that it failed.
    GaveUp,
    Marked,
    Unmarked,
    Created,
    /// The status of one of our own kinds, or a condition, was written.
    Recorded,
    /// A budget's status was written.
    Counted,
    /// The same, and it allows less than it did. That is safe on any view, and beside any other writer.
    Tightened,
    Deleted,
    /// The record of a node's turn was written or removed.
    Noted,
    /// A node's declaration was written, renewed or removed.
    NodeDeclared,
    /// A fresh read agreed that a node may be drained for its maintenance.
    ClearedToDrain,
    /// A fresh read agreed that a node may go down, and it was declared to be down.
    ClearedToGoDown,
    /// A node's agent was told to reboot it.
    RebootOrdered,
    /// A fresh read agreed that a node is empty.
    Confirmed,
    /// A fresh read agreed on the marks that a node has.
    ConfirmedMarks,
}

impl ActionKind {
    /// Whether it is Decant's own bookkeeping, of which the user hears only what follows.
    pub fn is_silent(self) -> bool {
        let is_a_record = matches!(
            self,
            Self::Declared | Self::Undeclared | Self::HooksNoted | Self::Noted | Self::NodeDeclared
        );
        is_a_record || self.is_only_a_read() || self == Self::ClearedToGoDown
    }

    pub(crate) fn is_only_a_read(self) -> bool {
        matches!(self, Self::Confirmed | Self::ConfirmedMarks | Self::ClearedToDrain)
    }

    /// What to call it when it fails.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Cordoned => "the cordon",
            Self::Queued => "the taint",
            Self::Excluded => "the label",
            Self::Restored => "the uncordon",
            Self::HandedOver => "the handover",
            Self::HandedBack => "the hand-back",
            Self::Declared
            | Self::Undeclared
            | Self::HooksNoted
            | Self::HooksSucceeded
            | Self::Released
            | Self::GaveUp
            | Self::Marked
            | Self::Unmarked
            | Self::Noted
            | Self::NodeDeclared
            | Self::ClearedToGoDown => "the change of its annotations",
            Self::RebootOrdered => "the order to reboot",
            Self::Withdrawn | Self::Rejoined => "the change of its Ready condition",
            Self::Evicted => "the eviction",
            Self::ScaledUp | Self::ScaledBack => "the change of its replica count",
            Self::Recorded | Self::Counted | Self::Tightened => "the change of its status",
            Self::Created => "its creation",
            Self::Deleted => "its deletion",
            Self::Confirmed | Self::ConfirmedMarks | Self::ClearedToDrain => "the fresh read",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub kind: ActionKind,
    pub key: Key,
    pub uid: Name,
    /// The resource version that the decision was made on.
    pub version: Name,
    pub object: ObjectRef,
    pub node: Name,
    pub write: Write,
    /// What to tell the user once it is done.
    pub message: String,
    pub warnings: Vec<Finding>,
    /// The outage that an eviction is.
    pub outage: Option<Outage>,
    /// An eviction comes after its pod's replacement has started.
    pub is_replaced_first: bool,
    /// An eviction only removes a pod that has run to its end.
    pub has_finished: bool,
    /// What the operator tells once it is done.
    pub events: Vec<Event>,
    /// The workload whose move it is a step of.
    pub workload: Option<Key>,
    /// How many extra pods it starts.
    pub extra_pods: i32,
    pub check: Option<FreshCheck>,
    /// It is made only if the action before it in the batch was.
    pub follows: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// A merge patch. Most hold only for the version that they were decided on.
    Patch(Value),
    Evict {
        grace_period: Option<i64>,
        /// Delete the pod instead.
        bypass_budgets: bool,
        /// The budget that it spends.
        budget: Option<Key>,
    },
    /// Holds only while the count is still `from`, and the surge's record is still this one.
    Scale {
        from: i32,
        to: i32,
        record: Name,
    },
    /// Removes an annotation that still has this value, and our ownership of the object's fields with it.
    Release {
        key: &'static str,
        value: Name,
        /// A count at which the annotation is still needed.
        unless_at: Option<i32>,
    },
    Create(Value),
    /// On a built-in kind, conditions merge by type.
    Status(Value),
    Delete,
    /// The action is done once its fresh check has passed.
    Nothing,
}

impl Write {
    pub fn release(key: &'static str, meta: &Meta, unless_at: Option<i32>) -> Self {
        Self::Release { key, unless_at, value: meta.annotations.get(key).cloned().unwrap_or_default() }
    }
}

impl Action {
    /// A write that concerns no node. For an object that is still to be created, `meta` need only name it.
    pub fn on(kind: ActionKind, resource: Kind, meta: &Meta, write: Write) -> Self {
        Self {
            kind,
            key: Key::new(resource, meta),
            uid: meta.uid.clone(),
            version: meta.version.0.clone(),
            object: ObjectRef::new(resource.name(), meta),
            node: Name::default(),
            write,
            message: String::new(),
            warnings: Vec::new(),
            outage: None,
            is_replaced_first: false,
            has_finished: false,
            events: Vec::new(),
            workload: None,
            extra_pods: 0,
            check: None,
            follows: false,
        }
    }

    pub fn on_pod(kind: ActionKind, pod: &Pod, patch: Patch) -> Self {
        Self::on(kind, Kind::Pod, &pod.meta, patch.guarded(&pod.meta)).for_node(&pod.node_name())
    }

    /// Marks a pod whose move has failed, so that no controller tries its workload again soon.
    pub(crate) fn retry_later(pod: &Pod, now: Timestamp) -> Self {
        let failures = RetryAfter::on(&pod.meta).map_or(0, |retry| retry.failures);
        let mark = marks::encode(&RetryAfter::following(failures, now));
        Self::on_pod(ActionKind::Marked, pod, Patch::default().annotate(keys::RETRY_AFTER, mark))
            .with_message("will be retried later")
    }

    pub fn on_pod_condition(kind: ActionKind, pod: &Pod, condition: Value) -> Self {
        let patch = Patch::default().set(&["status", "conditions"], [condition]);
        Self::on(kind, Kind::Pod, &pod.meta, patch.guarded_status(&pod.meta))
    }

    pub fn on_node(kind: ActionKind, node: &Node, patch: Patch) -> Self {
        Self::on(kind, Kind::Node, &node.meta, patch.guarded(&node.meta)).for_node(&node.meta.name)
    }

    pub fn on_workload(kind: ActionKind, workload: &Workload, write: Write) -> Self {
        Self { object: workload.reference(), ..Self::on(kind, workload.kind(), &workload.meta, write) }
    }

    pub fn evict(pod: &Pod, policy: &Policy, budget: Option<&Budget>) -> Self {
        let write = Write::Evict {
            grace_period: policy.grace_period,
            bypass_budgets: policy.disable_eviction,
            budget: budget.map(Stored::key),
        };
        let eviction = Self::on(ActionKind::Evicted, Kind::Pod, &pod.meta, write).for_node(&pod.node_name());
        Self { has_finished: pod.phase == Phase::Finished, ..eviction }
    }

    pub fn for_node(self, node: &Name) -> Self {
        Self { node: node.clone(), ..self }
    }

    pub fn with_message(self, message: impl Into<String>) -> Self {
        Self { message: message.into(), ..self }
    }

    pub fn with_events(self, events: impl IntoIterator<Item = Event>) -> Self {
        Self { events: events.into_iter().collect(), ..self }
    }

    pub fn with_warnings(self, warnings: impl IntoIterator<Item = Finding>) -> Self {
        Self { warnings: warnings.into_iter().collect(), ..self }
    }

    pub fn checked_by(self, check: FreshCheck) -> Self {
        Self { check: Some(check), ..self }
    }

    /// Whether it could cost a ready pod if it was decided on an old view of this kind.
    pub fn relies_on(&self, kind: Kind) -> bool {
        match self.kind {
            ActionKind::HandedOver | ActionKind::ScaledBack | ActionKind::Released => true,
            // Giving a move up reads all that it goes by afresh, so that it can end without its watches.
            ActionKind::Withdrawn | ActionKind::Evicted => {
                !self.check.as_ref().is_some_and(FreshCheck::is_for_ending)
            }
            ActionKind::Counted => matches!(kind, Kind::Pod | Kind::Budget) || kind.is_workload(),
            _ => false,
        }
    }

    /// Whether the view is from after the write, supposing that it was made.
    pub fn is_shown_in(&self, cluster: &ClusterState) -> bool {
        let object = cluster.object(&self.key);
        if let Write::Create(_) = self.write {
            return object.is_some();
        }
        let Some(object) = object.filter(|object| object.meta().uid == self.uid) else { return true };
        let meta = object.meta();
        match &self.write {
            Write::Nothing => true,
            Write::Evict { .. } | Write::Delete => meta.deleted.is_some(),
            Write::Scale { to, .. } => object.as_workload().is_some_and(|workload| workload.desired() == *to),
            Write::Release { key, value, .. } => !meta.annotations.is(key, value),
            Write::Patch(_) | Write::Status(_) | Write::Create(_) => meta.version.0 != self.version,
        }
    }

    /// Whether a view from after the write shows its effect. A new version alone may be someone else's patch.
    pub fn has_taken_effect(&self, cluster: &ClusterState) -> bool {
        if self.kind == ActionKind::Withdrawn {
            return cluster.object(&self.key).and_then(Pod::within).is_some_and(|pod| pod.is_withdrawn);
        }
        let Write::Patch(patch) = &self.write else { return !matches!(self.write, Write::Status(_)) };
        let Some(object) = cluster.object(&self.key) else { return false };
        let annotations = &object.meta().annotations;
        let mut written = patch["metadata"]["annotations"].as_object().into_iter().flatten().peekable();
        written.peek().is_some()
            && written.all(|(key, value)| annotations.get(key).map(Name::as_str) == value.as_str())
    }
}

/// A merge patch under construction. A `null` removes the field.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Patch(serde_json::Map<String, Value>);

impl Patch {
    pub fn set(mut self, path: &[&str], value: impl Serialize) -> Self {
        if let [first, rest @ ..] = path {
            let top = self.0.entry(*first).or_insert(Value::Null);
            *rest.iter().fold(top, |parent, key| &mut parent[*key]) = json!(value);
        }
        self
    }

    pub fn annotate(self, key: &str, value: impl Serialize) -> Self {
        self.set(&["metadata", "annotations", key], value)
    }

    pub fn unannotate(self, key: &str) -> Self {
        self.annotate(key, Value::Null)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A write that holds only for the version of the object that it was decided on.
    pub(crate) fn guarded(self, meta: &Meta) -> Write {
        Write::Patch(self.at_version(meta))
    }

    /// The same, for the status subresource.
    pub(crate) fn guarded_status(self, meta: &Meta) -> Write {
        Write::Status(self.at_version(meta))
    }

    fn at_version(self, meta: &Meta) -> Value {
        self.set(&["metadata", "resourceVersion"], &meta.version).0.into()
    }
}
