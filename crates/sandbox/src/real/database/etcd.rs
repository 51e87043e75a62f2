//! etcd, with its default timings, by way of its JSON gateway.

use std::path::Path;

use serde_json::{Value, json};

use super::connection::exchange;
use crate::App;
use crate::real::shell::shell_app;

pub const PORT: u16 = 2379;

pub fn app(prefix: &Path, members: &[String]) -> App {
    let peers: Vec<String> = members.iter().map(|member| format!("{member}=http://{member}:2380")).collect();
    let script = format!(
        "exec etcd --name=$POD_IP --data-dir=/data/etcd --initial-cluster={} \
         --listen-peer-urls=http://0.0.0.0:2380 --initial-advertise-peer-urls=http://$POD_IP:2380 \
         --listen-client-urls=http://0.0.0.0:{PORT} --advertise-client-urls=http://$POD_IP:{PORT}",
        peers.join(",")
    );
    let probe =
        json!({"httpGet": {"path": "/health", "port": PORT}, "periodSeconds": 1, "timeoutSeconds": 3});
    shell_app(App::stateful_set("etcd", members.len()), Some(prefix), &[("etcd", &script)])
        .container(json!({"readinessProbe": probe}))
}

fn call(host: &str, method: &str, body: &Value) -> Option<Value> {
    let body = body.to_string();
    let request = format!("POST /v3/{method} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    let answer = exchange(host, PORT, &request)?;
    let (head, body) = answer.split_once("\r\n\r\n")?;
    serde_json::from_str(body).ok().filter(|_| head.split(' ').nth(1) == Some("200"))
}

pub fn leader(members: &[String]) -> Option<String> {
    let leads = |member: &&String| {
        let status = call(member, "maintenance/status", &json!({}));
        status.is_some_and(|status| status["leader"] == status["header"]["member_id"])
    };
    members.iter().find(leads).cloned()
}

pub fn is_healthy(members: &[String]) -> bool {
    members.iter().all(|member| write(member, "00000000"))
}

/// The gateway takes keys in Base64, which any eight digits are.
pub fn write(host: &str, key: &str) -> bool {
    call(host, "kv/put", &json!({"key": key})).is_some()
}

pub fn keys(host: &str) -> Option<String> {
    let everything = json!({"key": "AA==", "range_end": "AA==", "keys_only": true});
    let answer = call(host, "kv/range", &everything)?;
    Some(answer["kvs"].as_array()?.iter().map(|pair| pair["key"].to_string()).collect())
}
