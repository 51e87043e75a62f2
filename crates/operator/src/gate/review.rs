//! From an AdmissionReview to its answer. The request only names a pod; all else comes from the mirror.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use decant_cluster::api::Api;
use decant_cluster::events::ApiEvent;
use decant_cluster::mirror::{Mirror, State};
use decant_cluster::write;
use decant_engine::action::Action;
use decant_engine::event::{Event, Reason};
use decant_engine::surge::{SurgeOptions, gate};
use decant_model::objects::{Kind, Pod, Stored, Workload};
use decant_model::text::printable;
use decant_model::time::{Period, Timestamp};
use decant_model::{Name, keys};
use decant_rules::view::ClusterView;
use serde_json::{Value, json};
use tracing::warn;

use crate::events;
use crate::metrics::Metrics;
use crate::settings::Settings;

/// With an old view of one of these, it admits everything.
const READS: [Kind; 8] = [
    Kind::Namespace,
    Kind::Node,
    Kind::Pod,
    Kind::Deployment,
    Kind::ReplicaSet,
    Kind::StatefulSet,
    Kind::Service,
    Kind::EndpointSlice,
];

/// How long a pod's evictions pass after its request could not be recorded.
const OPEN_AFTER_FAILURE: Period = Period::seconds(60);
/// How long a request that was recorded may take to show in the mirror.
const RECORD_LAG: Period = Period::seconds(5);

pub(super) struct Reviewer {
    api: Api,
    mirror: Mirror,
    options: SurgeOptions,
    only_observes: bool,
    metrics: Arc<Metrics>,
    leaving_taints: Vec<Name>,
    /// Pods for which no handover could be asked, and so none will come, with when to try again.
    unrecorded: Mutex<HashMap<Name, Timestamp>>,
    /// Each caller's last request that was recorded, with when to forget it.
    last_records: Mutex<HashMap<Name, (Action, Timestamp)>>,
}

pub(super) struct Answer {
    pub review: Value,
    pub is_held: bool,
}

impl Reviewer {
    pub fn new(api: Api, mirror: Mirror, settings: &Settings, metrics: Arc<Metrics>) -> Self {
        let (options, leaving_taints) = (settings.options.clone(), settings.leaving_taints.clone());
        Self {
            api,
            mirror,
            options,
            only_observes: settings.only_observes,
            metrics,
            leaving_taints,
            unrecorded: Mutex::default(),
            last_records: Mutex::default(),
        }
    }

    /// `None` for what is not a review of an eviction.
    pub fn review(self: &Arc<Self>, body: &[u8]) -> Option<Answer> {
        let review: Value = serde_json::from_slice(body).ok()?;
        let request = &review["request"];
        let uid = request["uid"].as_str().filter(|_| request["subResource"] == "eviction")?;
        let mut response = json!({"uid": uid, "allowed": true});
        let hold = self.mirror.read(|state| self.hold(state, request));
        let is_held = hold.is_some();
        if let Some(gate::Hold { message, record, is_left_to_caller }) = hold {
            let message = printable(&message);
            response = json!({"uid": uid, "allowed": false, "status": {"code": 429, "reason": "TooManyRequests", "message": message}});
            if is_left_to_caller {
                // The API server makes a Retry-After header of it, which client-go obeys.
                response["status"]["details"] = json!({"retryAfterSeconds": 1});
            }
            record.into_iter().for_each(|action| drop(tokio::spawn(Arc::clone(self).record(action))));
        }
        Some(Answer {
            review: json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
            is_held,
        })
    }

    fn hold(self: &Arc<Self>, state: &State, request: &Value) -> Option<gate::Hold> {
        let (eviction, now) = (&request["object"], Timestamp::now());
        let options = &eviction["deleteOptions"];
        // kubectl marks a dry run only in the body.
        let is_dry_run =
            request["dryRun"] == true || options["dryRun"].as_array().is_some_and(|modes| !modes.is_empty());
        let is_ours = eviction["metadata"]["annotations"][keys::OWN_EVICTION] == "true";
        if is_dry_run || is_ours || state.lag_in(|kind| READS.contains(&kind)).is_some() {
            return None;
        }
        let pod = state.cluster.get::<Pod>(request["namespace"].as_str()?, request["name"].as_str()?)?;
        let is_another_pod = options["preconditions"]["uid"].as_str().is_some_and(|uid| uid != pod.meta.uid);
        if is_another_pod || self.unrecorded(now).contains_key(&pod.meta.uid) {
            return None;
        }
        let view = ClusterView::new(&state.cluster, now).with_leaving_taints(&self.leaving_taints);
        // Locked throughout, so that of two requests at once the second knows of the first.
        let mut last_records = self.last_records.lock().unwrap_or_else(PoisonError::into_inner);
        last_records.retain(|_, (_, until)| *until > now);
        let name = Name::from(request["userInfo"]["username"].as_str().unwrap_or_default());
        let last_record = last_records.get(&name).map(|(record, _)| record.clone());
        let caller = gate::Caller { name, grace_period: options["gracePeriodSeconds"].as_i64(), last_record };
        let hold = gate::hold(&view, &self.options, pod, &caller)?;
        if self.only_observes {
            let subject = state.cluster.workload_of(pod).map_or(pod.key(), Workload::key);
            let message = format!(
                "{}: Decant only observes, and would have made {} wait to evict it until {}",
                pod.reference(),
                caller.name,
                if hold.is_left_to_caller { "the pod is prepared" } else { "a replacement serves" }
            );
            let event = ApiEvent::of(&state.cluster, &Event::normal(subject, Reason::Observed, message))?;
            tokio::spawn(Arc::clone(self).tell(event));
            return None;
        }
        if let Some(record) = &hold.record {
            last_records.insert(caller.name, (record.clone(), RECORD_LAG.after(now)));
        }
        Some(hold)
    }

    async fn tell(self: Arc<Self>, event: ApiEvent) {
        events::note(&event, &self.metrics);
        if let Err(error) = event.write(&self.api).await {
            warn!(%error, "cannot write an Event");
        }
    }

    async fn record(self: Arc<Self>, action: Action) {
        if let Some(error) = write::alone(&self.api, &action).await.error() {
            warn!(object = %action.object, error, "cannot ask for its move, so its eviction will be let through");
            let now = Timestamp::now();
            self.unrecorded(now).insert(action.uid, OPEN_AFTER_FAILURE.after(now));
        }
    }

    fn unrecorded(&self, now: Timestamp) -> MutexGuard<'_, HashMap<Name, Timestamp>> {
        let mut pods = self.unrecorded.lock().unwrap_or_else(PoisonError::into_inner);
        pods.retain(|_, until| *until > now);
        pods
    }
}
