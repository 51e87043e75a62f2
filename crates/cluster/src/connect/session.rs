//! A client, which is made anew when its credentials run out or are rejected, or its connections go silent.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use decant_model::time::{Period, Timestamp};
use http::Request;
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use tokio::sync::{Mutex, watch};
use tower::{BoxError, Layer, service_fn};

use super::config::resolve;
use super::error::ConnectError;
use super::flags::Connection;
use super::oidc;
use crate::dump;

/// How often a token file is read again, as in kubectl.
const TOKEN_FILE_LIFETIME: Period = Period::seconds(60);

pub(crate) struct Session {
    pub config: Config,
    flags: Connection,
    client: Mutex<Arc<Client>>,
    /// It rises whenever the open connections are given up, and a new client then leaves their pool behind.
    pub connections: watch::Sender<u64>,
    /// The value of `connections` for which the client was made.
    connected_for: AtomicU64,
}

impl Session {
    pub async fn open(flags: &Connection) -> Result<Self, ConnectError> {
        let config = resolve(flags)?;
        let refresh = oidc::lacks_token(&config).then(|| flags.clone());
        let client = Mutex::new(connect(config.clone(), refresh).await?);
        let (connections, connected_for) = (watch::Sender::new(0), AtomicU64::new(0));
        Ok(Self { config, flags: flags.clone(), client, connections, connected_for })
    }

    pub async fn client(&self) -> Arc<Client> {
        let mut current = self.client.lock().await;
        let wanted = *self.connections.borrow();
        if self.connected_for.load(Ordering::Relaxed) != wanted {
            self.reconnect(&mut current).await;
            self.connected_for.store(wanted, Ordering::Relaxed);
        }
        let client = Arc::clone(&current);
        drop(current);
        if client.valid_until().is_none_or(|expiry| expiry > Timestamp::now()) {
            return client;
        }
        self.renew(&client).await
    }

    /// Whether other credentials can be had, once the server has rejected these.
    pub fn is_renewable(&self) -> bool {
        let user = &self.config.auth_info;
        user.exec.is_some() || user.token_file.is_some() || oidc::is_used_by(&self.config)
    }

    /// Many requests fail at once, and only the first of them gets new credentials. If none can be had, the
    /// old ones stay.
    pub async fn renew(&self, stale: &Arc<Client>) -> Arc<Client> {
        let mut current = self.client.lock().await;
        if Arc::ptr_eq(&current, stale) {
            self.reconnect(&mut current).await;
        }
        Arc::clone(&current)
    }

    async fn reconnect(&self, current: &mut Arc<Client>) {
        let refresh = oidc::is_used_by(&self.config).then(|| self.flags.clone());
        match connect(self.config.clone(), refresh).await {
            Ok(renewed) => *current = renewed,
            Err(error @ ConnectError::Oidc(_)) => tracing::warn!("{error}"),
            Err(error) => tracing::debug!("cannot renew the credentials: {error}"),
        }
    }
}

/// On a thread of its own, since a plugin may wait for a person to log in. With `refresh`, an `oidc` token is refreshed first.
async fn connect(config: Config, refresh: Option<Connection>) -> Result<Arc<Client>, ConnectError> {
    let client = tokio::task::spawn_blocking(|| match refresh {
        Some(flags) => build(oidc::refreshed(&flags)?),
        None => build(config),
    });
    let client = client.await;
    client.map_err(|error| ConnectError::Client(error.to_string()))?.map(Arc::new)
}

fn build(mut config: Config) -> Result<Client, ConnectError> {
    let user = config.auth_info.clone();
    let client = match config.auth_info.token_file.take() {
        // kube would send the line break at the file's end as part of the token.
        Some(path) => {
            let fault = |cause| ConnectError::File { what: "token file", path: path.clone().into(), cause };
            let token = dump::read_text(path.as_ref()).map_err(|error| fault(error.to_string()))?;
            config.auth_info.token = Some(token.trim().into());
            let expiry = TOKEN_FILE_LIFETIME.after(Timestamp::now());
            Client::try_from(config).map(|client| client.with_valid_until(Some(expiry)))
        }
        None if user.exec.is_some() => with_plugin(config),
        None => Client::try_from(config),
    };
    client.map_err(|error| ConnectError::of_client(error, &user))
}

/// kube runs a plugin three times over, in case it gives a certificate. For a token, once is enough.
fn with_plugin(mut config: Config) -> kube::Result<Client> {
    let Some(token) = config.auth_layer()? else { return Client::try_from(config) };
    config.auth_info.exec = None;
    let namespace = config.default_namespace.clone();
    let anonymous = Client::try_from(config)?;
    let send = service_fn(move |request: Request<Body>| {
        let client = anonymous.clone();
        async move { client.send(request).await.map_err(BoxError::from) }
    });
    Ok(Client::new(token.layer(send), namespace))
}
