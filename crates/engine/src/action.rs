//! What decisions ask to have written, and what can come of it.

use decant_model::Name;
use decant_model::labels::Selector;
use decant_model::objects::{Autoscaler, Key, Kind, Meta, Node, ObjectRef, Pod, Stored, Workload};
use decant_model::policy::Policy;
use decant_rules::finding::Finding;
use decant_rules::stranded::Authority;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::event::Event;
use crate::moves::Ending;

/// What an action is for. These are the `type`s of a drain's events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ActionKind {
    Cordoned,
    Queued,
    Excluded,
    Restored,
    HandedOver,
    HandedBack,
    Evicted,
    ScaledUp,
    ScaledBack,
    GaveUp,
    Marked,
    Unmarked,
    Created,
    Recorded,
    /// A budget's status was written.
    Counted,
    /// The same, and it allows less than it did. That is safe on any view, and beside any other writer.
    Tightened,
    Deleted,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub kind_of_action: ActionKind,
    pub key: Key,
    pub uid: Name,
    pub object: ObjectRef,
    pub node: Name,
    pub write: Write,
    /// What to tell the user once it is done.
    pub message: String,
    pub warnings: Vec<Finding>,
    /// What the operator tells once it is done.
    pub events: Vec<Event>,
    pub recheck: Option<Recheck>,
    /// It is made only if the action before it in the batch was.
    pub follows: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// A patch that holds only for the version it was decided on.
    Patch(Value),
    Evict {
        grace_period: Option<i64>,
        bypass_budgets: bool,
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
}

impl Write {
    pub fn release(key: &'static str, meta: &Meta, unless_at: Option<i32>) -> Self {
        Self::Release { key, unless_at, value: meta.annotations.get(key).cloned().unwrap_or_default() }
    }
}

/// Asks that the decision be made again from a fresh read, and the write dropped if it differs.
#[derive(Clone, Debug, PartialEq)]
pub enum Recheck {
    Ending {
        deployment: Name,
        selector: Selector,
        ending: Ending,
    },
    /// Every guard of a claim's deletion.
    Guards(Authority),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    /// The object changed or went after the decision.
    Stale,
    /// Not tried, since the action that it follows failed.
    Skipped,
    /// A budget refused the eviction.
    OverBudget,
    /// Anything else, with the server's message.
    Failed(String),
}

impl Action {
    fn new(
        kind_of_action: ActionKind,
        kind: Kind,
        meta: &Meta,
        node: Name,
        write: Write,
        message: String,
    ) -> Self {
        Self {
            kind_of_action,
            key: Key::new(kind, meta),
            uid: meta.uid.clone(),
            object: ObjectRef::new(kind.name(), meta),
            node,
            write,
            message,
            warnings: Vec::new(),
            events: Vec::new(),
            recheck: None,
            follows: false,
        }
    }

    pub fn on_pod(kind_of_action: ActionKind, pod: &Pod, patch: Patch, message: impl Into<String>) -> Self {
        let node = pod.node.clone().unwrap_or_default();
        Self::new(kind_of_action, Pod::KIND, &pod.meta, node, patch.guarded(&pod.meta), message.into())
    }

    pub fn on_node(
        kind_of_action: ActionKind,
        node: &Node,
        patch: Patch,
        message: impl Into<String>,
    ) -> Self {
        Self::new(
            kind_of_action,
            Node::KIND,
            &node.meta,
            node.meta.name.clone(),
            patch.guarded(&node.meta),
            message.into(),
        )
    }

    pub fn on_workload(
        kind_of_action: ActionKind,
        workload: &Workload,
        node: &Name,
        write: Write,
        message: impl Into<String>,
    ) -> Self {
        Self {
            object: workload.reference(),
            ..Self::new(kind_of_action, workload.kind(), &workload.meta, node.clone(), write, message.into())
        }
    }

    pub fn on_autoscaler(
        kind_of_action: ActionKind,
        scaler: &Autoscaler,
        node: &Name,
        write: Write,
        message: impl Into<String>,
    ) -> Self {
        Self::new(kind_of_action, scaler.kind(), &scaler.meta, node.clone(), write, message.into())
    }

    /// A write that concerns no node. For an object that is still to be created, `meta` need only name it.
    pub fn on(kind_of_action: ActionKind, kind: Kind, meta: &Meta, write: Write) -> Self {
        Self::new(kind_of_action, kind, meta, Name::default(), write, String::new())
    }

    pub fn evict(pod: &Pod, policy: &Policy, message: impl Into<String>) -> Self {
        let write =
            Write::Evict { grace_period: policy.grace_period, bypass_budgets: policy.disable_eviction };
        Self::new(
            ActionKind::Evicted,
            Pod::KIND,
            &pod.meta,
            pod.node.clone().unwrap_or_default(),
            write,
            message.into(),
        )
    }

    pub fn telling(self, events: impl IntoIterator<Item = Event>) -> Self {
        Self { events: events.into_iter().collect(), ..self }
    }

    pub fn warning_of(self, warnings: impl IntoIterator<Item = Finding>) -> Self {
        Self { warnings: warnings.into_iter().collect(), ..self }
    }
}

/// A merge patch under construction. A `null` removes the field.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Patch(Map<String, Value>);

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

    pub(crate) fn guarded(self, meta: &Meta) -> Write {
        Write::Patch(self.at_version(meta))
    }

    /// For the status subresource.
    pub(crate) fn guarded_status(self, meta: &Meta) -> Write {
        Write::Status(self.at_version(meta))
    }

    fn at_version(self, meta: &Meta) -> Value {
        self.set(&["metadata", "resourceVersion"], &meta.version).0.into()
    }
}
