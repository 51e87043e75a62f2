//! Tells what the controllers have done: in the log, in a metric, and as Events.

use decant_cluster::api::Api;
use decant_cluster::event_writer::EventWriter;
use decant_cluster::events::ApiEvent;
use decant_engine::event::Event;
use tracing::{info, warn};

use crate::metrics::Metrics;

/// An Event that cannot be written is lost; the log has it.
pub struct Publisher<'m> {
    writer: EventWriter,
    metrics: &'m Metrics,
}

impl<'m> Publisher<'m> {
    pub fn start(api: Api, metrics: &'m Metrics) -> Self {
        Self { writer: EventWriter::start(api, |error| warn!(%error, "cannot write an Event")), metrics }
    }

    pub fn tell(&self, events: impl IntoIterator<Item = ApiEvent>) {
        for event in events {
            note(&event, self.metrics);
            self.writer.send(event);
        }
    }
}

/// Logs and counts it.
pub fn note(event: &ApiEvent, metrics: &Metrics) {
    let (object, Event { is_warning, reason, message, .. }) = (&event.subject, &event.event);
    match is_warning {
        true => warn!(%object, %reason, "{message}"),
        false => info!(%object, %reason, "{message}"),
    }
    metrics.count_event(&reason.to_string());
}
