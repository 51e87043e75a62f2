//! Carries one request to the API server and its answer back, with whatever fault applies.

use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Result, bail};
use futures::StreamExt;
use futures::channel::mpsc;
use http::{Request, Response, StatusCode, Uri, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Incoming};
use kube::client::Body;
use serde_json::json;
use tokio::time::Instant;

use super::faults::{Effect, Faults};
use super::requests::is_watch;

type Answer = Response<UnsyncBoxBody<Bytes, kube::Error>>;

#[derive(Clone)]
pub(super) struct Relay {
    /// It has no credentials, so each request is judged by those that its sender put on it.
    api_server: kube::Client,
    faults: Arc<Mutex<Faults>>,
}

impl Relay {
    pub fn new(api_server: kube::Client) -> Self {
        Self { api_server, faults: Arc::default() }
    }

    pub fn faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().expect("no holder panics")
    }

    /// An error closes the client's connection with no answer.
    pub async fn answer(self, request: Request<Incoming>) -> Result<Answer> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let request = Request::from_parts(head, Body::from(body));
        let effect = self.faults().hit(request.method(), request.uri());
        match effect {
            None => self.forward(request).await,
            Some(Effect::Refuse(status)) => refusal(status),
            Some(Effect::Throttle(seconds)) => {
                let mut answer = refusal(StatusCode::TOO_MANY_REQUESTS)?;
                answer.headers_mut().insert(header::RETRY_AFTER, seconds.into());
                Ok(answer)
            }
            Some(Effect::LoseAnswer) => {
                self.forward(request).await?;
                bail!("the answer is lost")
            }
            Some(Effect::Hold(barrier)) => {
                barrier.opened().await;
                self.forward(request).await
            }
        }
    }

    async fn forward(self, mut request: Request<Body>) -> Result<Answer> {
        let uri = request.uri().clone();
        request.headers_mut().remove(header::HOST);
        let response = self.api_server.send(request).await?;
        if is_watch(&uri) {
            Ok(response.map(|events| self.pace(uri, events)))
        } else {
            Ok(response.map(BodyExt::boxed_unsync))
        }
    }

    /// Passes on a watch's events, each after the delay and never during a stall.
    fn pace(self, uri: Uri, mut events: Body) -> UnsyncBoxBody<Bytes, kube::Error> {
        // Reading ahead gives each event its own arrival time, so that the delays do not add up.
        let (sender, arrivals) = mpsc::unbounded();
        tokio::spawn(async move {
            while let Some(frame) = events.frame().await {
                if sender.unbounded_send((Instant::now(), frame)).is_err() {
                    break;
                }
            }
        });
        let opened = Instant::now();
        let paced = arrivals.then(move |(arrived, frame)| {
            let relay = self.clone();
            let uri = uri.clone();
            async move {
                relay.wait_until_due(&uri, arrived).await;
                let is_severed = relay.faults().watches_severed.is_some_and(|time| opened < time);
                if is_severed {
                    std::future::pending::<()>().await;
                }
                frame
            }
        });
        StreamBody::new(paced).boxed_unsync()
    }

    async fn wait_until_due(&self, uri: &Uri, arrived: Instant) {
        let delay = self.faults().watch_delay;
        tokio::time::sleep_until(arrived + delay).await;
        let stall = self.faults().watch_stall.clone();
        if let Some((resource, barrier)) = stall
            && uri.path().ends_with(&resource)
        {
            barrier.opened().await;
        }
    }
}

/// A `Status`, as the API server would send.
fn refusal(status: StatusCode) -> Result<Answer> {
    let body = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": status.as_u16(),
        "message": format!("the sandbox's proxy answered {status}"),
    });
    let body = Body::from(body.to_string().into_bytes()).boxed_unsync();
    Ok(Response::builder().status(status).header(header::CONTENT_TYPE, "application/json").body(body)?)
}
