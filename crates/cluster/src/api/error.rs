//! How a request can fail.

use std::time::Duration;

use decant_model::objects::Kind;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    #[error("{message}")]
    Refused { code: u16, message: String, causes: Vec<String>, retry_after: Option<Duration> },
    #[error("cannot reach {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("the server's answer cannot be read: {0}")]
    Malformed(String),
    #[error("this process is no longer the leader")]
    NotLeading,
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    /// How long the server has asked us to wait, up to what a drain can bear.
    pub fn retry_after(&self) -> Option<Duration> {
        let Self::Refused { retry_after, .. } = self else { return None };
        retry_after.map(|wait| wait.min(Duration::from_secs(30)))
    }

    /// Whether the server has said that we may not have this, or that it has no such thing.
    pub fn is_denial(&self) -> bool {
        matches!(self.code(), Some(403 | 404))
    }

    /// A server's own failure seldom says what it was asked for.
    pub(crate) fn in_reading(mut self, kind: Kind) -> Self {
        if let Self::Refused { code: 500.., message, .. } = &mut self {
            *message = format!("cannot read {kind}: {message}");
        }
        self
    }

    /// From a `Status`, or from whatever a proxy sent in its place.
    pub(crate) fn refusal(code: u16, retry_after: Option<Duration>, body: &str) -> Self {
        let status: Value = serde_json::from_str(body).unwrap_or_default();
        let code = status["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(code);
        let message = match status["message"].as_str() {
            _ if code == 401 => "the server rejected these credentials (401 Unauthorized)".to_owned(),
            Some(message) => message.to_owned(),
            None => format!("HTTP {code}: {}", body.trim().chars().take(200).collect::<String>()),
        };
        let causes = status["details"]["causes"].as_array().into_iter().flatten();
        Self::Refused {
            code,
            message,
            retry_after,
            causes: causes.filter_map(|it| Some(it["reason"].as_str()?.to_owned())).collect(),
        }
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}
