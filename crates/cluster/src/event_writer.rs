//! Writes Events in the background, so that no decision waits for one.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::api::{Api, ApiError};
use crate::events::ApiEvent;

/// Past this many unwritten Events, more are lost.
const LONGEST_QUEUE: usize = 1000;

/// It writes one at a time, for as long as it lives.
pub struct EventWriter {
    queue: mpsc::Sender<ApiEvent>,
    writer: JoinSet<()>,
}

impl EventWriter {
    /// An Event that cannot be written is not tried again.
    pub fn start(api: Api, mut on_failure: impl FnMut(ApiError) + Send + 'static) -> Self {
        let (queue, mut events) = mpsc::channel::<ApiEvent>(LONGEST_QUEUE);
        let mut writer = JoinSet::new();
        writer.spawn(async move {
            while let Some(event) = events.recv().await {
                event.write(&api).await.unwrap_or_else(&mut on_failure);
            }
        });
        Self { queue, writer }
    }

    pub fn send(&self, event: ApiEvent) {
        let _ = self.queue.try_send(event);
    }

    /// Gives those that are left this long.
    pub async fn finish(mut self, patience: Duration) {
        drop(self.queue);
        let _ = tokio::time::timeout(patience, self.writer.join_next()).await;
    }
}
