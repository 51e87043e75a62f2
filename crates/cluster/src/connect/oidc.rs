//! The kubeconfig's `oidc` provider. Its refresh token may work only once, so whoever uses it must save the next.
//!
//! Decant leaves both to kubectl, which locks the file as it writes, and then reads the new ID token.

use std::process::{Command, Stdio};

use kube::Config;

use super::config::resolve;
use super::error::ConnectError;
use super::flags::Connection;

pub(super) fn is_used_by(config: &Config) -> bool {
    config.auth_info.auth_provider.as_ref().is_some_and(|provider| provider.name == "oidc")
}

/// A kubeconfig can hold a refresh token alone.
pub(super) fn lacks_token(config: &Config) -> bool {
    let provider = config.auth_info.auth_provider.as_ref();
    is_used_by(config) && provider.is_some_and(|it| !it.config.contains_key("id-token"))
}

pub(super) fn refreshed(flags: &Connection) -> Result<Config, ConnectError> {
    let mut kubectl = Command::new("kubectl");
    kubectl.args(["get", "--raw=/version", "--request-timeout=30s"]).stdin(Stdio::null());
    if let Some(path) = &flags.kubeconfig {
        kubectl.arg("--kubeconfig").arg(path);
    }
    for (flag, value) in [("context", &flags.context), ("cluster", &flags.cluster), ("user", &flags.user)] {
        kubectl.args(value.iter().map(|value| format!("--{flag}={value}")));
    }
    // Its request may fail after it has saved the token, so only the file tells.
    kubectl.output().map_err(|error| ConnectError::Oidc(error.to_string()))?;
    resolve(flags)
}
