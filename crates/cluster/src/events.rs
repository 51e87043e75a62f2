//! Kubernetes Events.

use decant_engine::action::{Action, ActionKind};
use decant_engine::event::Event;
use decant_model::objects::{ObjectRef, Pod, Stored};
use decant_model::state::ClusterState;
use decant_model::text::printable;
use decant_model::time::{Timestamp, to_the_second};
use serde_json::{Value, json};

use crate::api::{Api, ApiError, JSON, collection_path};

pub struct ApiEvent {
    pub subject: ObjectRef,
    reference: Value,
    pub event: Event,
}

impl ApiEvent {
    pub fn of(cluster: &ClusterState, event: &Event) -> Option<Self> {
        let object = cluster.object(&event.subject)?;
        let (meta, api) = (object.meta(), object.kind().api());
        let (version, kind) =
            object.as_workload().map_or((api.version, api.name), |it| (&it.api_version, &it.kind_name));
        let reference = json!({"apiVersion": version, "kind": kind, "namespace": meta.namespace, "name": meta.name, "uid": meta.uid});
        let message = printable(&event.message).chars().take(1000).collect();
        Some(Self {
            subject: ObjectRef::new(kind, meta),
            reference,
            event: Event { message, ..event.clone() },
        })
    }

    /// All there is to tell once the action is done.
    pub fn of_action(cluster: &ClusterState, action: &Action) -> Vec<Self> {
        let warnings = action.warnings.iter().filter_map(|finding| Event::of_finding(cluster, finding));
        let events = step_of_move(cluster, action).into_iter().chain(action.events.clone()).chain(warnings);
        events.filter_map(|event| Self::of(cluster, &event)).collect()
    }

    pub async fn write(self, api: &Api) -> Result<(), ApiError> {
        let Self { subject, reference, event } = self;
        let now = to_the_second(Timestamp::now());
        let event = json!({
            "metadata": {"generateName": "decant-"}, "involvedObject": reference, "reason": event.reason,
            "message": event.message, "type": if event.is_warning { "Warning" } else { "Normal" },
            "source": {"component": "decant"}, "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        let namespace = if subject.namespace.is_empty() { "default" } else { &subject.namespace };
        let path = collection_path("v1", "events", namespace);
        api.send(http::Method::POST, &path, Some((JSON, &event))).await.map(drop)
    }
}

/// A pod's story is told on its workload, which is still there to be described afterwards.
fn step_of_move(cluster: &ClusterState, action: &Action) -> Option<Event> {
    use ActionKind::*;
    if !matches!(action.kind_of_action, HandedOver | HandedBack | Evicted | ScaledUp | ScaledBack) {
        return None;
    }
    let pod = Pod::within(cluster.object(&action.key)?);
    let owner = pod.and_then(|pod| cluster.owner(&pod.meta.namespace, cluster.top_owner(pod)?));
    let message = format!("{} (leaving node {}): {}", action.object, action.node, action.message);
    Some(Event::normal(
        owner.map_or_else(|| action.key.clone(), |it| it.key()),
        &format!("{:?}", action.kind_of_action),
        message,
    ))
}
