//! A loopback proxy that forwards HTTP requests to the real API server, and fails those that a test picks.
//!
//! The soak's proxy passes TLS through, and so can only fail whole connections. This one ends TLS, with the
//! API server's own certificate.

mod faults;
mod relay;
mod requests;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use http::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::config::Kubeconfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use self::faults::{Barrier, Effect};
pub use self::faults::{Fault, Hold, Stall};
use self::relay::Relay;
pub use self::requests::Requests;
use crate::server::tls_acceptor;
use crate::{Client, RUNTIME, Release, Sandbox};

/// Stops when dropped.
pub struct Proxy {
    port: u16,
    kubeconfig: PathBuf,
    relay: Relay,
    breaks: watch::Sender<Break>,
    task: AbortHandle,
}

/// What befalls every open connection.
#[derive(Clone, Copy)]
enum Break {
    Silent,
    Closed,
}

impl Proxy {
    pub fn start(sandbox: &Sandbox) -> Self {
        let acceptor = acceptor(sandbox).expect("the API server's certificate");
        let relay = Relay::new(anonymous_client(sandbox).expect("a client"));
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).expect("a free port");
        let port = listener.local_addr().expect("an address").port();
        let breaks = watch::Sender::new(Break::Closed);
        let task = RUNTIME.spawn(listen(listener, acceptor, relay.clone(), breaks.clone())).abort_handle();
        Self { port, kubeconfig: sandbox.kubeconfig_via(port, None), relay, breaks, task }
    }

    /// The administrator's, by way of this proxy.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Answers the next few of these requests with a status code, and does not forward them.
    pub fn refuse(&self, requests: Requests, code: u16, times: usize) -> Fault {
        let status = StatusCode::from_u16(code).expect("a status code");
        self.relay.faults().add(requests, Effect::Refuse(status), times)
    }

    /// Tells the next of these requests to come back after so many seconds.
    pub fn throttle(&self, requests: Requests, seconds: u64) -> Fault {
        self.relay.faults().add(requests, Effect::Throttle(seconds), 1)
    }

    /// Forwards the next few of these requests, and closes the connection in place of each answer.
    pub fn lose_answer(&self, requests: Requests, times: usize) -> Fault {
        self.relay.faults().add(requests, Effect::LoseAnswer, times)
    }

    /// Forwards none of these requests until the hold is released.
    pub fn hold(&self, requests: Requests) -> Hold {
        let (barrier, latch) = Barrier::closed();
        let fault = self.relay.faults().add(requests, Effect::Hold(barrier), usize::MAX);
        Hold { fault, _latch: latch }
    }

    /// From now on, every watch runs this late. That goes for those already open too.
    pub fn delay_watches(&self, delay: Duration) {
        self.relay.faults().watch_delay = delay;
    }

    /// Every watch stays open and says nothing until the stall is released. No event is lost.
    pub fn stall_watches(&self) -> Stall {
        self.stall_watches_of("")
    }

    /// The same, for the watches of one resource.
    pub fn stall_watches_of(&self, resource: &str) -> Stall {
        let (barrier, latch) = Barrier::closed();
        self.relay.faults().watch_stall = Some((resource.to_owned(), barrier));
        Stall { _latch: latch }
    }

    /// Every connection stays open, and never carries anything again. New ones work.
    pub fn cut_power(&self) {
        self.breaks.send_replace(Break::Silent);
    }

    /// As a restart of the API server does.
    pub fn close_connections(&self) {
        self.breaks.send_replace(Break::Closed);
    }

    /// The watches that are open stay open, and never say anything again. New ones work.
    pub fn sever_watches(&self) {
        self.relay.faults().watches_severed = Some(tokio::time::Instant::now());
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Release {
    /// Replicas started from now on reach the API server through the proxy, as their own ServiceAccount.
    pub fn through(self, proxy: &Proxy) -> Self {
        Self { port: proxy.port, ..self }
    }
}

fn acceptor(sandbox: &Sandbox) -> Result<TlsAcceptor> {
    let certificate = CertificateDer::from_pem_file(sandbox.file("server.crt"))?;
    let key = PrivateKeyDer::from_pem_file(sandbox.file("server.key"))?;
    Ok(tls_acceptor(certificate, key))
}

fn anonymous_client(sandbox: &Sandbox) -> Result<kube::Client> {
    let mut kubeconfig = Kubeconfig::read_from(sandbox.kubeconfig())?;
    for user in &mut kubeconfig.auth_infos {
        user.auth_info = Some(Default::default());
    }
    Ok(RUNTIME.block_on(Client::of(kubeconfig))?.0)
}

async fn listen(listener: TcpListener, acceptor: TlsAcceptor, relay: Relay, breaks: watch::Sender<Break>) {
    // Dropping the set closes every connection, so none outlasts the proxy.
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let (connection, mut broken) = (serve(stream, acceptor.clone(), relay.clone()), breaks.subscribe());
        connections.spawn(async move {
            let mut connection = std::pin::pin!(connection);
            tokio::select! {
                result = &mut connection => return result,
                _ = broken.changed() => {}
            }
            let what_befell = *broken.borrow();
            match what_befell {
                Break::Silent => std::future::pending().await,
                Break::Closed => Ok(()),
            }
        });
    }
}

async fn serve(stream: TcpStream, acceptor: TlsAcceptor, relay: Relay) -> Result<()> {
    stream.set_nodelay(true)?;
    let stream = TokioIo::new(acceptor.accept(stream).await?);
    let service = service_fn(move |request| relay.clone().answer(request));
    Ok(http1::Builder::new().serve_connection(stream, service).await?)
}
