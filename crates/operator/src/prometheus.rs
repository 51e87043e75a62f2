//! Runs a NodeDrain's checks.

use std::collections::BTreeMap;

use decant_engine::command::{Command, CommandEnd, Purpose};
use decant_model::objects::PrometheusQuery;
use decant_model::text::printable;
use itertools::Itertools;
use serde::Deserialize;

use crate::outbound;

/// In bytes. A query that returns more has certainly returned something.
const LONGEST_ANSWER: usize = 4 << 20;
/// In characters, of what the server has said.
const LONGEST_QUOTE: usize = 300;

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Answer {
    Success {
        data: Data,
        /// A server that could reach only some of its stores says so here.
        #[serde(default)]
        warnings: Vec<String>,
    },
    Error {
        error: String,
    },
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Vector(Vec<Series>),
    Matrix(Vec<Series>),
    Scalar(serde::de::IgnoredAny),
    String(serde::de::IgnoredAny),
}

#[derive(Deserialize)]
struct Series {
    metric: BTreeMap<String, String>,
}

pub async fn run(command: Command) -> CommandEnd {
    let Purpose::Query(checks) = &command.purpose else {
        return CommandEnd::Broke("cannot be run by the operator".to_owned());
    };
    for check in checks {
        let PrometheusQuery { url, query } = &check.prometheus;
        let failure = match ask(url, query).await {
            Ok(body) => objection(&body),
            Err(cause) => Some(format!("got no answer from {url}: {cause}")),
        };
        if let Some(failure) = failure {
            let quote: String = printable(&failure).chars().take(LONGEST_QUOTE).collect();
            return CommandEnd::Broke(format!("failed: the query {quote}"));
        }
    }
    CommandEnd::SUCCESS
}

async fn ask(url: &str, query: &str) -> Result<Vec<u8>, String> {
    let request = outbound::client()?.get(format!("{}/api/v1/query", url.trim_end_matches('/')));
    let mut response = request.query(&[("query", query)]).send().await.map_err(outbound::cause)?;
    let status = response.status();
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(outbound::cause)? {
        body.extend_from_slice(&chunk);
        if body.len() > LONGEST_ANSWER {
            return Err("it is longer than 4 MiB".to_owned());
        }
    }
    // These come with Prometheus' own account of what is wrong with the query.
    let is_an_answer = status.is_success() || matches!(status.as_u16(), 400 | 422);
    if is_an_answer { Ok(body) } else { Err(format!("HTTP {status}")) }
}

/// Why this answer is no pass.
fn objection(body: &[u8]) -> Option<String> {
    let (data, warnings) = match serde_json::from_slice(body) {
        Ok(Answer::Success { data, warnings }) => (data, warnings),
        Ok(Answer::Error { error }) => return Some(format!("was refused: {error}")),
        Err(_) => return Some("got an answer that is not Prometheus'".to_owned()),
    };
    let (Data::Vector(series) | Data::Matrix(series)) = data else {
        return Some("returns a single value, so it can never return nothing".to_owned());
    };
    let name = |series: &Series| match series.metric.get("alertname") {
        Some(alert) => alert.clone(),
        None => {
            format!("{{{}}}", series.metric.iter().map(|(key, value)| format!("{key}={value:?}")).join(","))
        }
    };
    match (series.is_empty(), warnings.first()) {
        (true, None) => None,
        (true, Some(warning)) => Some(format!("got only part of an answer: {warning}")),
        (false, _) => Some(format!("returns {}", series.iter().map(name).sorted().dedup().join(", "))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_and_empty_answer_passes() {
        let success = |rest: &str| format!(r#"{{"status":"success","data":{{"resultType":{rest}}}"#);
        for (body, expected) in [
            (success(r#""vector","result":[]}"#), None),
            (success(r#""matrix","result":[]},"infos":["odd"]"#), None),
            (
                success(r#""vector","result":[]},"warnings":["no store"]"#),
                Some("part of an answer: no store"),
            ),
            (
                success(r#""vector","result":[{"metric":{"alertname":"Down"},"value":[1,"1"]}]}"#),
                Some("returns Down"),
            ),
            (success(r#""vector","result":[{"metric":{"job":"a"},"value":[1,"0"]}]}"#), Some(r#"{job="a"}"#)),
            (success(r#""scalar","result":[1,"0"]}"#), Some("a single value")),
            (
                r#"{"status":"error","errorType":"bad_data","error":"parse error"}"#.to_owned(),
                Some("parse error"),
            ),
            ("<html>".to_owned(), Some("not Prometheus'")),
            ("{}".to_owned(), Some("not Prometheus'")),
        ] {
            match (objection(body.as_bytes()), expected) {
                (Some(found), Some(expected)) => assert!(found.contains(expected), "{found}"),
                (found, expected) => assert_eq!(found.as_deref(), expected, "{body}"),
            }
        }
    }
}
