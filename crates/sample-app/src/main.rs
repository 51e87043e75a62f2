//! The app that runs on the sandbox's real nodes. Never shipped.
//!
//! Its one argument says how it takes SIGTERM: `abrupt` exits at once, and `graceful` stops listening and
//! finishes what it has begun. With no argument it only waits, as a pod's pause container.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, post};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

static IS_READY: AtomicBool = AtomicBool::new(true);

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let mut sigterm = signal(SignalKind::terminate())?;
    let terminated = async move {
        sigterm.recv().await;
    };
    let Some(exit) = std::env::args().nth(1) else {
        terminated.await;
        return Ok(());
    };
    let routes = Router::new()
        .route("/work/{millis}", post(work))
        .route("/ready", get(ready))
        .route("/fail", post(async || IS_READY.store(false, Ordering::Relaxed)));
    let server = axum::serve(TcpListener::bind("0.0.0.0:80").await?, routes);
    if exit == "graceful" {
        return server.with_graceful_shutdown(terminated).await;
    }
    tokio::select! {
        result = server => result,
        () = terminated => Ok(()),
    }
}

async fn work(Path(millis): Path<u64>) -> &'static str {
    tokio::time::sleep(Duration::from_millis(millis)).await;
    "done\n"
}

async fn ready() -> StatusCode {
    if IS_READY.load(Ordering::Relaxed) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}
