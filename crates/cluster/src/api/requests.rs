//! Sends requests, and reads their answers.

use std::sync::Arc;
use std::time::Duration;

use decant_model::Name;
use decant_model::objects::{Key, Kind, Object};
use decant_model::time::Period;
use http::{Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::error::ApiError;
use super::paths::{escape, object_path};
use super::warnings::Warnings;
use crate::connect::{ConnectError, Connection, Session};
use crate::wire::{Codec, Page, PageMetadata};

pub const JSON: &str = "application/json";

pub const MERGE_PATCH: &str = "application/merge-patch+json";
pub const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";

const SMALLEST_PAGE: u32 = 100;

#[derive(Clone)]
pub struct Api {
    inner: Arc<Inner>,
    fence: Option<Fence>,
    spares_memory: bool,
}

/// Until when writes may be made, if at all.
pub type Fence = tokio::sync::watch::Receiver<Option<Instant>>;

struct Inner {
    session: Session,
    warnings: Warnings,
    timeout: Period,
    chunk_size: u32,
}

impl Api {
    pub async fn connect(flags: &Connection) -> Result<Self, ConnectError> {
        let session = Session::open(flags).await?;
        tracing::debug!("using the server {}", session.config.cluster_url);
        let timeout =
            if flags.request_timeout == Period::ZERO { Period::FOREVER } else { flags.request_timeout };
        let inner = Inner { session, warnings: Warnings::default(), timeout, chunk_size: flags.chunk_size };
        Ok(Self { inner: Arc::new(inner), fence: None, spares_memory: false })
    }

    /// The same connection, on which no write starts or goes on past the fence.
    pub fn fenced(&self, fence: Fence) -> Self {
        Self { fence: Some(fence), ..self.clone() }
    }

    /// The same connection, which lists in small pages at the cost of more requests.
    pub fn sparing_memory(self) -> Self {
        Self { spares_memory: true, ..self }
    }

    pub fn server(&self) -> String {
        self.inner.session.config.cluster_url.to_string()
    }

    /// The namespace of the kubeconfig's context, or of this pod.
    pub fn default_namespace(&self) -> &str {
        &self.inner.session.config.default_namespace
    }

    /// How many different warnings the server has sent.
    pub fn warnings(&self) -> usize {
        self.inner.warnings.count()
    }

    pub(crate) fn unreachable(&self, error: &dyn std::error::Error) -> ApiError {
        let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        ApiError::Unreachable {
            server: self.inner.session.config.cluster_url.to_string(),
            cause: root.to_string(),
        }
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let late = || std::io::Error::other(format!("no answer within {}", self.inner.timeout));
        let mut connections = self.inner.session.connections.subscribe();
        tokio::select! {
            answer = tokio::time::timeout(self.inner.timeout.0, work) => {
                answer.unwrap_or_else(|_| Err(self.unreachable(&late())))
            }
            _ = connections.changed() => Err(self.unreachable(&std::io::Error::other("the connection went silent"))),
        }
    }

    /// For the requests that kube makes itself.
    pub(crate) async fn client(&self) -> kube::Client {
        kube::Client::clone(&*self.inner.session.client().await)
    }

    /// Stands for the connections that are in use now.
    pub(crate) fn connections(&self) -> u64 {
        *self.inner.session.connections.borrow()
    }

    /// One of them has gone silent, as at a power cut. The others would each take their own timeout to fail.
    pub(crate) fn drop_connections(&self, those: u64) {
        self.inner.session.connections.send_if_modified(|current| {
            let is_news = *current == those;
            *current += u64::from(is_news);
            is_news
        });
    }

    /// Sends a request, and returns as soon as a successful answer begins.
    pub(crate) async fn open(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Response<Body>, ApiError> {
        let (content_type, bytes) =
            body.map_or((JSON, Vec::new()), |(kind, body)| (kind, body.to_string().into_bytes()));
        let request =
            Request::builder().method(&method).uri(path).header(http::header::CONTENT_TYPE, content_type);
        let request = request.body(Body::from(bytes)).map_err(|error| self.unreachable(&error))?;
        let session = &self.inner.session;
        let client = session.client().await;
        let started = Instant::now();
        let send = async { client.send(request).await.map_err(|error| self.unreachable(&error)) };
        let response = self.in_time(send).await?;

        let status = response.status();
        tracing::trace!("{method} {path} {status} in {} ms", started.elapsed().as_millis());
        self.inner.warnings.tell(response.headers());
        if status.is_success() {
            return Ok(response);
        }
        if status == StatusCode::UNAUTHORIZED && session.is_renewable() {
            session.renew(&client).await;
        }
        let retry_after = retry_after(&response);
        Err(ApiError::refusal(status.as_u16(), retry_after, &self.in_time(self.text(response)).await?))
    }

    async fn text(&self, response: Response<Body>) -> Result<String, ApiError> {
        let (mut body, mut bytes) = (response.into_body(), Vec::new());
        while let Some(frame) = body.frame().await {
            bytes.extend_from_slice(
                frame.map_err(|error| self.unreachable(&error))?.data_ref().map_or(&[], |data| data),
            );
        }
        String::from_utf8(bytes).map_err(|error| ApiError::Malformed(error.to_string()))
    }

    /// One attempt, and the whole answer.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<String, ApiError> {
        let fence = self.fence.as_ref().filter(|_| method != Method::GET).map(|fence| *fence.borrow());
        let exchange = self.in_time(async { self.text(self.open(method, path, body).await?).await });
        match fence {
            None => exchange.await,
            Some(Some(until)) if until > Instant::now() => {
                timeout_at(until, exchange).await.unwrap_or(Err(ApiError::NotLeading))
            }
            Some(_) => Err(ApiError::NotLeading),
        }
    }

    /// A read, repeated if the server is throttling or has a passing fault.
    pub async fn get(&self, path: &str) -> Result<String, ApiError> {
        self.with_retries(|| self.send(Method::GET, path, None)).await
    }

    /// Repeats a request that changes nothing, for as long as its failure is likely to pass.
    pub(crate) async fn with_retries<T, F: Future<Output = Result<T, ApiError>>>(
        &self,
        request: impl Fn() -> F,
    ) -> Result<T, ApiError> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let error = match request().await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let most_attempts = match error.code() {
                Some(429) => 10,
                Some(500 | 502 | 503) => 4,
                Some(401) if self.inner.session.is_renewable() => 2,
                _ => 1,
            };
            if attempts >= most_attempts {
                return Err(error);
            }
            tokio::time::sleep(error.retry_after().unwrap_or(Duration::from_millis(250) * attempts)).await;
        }
    }

    /// The name under which the API server knows the user, if it will say.
    pub async fn user_name(&self) -> Option<String> {
        let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
        let answer = self.send(Method::POST, path, Some((JSON, &json!({})))).await.ok()?;
        let review: Value = serde_json::from_str(&answer).ok()?;
        review.pointer("/status/userInfo/username")?.as_str().map(str::to_owned)
    }

    /// `null` if there is nothing at this path.
    pub async fn get_if_present(&self, path: &str) -> Result<Value, ApiError> {
        match self.get(path).await {
            Err(error) if error.code() == Some(404) => Ok(Value::Null),
            answer => Ok(serde_json::from_str(&answer?)?),
        }
    }

    pub async fn object(&self, key: &Key) -> Result<Option<Object>, ApiError> {
        match self.get(&object_path(key)).await {
            Ok(json) => Ok(Some((Codec::of(key.kind).object)(key.kind, &json)?)),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Lists page by page, so that only one page is ever held. Returns the version to watch from.
    pub async fn pages(
        &self,
        query: &str,
        mut on_page: impl FnMut(&str) -> serde_json::Result<PageMetadata>,
    ) -> Result<Name, ApiError> {
        let mut token = String::new();
        let mut listed: u32 = 0;
        loop {
            let limit = self.page_size(listed);
            listed = listed.saturating_add(limit);
            let path = format!("{query}limit={limit}&continue={}", escape(&token));
            let metadata = match self.get(&path).await {
                // A kind that is not installed has no objects.
                Err(error) if error.code() == Some(404) && may_be_absent(query) => {
                    return Ok(Name::default());
                }
                page => on_page(&page?)?,
            };
            if metadata.r#continue.is_empty() {
                return Ok(metadata.resource_version);
            }
            token = metadata.r#continue;
        }
    }

    /// A pod's JSON takes several times the memory that the stored pod does, so a page would set the peak.
    fn page_size(&self, listed: u32) -> u32 {
        let chunk_size = self.inner.chunk_size;
        if self.spares_memory { chunk_size.min(SMALLEST_PAGE.max(listed / 100)) } else { chunk_size }
    }

    pub async fn list(
        &self,
        kind: Kind,
        query: &str,
        mut on_page: impl FnMut(Vec<Object>),
    ) -> Result<Name, ApiError> {
        let decode = Codec::of(kind).page;
        self.pages(query, |json| {
            let Page { metadata, items } = decode(kind, json)?;
            on_page(items);
            Ok(metadata)
        })
        .await
    }
}

/// KEDA is an add-on, and DeviceClasses are served from Kubernetes 1.34.
fn may_be_absent(query: &str) -> bool {
    ["/apis/keda.sh/", "/apis/karpenter.sh/", "/apis/resource.k8s.io/"].iter().any(|it| query.starts_with(it))
}

fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let seconds = response.headers().get(http::header::RETRY_AFTER)?.to_str().ok()?;
    seconds.parse().ok().map(Duration::from_secs)
}
