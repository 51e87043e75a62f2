//! kubectl's connection flags. Each stands in place of what the kubeconfig says.

use std::path::PathBuf;

use decant_model::time::Period;

#[derive(Clone, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub kuberc: Option<PathBuf>,
    pub context: Option<String>,
    pub cluster: Option<String>,
    pub user: Option<String>,

    pub server: Option<String>,
    pub tls_server_name: Option<String>,
    pub certificate_authority: Option<String>,
    pub insecure_skip_tls_verify: bool,

    pub token: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,

    pub impersonate: Option<String>,
    pub impersonate_uid: Option<String>,
    pub impersonate_groups: Vec<String>,
    /// Keys and values.
    pub impersonate_extras: Vec<(String, String)>,

    /// Zero means no limit.
    pub request_timeout: Period,
    /// Objects per page of a list; zero means one page.
    pub chunk_size: u32,
    pub disable_compression: bool,
}
