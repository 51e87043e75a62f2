//! The HTTP client for the servers that users name: Prometheus, and the receiver of notifications.

use std::error::Error;
use std::sync::LazyLock;
use std::time::Duration;

use reqwest::{Certificate, Client, redirect};

const TIMEOUT: Duration = Duration::from_secs(10);

/// It is made at its first use, since most operators never need it.
static CLIENT: LazyLock<Result<Client, String>> = LazyLock::new(|| {
    #[allow(deprecated, reason = "ring is the provider that kube already brings")]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    let roots =
        webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().filter_map(|root| Certificate::from_der(root).ok());
    // A login page behind a redirect would pass for an answer.
    let client = Client::builder().tls_certs_merge(roots).redirect(redirect::Policy::none());
    client.timeout(TIMEOUT).build().map_err(cause)
});

pub fn client() -> Result<&'static Client, String> {
    CLIENT.as_ref().map_err(String::clone)
}

/// It never holds the URL, which can be a secret.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| Error::source(*error));
    causes.last().map(ToString::to_string).unwrap_or_default()
}
