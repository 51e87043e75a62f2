//! Kubernetes Events, each of which is logged too.

use decant_cluster::api::{Api, JSON, collection_path};
use decant_core::action::{Action, Deed};
use decant_core::cluster::Cluster;
use decant_core::finding::Finding;
use decant_core::model::{Kind, Object, ObjectRef, Pod, Stored};
use decant_core::text::printable;
use decant_core::time::{Timestamp, to_the_second};
use serde_json::{Value, json};
use tracing::{info, warn};

pub struct Event {
    subject: ObjectRef,
    reference: Value,
    is_warning: bool,
    reason: String,
    message: String,
}

impl Event {
    /// What we did. A pod's story is told on its workload, which is still there to be described afterwards.
    pub fn of_action(cluster: &Cluster, action: &Action) -> Option<Self> {
        let reason = match action.deed {
            Deed::HandedOver | Deed::HandedBack | Deed::Evicted | Deed::ScaledUp | Deed::ScaledBack => {
                format!("{:?}", action.deed)
            }
            _ => return None,
        };
        let object = cluster.object(&action.key)?;
        let owner =
            Pod::within(object).and_then(|pod| cluster.owner(&pod.meta.namespace, cluster.top_owner(pod)?));
        let subject = owner.and_then(|owner| cluster.object(&owner.key())).unwrap_or(object);
        let message = format!("{} (leaving node {}): {}", action.object, action.node, action.message);
        Some(Self::new(subject, false, reason, message))
    }

    pub fn of_finding(cluster: &Cluster, finding: &Finding) -> Option<Self> {
        let ObjectRef { kind, namespace, name } = &finding.object;
        let known = Kind::ALL.iter().copied().find(|it| it.name() == kind).unwrap_or(Kind::CustomOwner);
        let subject = cluster.objects_in(known, namespace).find(|object| object.meta().name == *name)?;
        let code = finding.code.to_string();
        let capitalised =
            |word: &str| word.split_at_checked(1).map(|(first, rest)| first.to_uppercase() + rest);
        let reason = code.split('-').filter_map(capitalised).collect();
        Some(Self::new(subject, true, reason, format!("{}. Remedy: {}", finding.message, finding.remedy)))
    }

    fn new(object: &Object, is_warning: bool, reason: String, message: String) -> Self {
        let (meta, api) = (object.meta(), object.kind().api());
        let (version, kind) =
            object.as_workload().map_or((api.version, api.name), |it| (&it.api_version, &it.kind_name));
        let reference = json!({"apiVersion": version, "kind": kind, "namespace": meta.namespace, "name": meta.name, "uid": meta.uid});
        Self {
            subject: ObjectRef::new(kind, meta),
            reference,
            is_warning,
            reason,
            message: printable(&message).chars().take(1000).collect(),
        }
    }

    /// An Event that cannot be written is lost; the log still has it.
    pub async fn publish(self, api: Api) {
        let Self { subject, reference, is_warning, reason, message } = self;
        match is_warning {
            true => warn!(object = %subject, reason, "{message}"),
            false => info!(object = %subject, reason, "{message}"),
        }
        let now = to_the_second(Timestamp::now());
        let event = json!({
            "metadata": {"generateName": "decant-"}, "involvedObject": reference, "reason": reason, "message": message,
            "type": if is_warning { "Warning" } else { "Normal" }, "source": {"component": "decant"},
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        let namespace = if subject.namespace.is_empty() { "default" } else { &subject.namespace };
        if let Err(error) = api
            .send(http::Method::POST, &collection_path("v1", "events", namespace), Some((JSON, &event)))
            .await
        {
            warn!(%error, "cannot write an Event");
        }
    }
}
