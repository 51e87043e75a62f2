//! The gate's HTTPS listener. Whatever is not the API server's own request is turned away early.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{CONNECTION, CONTENT_TYPE, HeaderValue};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::review::{Answer, Reviewer};
use crate::metrics::Metrics;

/// A review of an eviction is about a kilobyte, and more for a user in many groups.
const LARGEST_BODY: usize = 256 << 10;
const MOST_CONNECTIONS: usize = 1024;
/// For a handshake, a header or a body to arrive. The API server has given up by then.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Serving {
    pub acceptor: TlsAcceptor,
    /// It holds the token, which only the webhook configuration and the Secret do.
    pub path: String,
}

#[derive(Clone)]
struct Server {
    serving: watch::Receiver<Option<Serving>>,
    reviewer: Arc<Reviewer>,
    metrics: Arc<Metrics>,
}

pub(super) async fn serve(
    listener: TcpListener,
    serving: watch::Receiver<Option<Serving>>,
    reviewer: Arc<Reviewer>,
    metrics: Arc<Metrics>,
) {
    let (server, connections) =
        (Server { serving, reviewer, metrics }, Arc::new(Semaphore::new(MOST_CONNECTIONS)));
    while let Ok(permit) = Arc::clone(&connections).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let server = server.clone();
        tokio::spawn(async move { (server.converse(stream).await, permit) });
    }
}

impl Server {
    async fn converse(self, stream: TcpStream) -> Option<()> {
        stream.set_nodelay(true).ok()?;
        let acceptor = self.serving.borrow().as_ref()?.acceptor.clone();
        let stream = timeout(PATIENCE, acceptor.accept(stream)).await.ok()?.ok()?;
        let service =
            hyper::service::service_fn(|request| async { Ok::<_, Infallible>(self.respond(request).await) });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(LARGEST_BODY);
        builder.serve_connection(TokioIo::new(stream), service).await.ok()
    }

    async fn respond(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let arrived = Instant::now();
        let mut response = Response::new(Full::default());
        // A connection that is kept stays with this replica after its Service has dropped it. The review that
        // met its exit would fail, and the eviction go through.
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        let label = match self.answer(request).await {
            Ok(Answer { review, is_held }) => {
                *response.body_mut() = review.to_string().into();
                response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
                if is_held { "held" } else { "admitted" }
            }
            Err(status) => {
                *response.status_mut() = status;
                "rejected"
            }
        };
        self.metrics.count_answer(label, arrived.elapsed());
        response
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Answer, StatusCode> {
        let is_authentic = self
            .serving
            .borrow()
            .as_ref()
            .is_some_and(|serving| serving.path.as_bytes().ct_eq(request.uri().path().as_bytes()).into());
        if !is_authentic || request.method() != Method::POST {
            return Err(StatusCode::NOT_FOUND);
        }
        if request.body().size_hint().lower() > LARGEST_BODY as u64 {
            return Err(StatusCode::PAYLOAD_TOO_LARGE);
        }
        let body = timeout(PATIENCE, Limited::new(request.into_body(), LARGEST_BODY).collect()).await;
        let body =
            body.map_err(|_| StatusCode::REQUEST_TIMEOUT)?.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
        self.reviewer.review(&body.to_bytes()).ok_or(StatusCode::BAD_REQUEST)
    }
}
