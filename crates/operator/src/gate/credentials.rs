//! The gate's certificates, and the token by which it knows the API server. All replicas share one set.
//!
//! A successor is made halfway through a certificate's life, trusted at once, and served a sixth of a life later.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use decant_model::time::{Period, Timestamp};
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub(super) type Failure = Box<dyn Error + Send + Sync>;

/// The API server's clock may be behind ours.
const SKEW: Duration = Duration::from_secs(3600);

/// As stored in the Secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Credentials {
    pub token: String,
    /// Oldest first.
    certificates: Vec<Certificate>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Certificate {
    host: String,
    pem: String,
    key: String,
    serve_from: Timestamp,
    renew_at: Timestamp,
    expires: Timestamp,
}

#[allow(deprecated, reason = "ring is the provider that kube already brings")]
fn provider() -> CryptoProvider {
    ring::default_provider()
}

impl Credentials {
    /// These, without what is expired or unusable, and with whatever is due.
    pub fn renewed(&self, host: &str, lifetime: Period, now: Timestamp) -> Result<Self, Failure> {
        let Self { mut token, mut certificates } = self.clone();
        if token.len() < 32 || !token.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            let mut bytes = [0; 24];
            provider().secure_random.fill(&mut bytes).map_err(|_| "the system gives no random numbers")?;
            token = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        }
        certificates.retain(|it| it.host == host && it.expires > now && it.acceptor().is_ok());
        if certificates.last().is_none_or(|newest| newest.renew_at <= now) {
            certificates.push(Certificate::new(host, lifetime, now)?);
        }
        Ok(Self { token, certificates })
    }

    /// Every certificate, for the API server to trust.
    pub fn bundle(&self) -> String {
        self.certificates.iter().map(|it| it.pem.as_str()).collect()
    }

    fn current(&self, now: Timestamp) -> Option<&Certificate> {
        self.certificates.iter().rfind(|it| it.serve_from <= now).or(self.certificates.first())
    }

    pub fn acceptor(&self, now: Timestamp) -> Result<TlsAcceptor, Failure> {
        self.current(now).ok_or("there is no certificate")?.acceptor()
    }
}

impl Certificate {
    fn new(host: &str, lifetime: Period, now: Timestamp) -> Result<Self, Failure> {
        let (key, mut params) =
            (rcgen::KeyPair::generate()?, rcgen::CertificateParams::new([host.to_owned()])?);
        let made = rcgen::date_time_ymd(1970, 1, 1) + Period::between(Timestamp::UNIX_EPOCH, now).0;
        (params.not_before, params.not_after) = (made - SKEW, made + lifetime.0);
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, format!("decant gate {}", now.as_millisecond()));
        let after = |sixths: u32| Period(lifetime.0 / 6 * sixths).after(now);
        let (pem, key) = (params.self_signed(&key)?.pem(), key.serialize_pem());
        Ok(Self {
            host: host.to_owned(),
            pem,
            key,
            serve_from: after(1),
            renew_at: after(3),
            expires: after(6),
        })
    }

    fn acceptor(&self) -> Result<TlsAcceptor, Failure> {
        let (chain, key) = (
            vec![CertificateDer::from_pem_slice(self.pem.as_bytes())?],
            PrivateKeyDer::from_pem_slice(self.key.as_bytes())?,
        );
        let builder = ServerConfig::builder_with_provider(Arc::new(provider()))
            .with_safe_default_protocol_versions()?;
        Ok(Arc::new(builder.with_no_client_auth().with_single_cert(chain, key)?).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_served_was_trusted_well_before_and_stays_trusted_well_after() {
        let at = |minute: u64| Period::seconds(1_800_000_000 + minute * 60).after(Timestamp::UNIX_EPOCH);
        let mut history = vec![Credentials::default().renewed("gate", Period::seconds(3600), at(0)).unwrap()];
        for minute in 1..150 {
            history.push(history.last().unwrap().renewed("gate", Period::seconds(3600), at(minute)).unwrap());
        }
        for (minute, around) in (9..).zip(history.windows(19)) {
            let served = &around[9].current(at(minute)).unwrap().pem;
            assert!(
                around.iter().all(|it| it.bundle().contains(served) && it.certificates.len() <= 2),
                "{minute}"
            );
        }
        assert!(
            !history[149].bundle().contains(&history[0].bundle()) && history[149].token == history[0].token
        );
    }
}
