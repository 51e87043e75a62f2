//! Watches a namespace and remembers the worst that happened to each app.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::task::AbortHandle;

use crate::client::Objects;
use crate::{Client, RUNTIME, is_ready, is_terminating, wait_until};

pub struct Observer {
    pods: Watch,
    slices: Watch,
}

impl Observer {
    pub(crate) fn start(client: &Client, namespace: &str) -> Self {
        let pods = |pod: &Value| (pod["metadata"]["labels"]["app"].clone(), usize::from(is_ready(pod)));
        let endpoints = |slice: &Value| {
            let serves =
                |it: &&Value| it["conditions"]["serving"] != false && it["conditions"]["terminating"] != true;
            let serving = slice["endpoints"].as_array().into_iter().flatten().filter(serves).count();
            (slice["metadata"]["labels"]["kubernetes.io/service-name"].clone(), serving)
        };
        Self {
            pods: Watch::start(client, format!("/api/v1/namespaces/{namespace}/pods"), pods),
            slices: Watch::start(
                client,
                format!("/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"),
                endpoints,
            ),
        }
    }

    /// The fewest ready pods that each app has had.
    pub fn lowest_ready(&self) -> BTreeMap<String, usize> {
        self.pods.current(|record| record.lowest.clone())
    }

    /// The fewest serving endpoints that a Service has had.
    pub fn lowest_serving(&self, service: &str) -> usize {
        self.slices.current(|record| record.lowest[service])
    }

    /// The most pods, other than terminating ones, that an app has had at once.
    pub fn most_pods(&self, app: &str) -> usize {
        self.pods.current(|record| record.most[app])
    }

    /// How many pods of an app have been created since watching began.
    pub fn created(&self, app: &str) -> usize {
        self.pods.current(|record| record.newcomers.iter().filter(|(group, _)| group == app).count())
    }
}

#[derive(Default)]
struct Record {
    versions: Option<BTreeSet<String>>,
    original: BTreeSet<String>,
    newcomers: BTreeSet<(String, String)>,
    lowest: BTreeMap<String, usize>,
    most: BTreeMap<String, usize>,
}

/// An object's group, and how much it adds to the group's count.
type Measure = fn(&Value) -> (Value, usize);

struct Watch {
    client: Client,
    path: String,
    record: Arc<Mutex<Record>>,
    task: AbortHandle,
}

fn versions<'a>(objects: impl IntoIterator<Item = &'a Value>) -> BTreeSet<String> {
    objects.into_iter().map(|object| object["metadata"]["resourceVersion"].to_string()).collect()
}

impl Record {
    fn note(&mut self, objects: &Objects, measure: Measure) {
        if self.versions.replace(versions(objects.values())).is_none() {
            self.original = objects.keys().cloned().collect();
        }
        let mut totals: BTreeMap<String, (usize, usize)> =
            self.lowest.keys().map(|group| (group.clone(), (0, 0))).collect();
        for (uid, object) in objects {
            let (group, amount) = measure(object);
            let group = group.as_str().unwrap_or_default().to_owned();
            if !self.original.contains(uid) {
                self.newcomers.insert((group.clone(), uid.clone()));
            }
            let (total, members) = totals.entry(group).or_default();
            *total += amount;
            *members += usize::from(!is_terminating(object));
        }
        for (group, (total, members)) in totals {
            self.lowest
                .entry(group.clone())
                .and_modify(|lowest| *lowest = total.min(*lowest))
                .or_insert(total);
            self.most.entry(group).and_modify(|most| *most = members.max(*most)).or_insert(members);
        }
    }
}

impl Watch {
    fn start(client: &Client, path: String, measure: Measure) -> Self {
        let record = Arc::<Mutex<Record>>::default();
        let writer = Arc::clone(&record);
        let on_change = move |objects: &Objects, _: Option<&Value>| {
            writer.lock().expect("no holder panics").note(objects, measure)
        };
        let task = RUNTIME.spawn(client.clone().follow(path.clone(), on_change)).abort_handle();
        let watch = Self { client: client.clone(), path, record, task };
        watch.current(|_| ());
        watch
    }

    /// Reads the record once it has caught up with the cluster.
    fn current<T>(&self, read: impl FnOnce(&Record) -> T) -> T {
        let lock = || self.record.lock().expect("no holder panics");
        wait_until("the observer to catch up", || {
            Some(versions(&self.client.list(&self.path))) == lock().versions
        });
        read(&lock())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}
