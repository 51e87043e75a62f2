//! Posts a message as a node starts, ends or needs a person. It works in the background, so that no drain waits for it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use decant_cluster::dump;
use decant_cluster::events::ApiEvent;
use decant_engine::event::Reason;
use decant_rules::finding::Code;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::warn;

use crate::metrics::Metrics;
use crate::outbound;

/// Past this many unsent messages, more are lost.
const LONGEST_QUEUE: usize = 200;
/// Before the first try, and before each further one.
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(2), Duration::from_secs(10)];

const NOTIFIED: [Reason; 9] = [
    Reason::NodeDraining,
    Reason::NodeDrained,
    Reason::NodeReturned,
    Reason::NodeBlocked,
    Reason::NodeStopped,
    Reason::NodePassedOver,
    Reason::NodeRecurring,
    Reason::PolicyBlocked,
    Reason::Finding(Code::NodeLeftOut),
];

pub struct Notifier {
    queue: mpsc::Sender<Value>,
    metrics: Arc<Metrics>,
    _sender: JoinSet<()>,
}

impl Notifier {
    pub fn start(url_file: PathBuf, metrics: Arc<Metrics>) -> Self {
        let (queue, mut messages) = mpsc::channel(LONGEST_QUEUE);
        let mut sender = JoinSet::new();
        let counter = Arc::clone(&metrics);
        sender.spawn(async move {
            while let Some(message) = messages.recv().await {
                counter.count_notification(deliver(&url_file, &message).await);
            }
        });
        Self { queue, metrics, _sender: sender }
    }

    pub fn tell(&self, event: &ApiEvent) {
        if NOTIFIED.contains(&event.event.reason) && self.queue.try_send(message(event)).is_err() {
            self.metrics.count_notification(false);
        }
    }
}

fn message(ApiEvent { subject, event, .. }: &ApiEvent) -> Value {
    // Slack reads these three as markup, with which a pod's name or a hook's output could page a whole channel.
    let text = format!("{subject}: {}", event.message);
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({
        "text": text,
        "mrkdwn": false,
        "reason": event.reason.to_string(),
        "needsAPerson": event.is_warning,
        "object": subject,
        "message": event.message,
    })
}

/// Returns whether the receiver has taken it.
async fn deliver(url_file: &Path, message: &Value) -> bool {
    for pause in PAUSES {
        tokio::time::sleep(pause).await;
        match post(url_file, message).await {
            Ok(()) => return true,
            Err(cause) => warn!(cause, "cannot send a notification"),
        }
    }
    false
}

/// The file is read each time, so that a Secret can be made or changed while the operator runs.
async fn post(url_file: &Path, message: &Value) -> Result<(), String> {
    let url =
        dump::read_text(url_file).map_err(|error| format!("cannot read {}: {error}", url_file.display()))?;
    let response =
        outbound::client()?.post(url.trim()).json(message).send().await.map_err(outbound::cause)?;
    if response.status().is_success() { Ok(()) } else { Err(format!("HTTP {}", response.status())) }
}
