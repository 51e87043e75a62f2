//! What takes the nodes through their turns in a play.

use decant_engine::controller::Controller;
use decant_model::time::Timestamp;

use super::record::Record;
use crate::cluster::SimCluster;

/// The engine steps it as any controller, and then it acts for whoever else takes part.
pub(super) trait Upgrade: Controller {
    /// Does what machines, kubectl and people do. Returns when it is next due, if nothing changes before.
    fn act(&mut self, cluster: &mut SimCluster, record: &mut Record) -> Option<Timestamp>;
}
