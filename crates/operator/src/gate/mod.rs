//! The `gate`: a webhook that holds an eviction until the pod's replacement serves.

mod credentials;
mod registration;
mod review;
mod server;

use std::sync::Arc;

use decant_cluster::api::Api;
use decant_cluster::mirror::Mirror;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tracing::info;

use self::registration::Registration;
use self::review::Reviewer;
use crate::metrics::Metrics;
use crate::settings::Settings;

/// `api` is not fenced, since a standby answers too. All its writes here are safe to make twice.
/// `registered` is set once the API server has been told how to call it.
pub fn start(
    listener: TcpListener,
    api: Api,
    mirror: Mirror,
    settings: &Settings,
    registered: watch::Sender<bool>,
    metrics: Arc<Metrics>,
) -> std::io::Result<()> {
    info!(address = %listener.local_addr()?, "serving the gate");
    let (sender, serving) = watch::channel(None);
    let registration =
        Registration { api: api.clone(), gate: settings.gate.clone(), options: settings.options.clone() };
    tokio::spawn(registration.maintain(sender, registered));

    // On a thread of its own, so that no answer waits for a long look of the controllers'.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = {
        let _context = runtime.enter();
        TcpListener::from_std(listener.into_std()?)?
    };
    let reviewer = Arc::new(Reviewer::new(api, mirror, settings, Arc::clone(&metrics)));
    std::thread::Builder::new()
        .spawn(move || runtime.block_on(server::serve(listener, serving, reviewer, metrics)))
        .map(drop)
}
