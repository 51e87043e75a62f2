//! `/healthz`, `/readyz` and `/metrics`.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use decant_cluster::mirror::{Mirror, State};
use decant_model::time::Timestamp;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::metrics::Metrics;
use crate::readiness::unreadiness;
use crate::role::Role;
use crate::stand_aside::StandAside;

pub async fn serve(
    listener: TcpListener,
    mirror: Mirror,
    roles: BTreeSet<Role>,
    has_gate_registered: watch::Receiver<bool>,
    stand_aside: StandAside,
    metrics: Arc<Metrics>,
) {
    let watched = mirror.clone();
    let stand_aside = Arc::new(stand_aside);
    let objection = move |state: &State| {
        let lacks_gate =
            || (!*has_gate_registered.borrow()).then(|| "the gate is not registered yet".to_owned());
        unreadiness(state, &roles)
            .or_else(lacks_gate)
            .or_else(|| stand_aside.probe(&state.cluster, Timestamp::now()))
    };
    // A standby is ready too, or a rollout of the operator would never finish.
    let ready = async move || match watched.read(objection) {
        None => (StatusCode::OK, "ok".to_owned()),
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason),
    };
    let scrape = async move || {
        mirror.read(|state| {
            metrics.count_watch_events(state.events.seen, state.events.ignored);
            metrics.survey(&state.cluster, Timestamp::now());
        });
        ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], metrics.encode())
    };
    let routes = Router::new()
        .route("/healthz", get(async || "ok"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape));
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!(%error, "the metrics server stopped");
    }
}
