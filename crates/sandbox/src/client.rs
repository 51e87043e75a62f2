//! The API server in plain JSON.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use futures::{AsyncBufReadExt, StreamExt};
use http::Method;
use serde_json::Value;

use crate::RUNTIME;

#[derive(Clone)]
pub struct Client(pub(crate) kube::Client);

/// A code of 0 means that the server was not reached.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

/// Objects by UID.
pub(crate) type Objects = BTreeMap<String, Value>;

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: status.code, message: status.message },
            other => Self { code: 0, message: other.to_string() },
        }
    }
}

impl Client {
    pub(crate) async fn of(kubeconfig: kube::config::Kubeconfig) -> anyhow::Result<Self> {
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
        config.default_retry = false;
        Ok(Self(config.try_into()?))
    }

    pub(crate) async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value, Refusal> {
        let content_type =
            if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", content_type).body(body);
        let text = self.0.request_text(request.expect("a valid request")).await?;
        Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    pub fn try_get(&self, path: &str) -> Result<Value, Refusal> {
        RUNTIME.block_on(self.call(Method::GET, path, &Value::Null))
    }

    pub fn try_post(&self, path: &str, body: &Value) -> Result<Value, Refusal> {
        RUNTIME.block_on(self.call(Method::POST, path, body))
    }

    pub fn try_patch(&self, path: &str, patch: &Value) -> Result<Value, Refusal> {
        RUNTIME.block_on(self.call(Method::PATCH, path, patch))
    }

    pub fn try_delete(&self, path: &str) -> Result<Value, Refusal> {
        RUNTIME.block_on(self.call(Method::DELETE, path, &Value::Null))
    }

    #[track_caller]
    fn expect(&self, method: Method, path: &str, body: &Value) -> Value {
        match RUNTIME.block_on(self.call(method.clone(), path, body)) {
            Ok(answer) => answer,
            Err(refusal) => panic!("{method} {path}: {refusal:?}"),
        }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.expect(Method::GET, path, &Value::Null)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)["items"].take()).unwrap_or_default()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Value {
        self.expect(Method::POST, path, body)
    }

    /// Posts, and returns the answer's status and headers.
    pub fn post_for_head(&self, path: &str, body: &Value) -> http::response::Parts {
        let request = http::Request::post(path).body(body.to_string().into_bytes().into());
        let answer = RUNTIME.block_on(self.0.send(request.expect("a valid request")));
        answer.expect("an answer").into_parts().0
    }

    /// A JSON merge patch.
    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Value {
        self.expect(Method::PATCH, path, patch)
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.expect(Method::DELETE, path, &Value::Null);
    }

    /// Watches a collection from now on, and sends each object that changes, with the moment it was seen.
    pub fn changes(&self, path: String) -> mpsc::Receiver<(Instant, Value)> {
        let ((listed, is_listed), (sender, receiver)) = (mpsc::channel(), mpsc::channel());
        RUNTIME.spawn(self.clone().follow(path, move |_, changed| match changed {
            None => _ = listed.send(()),
            Some(object) => _ = sender.send((Instant::now(), object.clone())),
        }));
        is_listed.recv().expect("a first list");
        receiver
    }

    /// Keeps `on_change` told of a collection for ever. It also gets the object that changed; none after a list.
    pub(crate) async fn follow(self, path: String, mut on_change: impl FnMut(&Objects, Option<&Value>)) {
        let uid = |object: &Value| object["metadata"]["uid"].as_str().unwrap_or_default().to_owned();
        loop {
            let list_and_watch = async {
                let list = self.call(Method::GET, &path, &Value::Null).await.ok()?;
                let mut objects: Objects =
                    list["items"].as_array().into_iter().flatten().map(|it| (uid(it), it.clone())).collect();
                on_change(&objects, None);
                let watch = format!(
                    "{path}?watch=1&resourceVersion={}",
                    list["metadata"]["resourceVersion"].as_str()?
                );
                let stream =
                    self.0.request_stream(http::Request::get(watch).body(Vec::new()).ok()?).await.ok()?;
                let mut lines = std::pin::pin!(stream.lines());
                loop {
                    let event: Value = serde_json::from_str(&lines.next().await?.ok()?).ok()?;
                    let object = &event["object"];
                    match event["type"].as_str()? {
                        "ERROR" => return None::<()>,
                        "DELETED" => objects.remove(&uid(object)),
                        _ => objects.insert(uid(object), object.clone()),
                    };
                    on_change(&objects, Some(object));
                }
            };
            list_and_watch.await;
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}
