//! The operator: it runs the engine from inside the cluster, for as long as it leads.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod blockages;
mod control;
mod crd;
mod crd_check;
mod events;
mod gate;
mod lease;
mod metrics;
mod notifier;
mod outbound;
mod prometheus;
mod readiness;
mod role;
mod server;
mod settings;
mod stand_aside;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use decant_cluster::api::Api;
use decant_cluster::mirror::Mirror;
use decant_model::state::Scope;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tracing::info;

pub use self::crd::{crds, definitions};
pub use self::metrics::Metrics;
pub use self::role::Role;
pub use self::settings::{GateSettings, Settings};
use crate::lease::Election;
use crate::readiness::synced;
use crate::stand_aside::StandAside;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}")]
pub struct ListenError {
    address: SocketAddr,
    cause: std::io::Error,
}

/// Moves in flight at shutdown are left to the next leader, which finds them on the cluster's objects.
pub async fn run(
    api: Api,
    settings: Settings,
    shutdown: impl Future<Output = ()>,
) -> Result<(), ListenError> {
    let address = settings.metrics_address;
    let listen =
        async |address| TcpListener::bind(address).await.map_err(|cause| ListenError { address, cause });
    let listener = listen(address).await?;
    let gate =
        if settings.roles.contains(&Role::Gate) { Some(listen(settings.gate.address).await?) } else { None };
    let election = settings
        .lease
        .clone()
        .map(|(namespace, duration)| Election::start(api.clone(), &namespace, duration));
    let mirror =
        Mirror::new(election.as_ref().map_or_else(|| api.clone(), |election| api.fenced(election.fence())));
    let metrics = Arc::new(Metrics::default());
    info!(address = %listener.local_addr().unwrap_or(address), "serving metrics and probes");
    let (registered, is_registered) = watch::channel(gate.is_none());
    tokio::spawn(server::serve(
        listener,
        mirror.clone(),
        settings.roles.clone(),
        is_registered,
        StandAside::new(&settings),
        Arc::clone(&metrics),
    ));

    tokio::spawn(crd_check::warn_if_outdated(api.clone()));
    if let Some(listener) = gate {
        gate::start(listener, api, mirror.clone(), &settings, registered, Arc::clone(&metrics))
            .map_err(|cause| ListenError { address: settings.gate.address, cause })?;
    }

    // A standby keeps its mirror warm, so that it can take over at once.
    mirror.follow(settings.roles.iter().flat_map(|role| role.kinds()).map(|kind| (kind, Scope::All)));
    let work = async {
        synced(&mirror, &settings.roles).await;
        loop {
            if let Some(election) = &election {
                election.won().await;
            }
            info!("leading");
            metrics.set_leading(true);
            let lost = async {
                if let Some(election) = &election {
                    election.lost().await
                } else {
                    std::future::pending().await
                }
            };
            tokio::select! {
                () = control::run(&mirror, &settings, &metrics) => {}
                () = lost => info!("no longer leading"),
            }
            metrics.set_leading(false);
        }
    };
    tokio::select! { () = pin!(work) => {}, () = shutdown => info!("shutting down") }
    if let Some(election) = election {
        election.resign().await;
    }
    Ok(())
}
