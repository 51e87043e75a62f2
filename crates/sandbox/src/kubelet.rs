//! Plays every node's kubelet: starts the pods that are bound, restores their readiness, and completes their deletion.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use http::Method;
use serde_json::{Value, json};

use crate::{Client, has_condition, is_terminating, name_of};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    ReadyAfter(Duration),
    /// Runs, and stays unready until a test says otherwise.
    Unready,
    Crashes,
    /// Stays Pending.
    Never,
}

#[derive(Clone, Copy, Debug)]
pub struct Behaviour {
    pub start: Start,
    /// How long it takes to shut down; `None` for ever, as on a node that is unreachable.
    pub stop: Option<Duration>,
    /// Whether the kubelet's tick undoes a Ready condition that someone else has set to false.
    pub restores_readiness: bool,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self {
            start: Start::ReadyAfter(Duration::from_millis(200)),
            stop: Some(Duration::ZERO),
            restores_readiness: true,
        }
    }
}

impl From<Start> for Behaviour {
    fn from(start: Start) -> Self {
        Self { start, ..Self::default() }
    }
}

/// By namespace and `app` label; an empty label stands for the namespace's other pods.
pub(crate) type Behaviours = Arc<Mutex<HashMap<(String, String), Behaviour>>>;

/// How often a kubelet compares its pods' stored status with its own.
const STATUS_TICK: Duration = Duration::from_secs(10);

pub(crate) async fn run(client: Client, behaviours: Behaviours) {
    let (mut started, mut stopped) = (HashSet::new(), HashSet::new());
    let writer = client.clone();
    let booted = Instant::now();
    let on_change = move |pods: &crate::client::Objects, changed: Option<&Value>| {
        let all = changed.is_none().then(|| pods.values());
        for pod in changed
            .into_iter()
            .chain(all.into_iter().flatten())
            .filter(|pod| pod["spec"]["nodeName"].is_string())
        {
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            let (namespace, uid) = (text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["uid"]));
            let path = format!("/api/v1/namespaces/{namespace}/pods/{}", name_of(pod));
            let behaviour = {
                let known = behaviours.lock().expect("no holder panics");
                let apps = [text(&pod["metadata"]["labels"]["app"]), String::new()];
                apps.into_iter()
                    .find_map(|app| known.get(&(namespace.clone(), app)).copied())
                    .unwrap_or_default()
            };
            if is_terminating(pod) {
                if let Some(delay) = behaviour.stop.filter(|_| stopped.insert(uid.clone())) {
                    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                    let (writer, pod) = (writer.clone(), pod.clone());
                    tokio::spawn(async move {
                        await_budgets(&writer, &namespace, &pod).await;
                        write_after(delay, writer, Method::DELETE, path, move || options).await
                    });
                }
            } else if is_overruled(pod) && behaviour.restores_readiness {
                let until_tick = until_tick(&text(&pod["spec"]["nodeName"]), booted.elapsed());
                tokio::spawn(restore_readiness_after(until_tick, writer.clone(), path));
            } else if pod["status"]["phase"] == "Pending"
                && behaviour.start != Start::Never
                && started.insert(uid.clone())
            {
                let delay =
                    if let Start::ReadyAfter(delay) = behaviour.start { delay } else { Duration::ZERO };
                let (container, number) = (pod["spec"]["containers"][0].clone(), started.len());
                let patch = move || json!({"metadata": {"uid": uid}, "status": status(behaviour.start, &container, number)});
                tokio::spawn(write_after(delay, writer.clone(), Method::PATCH, path + "/status", patch));
            }
        }
    };
    client.follow("/api/v1/pods".to_owned(), on_change).await;
}

/// Kubelets start at different times. If they all ticked together, a roll could fall into step with them.
fn until_tick(node: &str, uptime: Duration) -> Duration {
    let period = STATUS_TICK.as_millis() as u64;
    let head_start = BuildHasherDefault::<DefaultHasher>::default().hash_one(node) % period;
    Duration::from_millis(period - (uptime.as_millis() as u64 + head_start) % period)
}

/// Whether someone else has called a pod unready whose containers are ready.
fn is_overruled(pod: &Value) -> bool {
    has_condition(pod, "Ready", "False") && has_condition(pod, "ContainersReady", "True")
}

async fn restore_readiness_after(delay: Duration, client: Client, path: String) {
    tokio::time::sleep(delay).await;
    // A conflict means that the pod has changed, and so has to be looked at again.
    while let Ok(pod) = client.call(Method::GET, &path, &Value::Null).await
        && is_overruled(&pod)
    {
        let patch = json!({"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": readiness(true)});
        let answer = client.call(Method::PATCH, &format!("{path}/status"), &patch).await;
        if !answer.is_err_and(|refusal| refusal.code == 409) {
            return;
        }
    }
}

/// A real pod takes longer to stop than its budget takes to notice. If a StatefulSet's next pod came first, the
/// budget would count that one as disrupted for two minutes.
async fn await_budgets(client: &Client, namespace: &str, pod: &Value) {
    let path = format!("/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets");
    for _ in (0..100).take_while(|_| pod["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet") {
        let budgets = client.call(Method::GET, &path, &Value::Null).await.unwrap_or_default();
        if budgets["items"]
            .as_array()
            .into_iter()
            .flatten()
            .all(|it| it["status"]["disruptedPods"][name_of(pod)].is_null())
        {
            return;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn write_after(
    delay: Duration,
    client: Client,
    method: Method,
    path: String,
    body: impl FnOnce() -> Value,
) {
    tokio::time::sleep(delay).await;
    let body = body();
    // Outlasts a restart of the API server. Any other refusal means that the pod has moved on.
    for _ in 0..300 {
        match client.call(method.clone(), &path, &body).await {
            Err(refusal) if matches!(refusal.code, 0 | 429 | 500..) => {
                tokio::time::sleep(Duration::from_millis(200)).await
            }
            _ => return,
        }
    }
}

fn status(start: Start, container: &Value, number: usize) -> Value {
    // EndpointSlices reject loopback addresses. Nothing ever connects to these.
    let address = format!("10.{}.{}.{}", 1 + number / 62_500, number / 250 % 250, 1 + number % 250);
    let mut status = readiness(matches!(start, Start::ReadyAfter(_)));
    (status["phase"], status["podIP"], status["podIPs"]) =
        ("Running".into(), json!(address), json!([{"ip": address}]));
    status["startTime"] = crate::time_now().into();
    let (restarts, state) = match start {
        Start::Crashes => (5, json!({"waiting": {"reason": "CrashLoopBackOff"}})),
        _ => (0, json!({"running": {}})),
    };
    status["containerStatuses"] = json!([{
        "name": container["name"], "image": container["image"], "imageID": "",
        "ready": matches!(start, Start::ReadyAfter(_)), "restartCount": restarts, "state": state,
    }]);
    status
}

pub(crate) fn readiness(is_ready: bool) -> Value {
    let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let condition = |name, holds| json!({"type": name, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now});
    json!({"conditions": [condition("PodScheduled", true), condition("ContainersReady", is_ready), condition("Ready", is_ready)]})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kubelet_ticks_every_ten_seconds_at_a_time_of_its_own() {
        let first = until_tick("a", Duration::ZERO);
        assert_eq!(until_tick("a", first), STATUS_TICK);
        assert_ne!(until_tick("b", Duration::ZERO), first);
    }
}
