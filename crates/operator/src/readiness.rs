//! Whether enough has been read to decide anything.

use std::collections::BTreeSet;

use decant_cluster::mirror::{Mirror, State};
use decant_model::state::Scope;
use decant_model::time::Period;
use tracing::error;

use crate::role::Role;

/// Why nothing can be decided yet.
pub fn unreadiness(state: &State, roles: &BTreeSet<Role>) -> Option<String> {
    let mut essentials = roles.iter().flat_map(|role| role.essentials());
    let denial = essentials.find_map(|kind| {
        let failure = state.cluster.coverage.failure(*kind, &Scope::All)?;
        let hint = if kind.group() == "decant.dev" {
            "; is its CRD installed? `decant crds` prints them"
        } else {
            ""
        };
        Some(format!("cannot read {kind}: {failure}{hint}"))
    });
    denial.or_else(|| state.lag())
}

pub async fn synced(mirror: &Mirror, roles: &BTreeSet<Role>) {
    let is_synced = || mirror.wait_for(|state| unreadiness(state, roles).is_none().then_some(()));
    while tokio::time::timeout(Period::seconds(10).0, is_synced()).await.is_err() {
        error!(reason = mirror.read(|state| unreadiness(state, roles)), "not ready");
    }
}
