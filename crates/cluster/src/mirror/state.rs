//! The mirror's contents, and the three things a feed can do to them: apply, delete and reset.

use std::collections::{BTreeMap, HashSet};

use decant_model::objects::{Key, Kind, Object};
use decant_model::state::{Applied, ClusterState, Source};

use crate::api::ApiError;

#[derive(Default)]
pub struct State {
    pub cluster: ClusterState,
    /// Sources that are being listed or have lost their watch, with the last error of each.
    pub(super) behind: BTreeMap<Source, Option<ApiError>>,
    pub(super) journal: Option<Vec<Object>>,
    pub events: EventCounts,
}

#[derive(Clone, Copy, Default)]
pub struct EventCounts {
    pub seen: u64,
    /// Those that changed nothing a decision reads.
    pub ignored: u64,
}

/// Each method returns whether anything that a decision reads has changed.
impl State {
    pub(super) fn apply(&mut self, source: &Source, object: Object) -> bool {
        let key = object.key();
        let old = match self.is_authority(source, &key).then(|| self.cluster.apply(object)) {
            None | Some(Applied::Same) => return false,
            Some(Applied::Added) => None,
            Some(Applied::Changed(old)) => Some(old),
        };
        if let Some(journal) = &mut self.journal {
            journal.extend(old.into_iter().chain(self.cluster.object(&key).cloned()));
        }
        true
    }

    pub(super) fn delete(&mut self, source: &Source, key: &Key) -> bool {
        let Some(old) = self.is_authority(source, key).then(|| self.cluster.remove(key)).flatten() else {
            return false;
        };
        self.journal.iter_mut().for_each(|journal| journal.push(old.clone()));
        true
    }

    /// Ends a complete list. What it did not mention is gone, however many lists were cut short before it.
    pub(super) fn reset(&mut self, source: &Source, listed: &HashSet<Key>) -> bool {
        let gone = self.cluster.keys(source).into_iter().filter(|key| !listed.contains(key));
        let any_gone = gone.filter(|key| self.delete(source, key)).count() > 0;
        self.cluster.coverage.record(source.clone(), Ok(())) || any_gone
    }

    pub(super) fn catch_up(&mut self, source: &Source) -> bool {
        self.cluster.coverage.set_stale(source, false) | self.behind.remove(source).is_some()
    }

    pub(super) fn fail(&mut self, source: &Source, error: ApiError) -> bool {
        // Someone else's broken extension must not hold up every move.
        if error.is_denial() || matches!(source.0, Kind::CustomOwner | Kind::ScaledObject) {
            return self.catch_up(source)
                | self.cluster.coverage.record(source.clone(), Err(error.to_string()));
        }
        self.behind.insert(source.clone(), Some(error.clone())) != Some(Some(error))
    }

    /// Two watches of one object would undo each other's news, so only the widest counts.
    fn is_authority(&self, (kind, scope): &Source, key: &Key) -> bool {
        !self.cluster.coverage.is_outranked(*kind, scope, &key.namespace)
    }

    /// Why the mirror may be out of date.
    pub fn lag(&self) -> Option<String> {
        self.lag_in(|_| true)
    }

    /// The same, for a decision that reads only some kinds.
    pub fn lag_in(&self, matters: impl Fn(Kind) -> bool) -> Option<String> {
        let ((kind, _), error) = self
            .behind
            .iter()
            .filter(|((kind, _), _)| matters(*kind))
            .max_by_key(|(_, error)| error.is_some())?;
        Some(
            error.as_ref().map_or_else(
                || format!("still reading {kind}"),
                |error| format!("cannot watch {kind}: {error}"),
            ),
        )
    }
}

#[cfg(test)]
mod tests {
    use decant_model::objects::{Meta, Pod};
    use decant_model::state::Scope;

    use super::*;

    const ALL: Source = (Kind::Pod, Scope::All);

    fn pod(name: &str) -> Object {
        let meta = Meta { name: name.into(), namespace: "shop".into(), ..Meta::default() };
        Pod { meta, node: Some("a".into()), ..Pod::default() }.into()
    }

    fn names(state: &State) -> Vec<&str> {
        state.cluster.all::<Pod>().map(|pod| pod.meta.name.as_str()).collect()
    }

    #[test]
    fn an_interrupted_relist_loses_no_deletion() {
        let mut state = State::default();
        for name in ["kept", "deleted-before", "deleted-between"] {
            state.apply(&ALL, pod(name));
        }
        // The first relist delivers one page and breaks off; the second completes.
        state.apply(&ALL, pod("deleted-between"));
        assert_eq!(names(&state).len(), 3);
        state.apply(&ALL, pod("kept"));
        assert!(state.reset(&ALL, &HashSet::from([pod("kept").key()])));
        assert_eq!(names(&state), ["kept"]);
        assert!(!state.reset(&ALL, &HashSet::from([pod("kept").key()])));
    }

    #[test]
    fn a_lagging_narrow_watch_cannot_revive_what_a_wide_one_deleted() {
        let (mut state, narrow) = (State::default(), (Kind::Pod, Scope::Node("a".into())));
        assert!(state.apply(&narrow, pod("web")));
        state.reset(&(Kind::Pod, Scope::Namespace("shop".into())), &HashSet::new());
        assert!(!state.apply(&narrow, pod("web")));
        assert!(names(&state).is_empty());
    }
}
