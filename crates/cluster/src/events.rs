//! Kubernetes Events.

use decant_core::action::{Action, Deed};
use decant_core::cluster::Cluster;
use decant_core::model::{ObjectRef, Pod, Stored};
use decant_core::notice::Notice;
use decant_core::text::printable;
use decant_core::time::{Timestamp, to_the_second};
use serde_json::{Value, json};

use crate::api::{Api, ApiError, JSON, collection_path};

pub struct Event {
    pub subject: ObjectRef,
    reference: Value,
    pub notice: Notice,
}

impl Event {
    pub fn of(cluster: &Cluster, notice: &Notice) -> Option<Self> {
        let object = cluster.object(&notice.subject)?;
        let (meta, api) = (object.meta(), object.kind().api());
        let (version, kind) =
            object.as_workload().map_or((api.version, api.name), |it| (&it.api_version, &it.kind_name));
        let reference = json!({"apiVersion": version, "kind": kind, "namespace": meta.namespace, "name": meta.name, "uid": meta.uid});
        let message = printable(&notice.message).chars().take(1000).collect();
        Some(Self {
            subject: ObjectRef::new(kind, meta),
            reference,
            notice: Notice { message, ..notice.clone() },
        })
    }

    /// All there is to tell once the action is done.
    pub fn of_action(cluster: &Cluster, action: &Action) -> Vec<Self> {
        let warnings = action.warnings.iter().filter_map(|finding| Notice::of_finding(cluster, finding));
        let notices = step_of_move(cluster, action).into_iter().chain(action.notices.clone()).chain(warnings);
        notices.filter_map(|notice| Self::of(cluster, &notice)).collect()
    }

    pub async fn write(self, api: &Api) -> Result<(), ApiError> {
        let Self { subject, reference, notice } = self;
        let now = to_the_second(Timestamp::now());
        let event = json!({
            "metadata": {"generateName": "decant-"}, "involvedObject": reference, "reason": notice.reason,
            "message": notice.message, "type": if notice.is_warning { "Warning" } else { "Normal" },
            "source": {"component": "decant"}, "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        let namespace = if subject.namespace.is_empty() { "default" } else { &subject.namespace };
        let path = collection_path("v1", "events", namespace);
        api.send(http::Method::POST, &path, Some((JSON, &event))).await.map(drop)
    }
}

/// A pod's story is told on its workload, which is still there to be described afterwards.
fn step_of_move(cluster: &Cluster, action: &Action) -> Option<Notice> {
    use Deed::*;
    if !matches!(action.deed, HandedOver | HandedBack | Evicted | ScaledUp | ScaledBack) {
        return None;
    }
    let pod = Pod::within(cluster.object(&action.key)?);
    let owner = pod.and_then(|pod| cluster.owner(&pod.meta.namespace, cluster.top_owner(pod)?));
    let message = format!("{} (leaving node {}): {}", action.object, action.node, action.message);
    Some(Notice::normal(
        owner.map_or_else(|| action.key.clone(), |it| it.key()),
        &format!("{:?}", action.deed),
        message,
    ))
}
