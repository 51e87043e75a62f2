//! Why no connection could be set up.

use std::path::PathBuf;

use kube::client::{AuthError, RustlsTlsError};
use kube::config::{AuthInfo, KubeconfigError};

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use {what} {}: {cause}", path.display())]
    File { what: &'static str, path: PathBuf, cause: String },
    #[error("the kubeconfig has no {what} named {name:?}; `kubectl config get-{what}s` lists them")]
    NoSuchEntry { what: &'static str, name: String },
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(Box<KubeconfigError>),
    #[error("found no kubeconfig, and this is not a pod; pass --kubeconfig or set KUBECONFIG")]
    Nowhere,
    #[error("the kubeconfig names no server to use; pass --context, or run `kubectl config use-context`")]
    NoServer,
    #[error("{0} is not a valid address")]
    BadAddress(String),
    #[error("the certificate authority cannot be read: {0}")]
    BadAuthority(String),
    #[error(
        "the client certificate cannot be used ({0}). It must be X.509 version 3: have it issued again with any \
         extension, or run `kubectl proxy` and pass --server=http://127.0.0.1:8001"
    )]
    BadCertificate(String),
    #[error("the credential plugin {command:?} {cause}")]
    Plugin { command: String, cause: String },
    #[error(
        "the oidc provider's token has expired, and kubectl, which has to refresh it, cannot be run ({0}). Put \
         kubectl on the PATH, or use a credential plugin such as kubelogin"
    )]
    Oidc(String),
    #[error("cannot set up a client: {0}")]
    Client(String),
}

impl ConnectError {
    pub(super) fn of_client(error: kube::Error, user: &AuthInfo) -> Self {
        let plugin = user.exec.as_ref();
        let command = plugin.and_then(|plugin| plugin.command.clone()).unwrap_or_default();
        let cause = match error {
            kube::Error::Auth(AuthError::AuthExecStart(error)) => {
                let hint = plugin.and_then(|plugin| plugin.install_hint.as_deref()).unwrap_or_default();
                format!("cannot be started: {error}. {hint}")
            }
            // kube's own messages for these two quote the plugin's output, which can hold credentials.
            kube::Error::Auth(AuthError::AuthExecRun { out, .. }) if plugin.is_some() => {
                format!("failed ({}). {}", out.status, String::from_utf8_lossy(&out.stderr))
            }
            kube::Error::Auth(AuthError::AuthExecParse(_)) => "did not print an ExecCredential".to_owned(),
            kube::Error::RustlsTls(RustlsTlsError::InvalidPrivateKey(rustls::Error::InvalidCertificate(
                error,
            ))) => {
                return Self::BadCertificate(error.to_string());
            }
            other => return Self::Client(other.to_string()),
        };
        Self::Plugin { command, cause: cause.trim_end().to_owned() }
    }
}
