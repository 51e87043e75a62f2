//! What a mirror and its feeds have in common.

use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use decant_model::objects::{Kind, Owner};
use decant_model::state::{Scope, Source};
use tokio::sync::watch;

use super::state::State;
use crate::api::{Api, ApiError};
use crate::owners::Resolver;
use crate::wire::Codec;

pub(super) struct Shared {
    pub api: Api,
    pub state: RwLock<State>,
    /// Wake-ups coalesce here and never block a watch; the state behind them is never dropped.
    pub changes: watch::Sender<()>,
}

impl Shared {
    pub fn lock(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn read_owner(
        &self,
        resolver: &mut Resolver,
        namespace: &str,
        owner: &Owner,
    ) -> Result<(), ApiError> {
        const SOURCE: Source = (Kind::CustomOwner, Scope::All);
        let json = resolver.resolve(&self.api, namespace, owner).await?.to_string();
        let object = (Codec::of(SOURCE.0).object)(SOURCE.0, &json)?;
        self.update(|state| state.apply(&SOURCE, object));
        Ok(())
    }

    pub fn update(&self, change: impl FnOnce(&mut State) -> bool) {
        if change(&mut self.lock()) {
            self.changes.send_replace(());
        }
    }
}
