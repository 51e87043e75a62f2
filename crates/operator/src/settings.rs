//! What the operator's flags say.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;

use decant_engine::drain::DrainOptions;
use decant_engine::idle::IdleOptions;
use decant_engine::surge::SurgeOptions;
use decant_model::Name;
use decant_model::time::Period;
use decant_rules::stranded::Limits;

use crate::role::Role;

pub struct Settings {
    pub roles: BTreeSet<Role>,
    pub only_observes: bool,
    pub options: SurgeOptions,
    /// For what a NodeDrain leaves unsaid.
    pub drains: DrainOptions,
    pub idle: IdleOptions,
    pub volumes: Limits,
    pub gate: GateSettings,
    pub leaving_taints: Vec<Name>,
    /// Holds the URL to which notifications are posted.
    pub notify_url_file: Option<PathBuf>,
    pub metrics_address: SocketAddr,
    /// The Lease's namespace and duration. Without one, this process always leads.
    pub lease: Option<(String, Period)>,
}

#[derive(Clone)]
pub struct GateSettings {
    pub address: SocketAddr,
    /// Where the API server reaches it, if not through its Service.
    pub url: Option<http::Uri>,
    pub certificate_lifetime: Period,
}
