//! Finds a cluster's address and credentials the way kubectl does, and has kube connect with them.

mod config;
mod error;
mod flags;
mod kubeconfig;
mod kuberc;
mod oidc;
mod proxy;
mod session;

pub use self::error::ConnectError;
pub use self::flags::Connection;
pub use self::kubeconfig::{EntryNames, context_name, entry_names};
pub(crate) use self::session::Session;
