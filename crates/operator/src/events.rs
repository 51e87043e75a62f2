//! Tells what the controllers have done: in the log, in a metric, as Events, and as notifications.

use decant_cluster::api::Api;
use decant_cluster::event_writer::EventWriter;
use decant_cluster::events::ApiEvent;
use decant_engine::event::Event;
use tracing::{info, warn};

use crate::metrics::Metrics;
use crate::notifier::Notifier;

/// An Event that cannot be written is lost; the log has it.
pub struct Publisher<'m> {
    writer: EventWriter,
    notifier: Option<Notifier>,
    metrics: &'m Metrics,
}

impl<'m> Publisher<'m> {
    pub fn start(api: Api, notifier: Option<Notifier>, metrics: &'m Metrics) -> Self {
        Self {
            writer: EventWriter::start(api, |error| warn!(%error, "cannot write an Event")),
            notifier,
            metrics,
        }
    }

    pub fn tell(&self, events: impl IntoIterator<Item = ApiEvent>) {
        for event in events {
            note(&event, self.metrics);
            self.notifier.iter().for_each(|notifier| notifier.tell(&event));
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
