//! Kubernetes Events.

use decant_engine::action::{Action, ActionKind};
use decant_engine::event::{Event, Reason};
use decant_engine::fights::Fight;
use decant_engine::node_drain;
use decant_engine::write_log::Denial;
use decant_model::Name;
use decant_model::objects::{Kind, ObjectRef};
use decant_model::state::ClusterState;
use decant_model::text::printable;
use decant_model::time::{Timestamp, to_the_second};
use decant_rules::finding::Finding;
use serde_json::json;

use crate::api::{Api, ApiError, JSON, collection_path};

/// An event beside the object that it is about, ready to be written.
pub struct ApiEvent {
    pub subject: ObjectRef,
    api_version: Name,
    uid: Name,
    pub event: Event,
}

impl ApiEvent {
    /// `None` if its subject is gone.
    pub fn of(cluster: &ClusterState, event: &Event) -> Option<Self> {
        let object = cluster.object(&event.subject)?;
        let (subject, api_version) = match object.as_workload() {
            Some(workload) => (workload.reference(), workload.api_version.clone()),
            None => (ObjectRef::new(object.kind().name(), object.meta()), object.kind().api().version.into()),
        };
        Some(Self::new(subject, api_version, &object.meta().uid, event))
    }

    fn new(subject: ObjectRef, api_version: Name, uid: &Name, event: &Event) -> Self {
        let message = printable(&event.message).chars().take(1000).collect();
        Self { subject, api_version, uid: uid.clone(), event: Event { message, ..event.clone() } }
    }

    /// All there is to tell of an action that was made.
    pub fn of_action(cluster: &ClusterState, action: &Action) -> Vec<Self> {
        let reader = node_drain::reader_for(cluster, &action.node);
        let warning = |finding: &Finding| {
            let finding = &finding.addressed(&reader, cluster);
            if finding.object == action.object {
                Some(Event::of_finding_on(cluster, action.key.clone(), finding))
            } else {
                Event::of_finding(cluster, finding)
            }
        };
        let warnings = action.warnings.iter().filter_map(warning);
        let events = step_of_move(action).into_iter().chain(action.events.clone()).chain(warnings);
        let addressed = |event: Event| {
            // An evicted pod may be gone already, or have a successor of the same name.
            if event.subject == action.key && action.key.kind == Kind::Pod {
                Some(Self::new(action.object.clone(), Kind::Pod.api().version.into(), &action.uid, &event))
            } else {
                Self::of(cluster, &event)
            }
        };
        events.filter_map(addressed).collect()
    }

    /// Only the step itself, on its workload.
    pub fn of_move(cluster: &ClusterState, action: &Action) -> Option<Self> {
        Self::of(cluster, &step_of_move(action)?)
    }

    /// It is told on the workload, where there is one.
    pub fn of_denial(cluster: &ClusterState, Denial { action, message }: &Denial) -> Option<Self> {
        let subject = action.workload.as_ref().unwrap_or(&action.key).clone();
        let message = format!("{}: {} was refused: {message}", action.object, action.kind.noun());
        Self::of(cluster, &Event::warning(subject, Reason::WriteRefused, message))
    }

    /// Its subject may be gone at this moment, if that is what the fight is about.
    pub fn of_fight(cluster: &ClusterState, fight: &Fight) -> Self {
        let Action { key, object, uid, .. } = &*fight.action;
        let event = Event::of_finding_on(cluster, key.clone(), &fight.finding());
        Self::of(cluster, &event)
            .unwrap_or_else(|| Self::new(object.clone(), key.kind.api().version.into(), uid, &event))
    }

    fn namespace(&self) -> &str {
        if self.subject.namespace.is_empty() { "default" } else { &self.subject.namespace }
    }

    pub async fn write(self, api: &Api) -> Result<(), ApiError> {
        let path = collection_path("v1", "events", self.namespace());
        let Self { subject, api_version, uid, event } = self;
        let now = to_the_second(Timestamp::now());
        let body = json!({
            "metadata": {"generateName": "decant-"},
            "involvedObject": {
                "apiVersion": api_version, "kind": subject.kind,
                "namespace": subject.namespace, "name": subject.name, "uid": uid,
            },
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": event.reason.to_string(),
            "message": event.message,
            "source": {"component": "decant"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        api.send(http::Method::POST, &path, Some((JSON, &body))).await.map(drop)
    }
}

/// A pod's story is told on its workload, which is still there to be described afterwards.
fn step_of_move(action: &Action) -> Option<Event> {
    let reason = match action.kind {
        ActionKind::HandedOver => Reason::HandedOver,
        ActionKind::HandedBack => Reason::HandedBack,
        ActionKind::Evicted => Reason::Evicted,
        ActionKind::ScaledUp => Reason::ScaledUp,
        ActionKind::ScaledBack => Reason::ScaledBack,
        _ => return None,
    };
    let subject = action.workload.as_ref().unwrap_or(&action.key).clone();
    let message = format!("{} (leaving node {}): {}", action.object, action.node, action.message);
    Some(Event::normal(subject, reason, message))
}
