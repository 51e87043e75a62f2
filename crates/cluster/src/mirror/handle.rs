//! Starts the feeds of a mirror, and reads what they deliver.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use decant_model::objects::{Kind, Object};
use decant_model::state::{Scope, Source};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::feed::Feed;
use super::shared::Shared;
use super::state::State;
use crate::api::{Api, ApiError};
use crate::owners::Resolver;

/// Past this many narrow watches of a kind, one wide watch is the lighter load.
const MOST_NARROW_FEEDS: usize = 40;

/// Its watches end when the last clone is dropped.
#[derive(Clone)]
pub struct Mirror {
    shared: Arc<Shared>,
    feeds: Arc<Mutex<(BTreeSet<Source>, JoinSet<()>)>>,
}

impl Mirror {
    pub fn new(api: Api) -> Self {
        let shared = Shared { api, state: RwLock::default(), changes: watch::Sender::new(()) };
        Self { shared: Arc::new(shared), feeds: Arc::default() }
    }

    pub fn api(&self) -> &Api {
        &self.shared.api
    }

    /// Starts following the sources that are not followed yet.
    pub fn follow(&self, sources: impl IntoIterator<Item = Source>) {
        let (followed, tasks) = &mut *self.feeds.lock().unwrap_or_else(PoisonError::into_inner);
        let sources: BTreeSet<_> = sources.into_iter().filter(|source| !followed.contains(source)).collect();
        for (kind, scope) in &sources {
            let alike = |(other, its): &&Source| {
                other == kind && std::mem::discriminant(its) == std::mem::discriminant(scope)
            };
            let wide = (*kind, Scope::All);
            let mut state = self.shared.lock();
            let is_wide_denied = state.cluster.coverage.failure(*kind, &Scope::All).is_some();
            let goes_wide = followed.contains(&wide)
                || followed.union(&sources).filter(alike).count() > MOST_NARROW_FEEDS;
            let source = if goes_wide && !is_wide_denied { wide } else { (*kind, scope.clone()) };
            if followed.insert(source.clone()) {
                state.behind.insert(source.clone(), None);
                tasks.spawn(Feed { shared: Arc::clone(&self.shared), source }.run());
            }
        }
    }

    /// Follows the sources and waits until each has been read or denied. Any other failure is an error.
    pub async fn load(&self, sources: impl IntoIterator<Item = Source>) -> Result<(), ApiError> {
        self.follow(sources);
        self.wait_for(|state| {
            let failure =
                state.behind.iter().find_map(|((kind, _), error)| Some(error.clone()?.in_reading(*kind)));
            match failure {
                Some(error) => Some(Err(error)),
                None => state.behind.is_empty().then_some(Ok(())),
            }
        })
        .await
    }

    /// Watches stand still meanwhile, so what is read is of one moment.
    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.shared.state.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// Reads a custom owner again, since no watch will tell of a write to it.
    pub(crate) async fn refresh_owner(&self, owner: &Object) -> Result<(), ApiError> {
        let Some(workload) = owner.as_workload() else { return Ok(()) };
        self.shared.read_owner(&mut Resolver::default(), &workload.meta.namespace, &workload.as_owner()).await
    }

    /// Starts recording which objects change, for one reader. At first, every object counts as changed.
    pub fn journal(&self) -> Journal<'_> {
        let mut state = self.shared.lock();
        let everything = Kind::ALL.iter().flat_map(|kind| state.cluster.objects(*kind)).cloned().collect();
        state.journal = Some(everything);
        Journal(self)
    }

    /// Signals each change to what decisions read.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.shared.changes.subscribe()
    }

    pub async fn wait_for<T>(&self, look: impl Fn(&State) -> Option<T>) -> T {
        let mut changes = self.changes();
        loop {
            if let Some(found) = self.read(&look) {
                return found;
            }
            // The sender lives as long as `self`.
            let _ = changes.changed().await;
        }
    }
}

/// Records for as long as it lives, so that nothing piles up unread.
pub struct Journal<'m>(&'m Mirror);

impl Journal<'_> {
    /// The objects that have changed since the last call, as they were and as they became.
    pub fn take(&self) -> Vec<Object> {
        self.0.shared.lock().journal.replace(Vec::new()).unwrap_or_default()
    }
}

impl Drop for Journal<'_> {
    fn drop(&mut self) {
        self.0.shared.lock().journal = None;
    }
}
