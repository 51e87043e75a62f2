//! Finds a cluster's address and credentials the way kubectl does.

use std::path::PathBuf;
use std::time::Duration;

use decant_model::time::Period;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::api::Api;

#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub cluster: Option<String>,
    pub user: Option<String>,
    pub impersonate: Option<String>,
    pub impersonate_groups: Vec<String>,
    /// Zero means no limit.
    pub request_timeout: Period,
    /// Objects per page of a list; zero means one page.
    pub chunk_size: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use kubeconfig {}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("the kubeconfig has no context named {0:?}; `kubectl config get-contexts` lists them")]
    NoSuchContext(String),
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(Box<KubeconfigError>),
    #[error("found no kubeconfig, and this is not a pod; pass --kubeconfig or set KUBECONFIG")]
    Nowhere,
    #[error("cannot set up a client: {0}")]
    Client(Box<kube::Error>),
}

impl Connection {
    pub async fn open(&self) -> Result<Api, ConnectError> {
        let kubeconfig = self.merged_kubeconfig()?;
        let mut config = if kubeconfig.clusters.is_empty() && self.context.is_none() {
            Config::incluster().map_err(|_| ConnectError::Nowhere)?
        } else {
            let (context, cluster, user) = (self.context.clone(), self.cluster.clone(), self.user.clone());
            let options = KubeConfigOptions { context, cluster, user };
            Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(|error| match error {
                KubeconfigError::LoadContext(name) => ConnectError::NoSuchContext(name),
                other => ConnectError::Kubeconfig(other.into()),
            })?
        };
        if self.impersonate.is_some() {
            config.auth_info.impersonate.clone_from(&self.impersonate);
        }
        if !self.impersonate_groups.is_empty() {
            config.auth_info.impersonate_groups = Some(self.impersonate_groups.clone());
        }
        // The default would repeat a refused eviction for minutes, and might succeed on a stale decision.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        let agent = http::HeaderValue::from_static(concat!("decant/", env!("CARGO_PKG_VERSION")));
        config.headers.push((http::header::USER_AGENT, agent));
        let timeout =
            if self.request_timeout == Period::ZERO { Period::FOREVER } else { self.request_timeout };
        Api::new(config, timeout, self.chunk_size).map_err(|error| ConnectError::Client(error.into()))
    }

    fn merged_kubeconfig(&self) -> Result<Kubeconfig, ConnectError> {
        let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let mut paths: Vec<PathBuf> = match (&self.kubeconfig, listed) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(list)) => std::env::split_paths(&list).collect(),
            (None, None) => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        };
        // kubectl skips a file that is merely listed and missing.
        paths.retain(|path| self.kubeconfig.is_some() || path.exists());
        paths.into_iter().try_fold(Kubeconfig::default(), |merged, path| {
            let next = Kubeconfig::read_from(&path).and_then(|mut next| {
                next.current_context.take_if(|context| context.is_empty());
                merged.merge(next)
            });
            next.map_err(|error| {
                let cause = match error {
                    KubeconfigError::ReadConfig(error, _) => error.to_string(),
                    // The parser would quote the lines around the fault, which can hold credentials.
                    KubeconfigError::Parse(error) => error.without_snippet().to_string(),
                    other => other.to_string(),
                };
                ConnectError::File { path, cause }
            })
        })
    }
}
