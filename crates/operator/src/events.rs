//! Tells what the controllers have done: in the log, in a metric, and as Events.

use decant_cluster::api::Api;
use decant_cluster::events::ApiEvent;
use decant_engine::event::Event;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::{info, warn};

use crate::metrics::Metrics;

/// Past this many unwritten Events, more are only logged.
const LONGEST_QUEUE: usize = 1000;

/// Writes Events one at a time, for as long as it lives. One that cannot be written is lost; the log has it.
pub struct Publisher<'m> {
    queue: mpsc::Sender<ApiEvent>,
    metrics: &'m Metrics,
    _writer: JoinSet<()>,
}

impl<'m> Publisher<'m> {
    pub fn start(api: Api, metrics: &'m Metrics) -> Self {
        let ((queue, mut events), mut writer) = (mpsc::channel::<ApiEvent>(LONGEST_QUEUE), JoinSet::new());
        writer.spawn(async move {
            while let Some(event) = events.recv().await {
                if let Err(error) = event.write(&api).await {
                    warn!(%error, "cannot write an Event");
                }
            }
        });
        Self { queue, metrics, _writer: writer }
    }

    pub fn tell(&self, events: impl IntoIterator<Item = ApiEvent>) {
        for event in events {
            let (object, Event { is_warning, reason, message, .. }) = (&event.subject, &event.event);
            match is_warning {
                true => warn!(%object, %reason, "{message}"),
                false => info!(%object, %reason, "{message}"),
            }
            self.metrics.count_event(&reason.to_string());
            let _ = self.queue.try_send(event);
        }
    }
}
