//! A sandbox with real nodes: kubelet, containerd, runc and kube-proxy, with Traefik in front.
//!
//! It needs root, cgroup v1 and Debian. It runs inside an [`Enclosure`], which has no route out and leaves nothing
//! behind.

mod cgroups;
mod cluster;
mod database;
mod enclosure;
mod http;
mod load;
mod network;
mod node;
mod operator;
mod programs;
mod shell;
mod tally;
mod web_app;

pub use self::cluster::{IMAGES_VARIABLE, RealCluster};
pub use self::database::{Database, Program, Writes};
pub use self::enclosure::{Enclosure, Entry};
pub use self::load::Load;
pub use self::shell::shell_app;
pub use self::tally::{Count, Tally, Way};
pub use self::web_app::{Exit, IMAGE_PREFIX, web_app};
