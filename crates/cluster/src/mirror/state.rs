//! The mirror's contents, and what a feed's lists and watches do to them.

use std::collections::{BTreeMap, HashMap, HashSet};

use decant_model::Name;
use decant_model::objects::{Key, Kind, Object};
use decant_model::state::{Applied, ClusterState, Source};

use crate::api::ApiError;

#[derive(Default)]
pub struct State {
    pub cluster: ClusterState,
    /// Sources that are being listed or have lost their watch, with the last error of each.
    pub(super) behind: BTreeMap<Source, Option<ApiError>>,
    /// What the list that each source is in the middle of has delivered.
    listed: BTreeMap<Source, NamesByNamespace>,
    pub(super) journal: Option<Vec<Object>>,
    pub events: EventCounts,
}

/// It takes a third of the room of a set of keys, at the moment when memory peaks.
type NamesByNamespace = HashMap<Name, HashSet<Name>>;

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

    /// Starts a list afresh. What an earlier one delivered before it broke off may have been deleted since.
    pub(super) fn begin_list(&mut self, source: &Source) {
        self.listed.insert(source.clone(), NamesByNamespace::new());
    }

    pub(super) fn apply_page(&mut self, source: &Source, page: Vec<Object>) -> bool {
        let listed = self.listed.entry(source.clone()).or_default();
        for Key { namespace, name, .. } in page.iter().map(Object::key) {
            listed.entry(namespace).or_default().insert(name);
        }
        let mut has_changed = false;
        for object in page {
            has_changed |= self.apply(source, object);
        }
        has_changed
    }

    pub(super) fn end_list(&mut self, source: &Source) -> bool {
        let listed = self.listed.remove(source).unwrap_or_default();
        self.keep_only(source, |key| {
            listed.get(&key.namespace).is_some_and(|names| names.contains(&key.name))
        })
    }

    /// The source has been read in full, and whatever else it once delivered is gone.
    pub(super) fn keep_only(&mut self, source: &Source, is_present: impl Fn(&Key) -> bool) -> bool {
        let delivered = self.cluster.objects_from(source.clone()).map(Object::key);
        let gone: Vec<Key> = delivered.filter(|key| !is_present(key)).collect();
        let mut has_changed = false;
        for key in &gone {
            has_changed |= self.delete(source, key);
        }
        has_changed
    }

    /// The source counts as read.
    pub(super) fn grant(&mut self, source: &Source) -> bool {
        self.cluster.coverage.record(source.clone(), Ok(()))
    }

    /// Decisions must do without the source.
    pub(super) fn refuse(&mut self, source: &Source, error: &ApiError) -> bool {
        self.catch_up(source) | self.cluster.coverage.record(source.clone(), Err(error.to_string()))
    }

    /// Whether a source that has been read has lost its watch.
    pub(super) fn is_failing_besides(&self, source: &Source) -> bool {
        let has_been_read = |(kind, scope): &Source| self.cluster.coverage.has(*kind, scope);
        self.behind.iter().any(|(other, error)| other != source && error.is_some() && has_been_read(other))
    }

    pub(super) fn catch_up(&mut self, source: &Source) -> bool {
        self.cluster.coverage.set_stale(source, false) | self.behind.remove(source).is_some()
    }

    pub(super) fn fail(&mut self, source: &Source, error: ApiError) -> bool {
        // Someone else's broken extension must not hold up every move.
        if matches!(source.0, Kind::CustomOwner | Kind::ScaledObject | Kind::NodeClaim) {
            return self.refuse(source, &error);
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
        state.begin_list(&ALL);
        state.apply_page(&ALL, vec![pod("deleted-before"), pod("deleted-between"), pod("kept")]);
        state.end_list(&ALL);

        // This list delivers one page and breaks off.
        state.begin_list(&ALL);
        state.apply_page(&ALL, vec![pod("deleted-between")]);
        assert_eq!(names(&state).len(), 3);

        state.begin_list(&ALL);
        state.apply_page(&ALL, vec![pod("kept")]);
        assert!(state.end_list(&ALL));
        assert_eq!(names(&state), ["kept"]);
    }

    #[test]
    fn a_relist_tells_namesakes_in_two_namespaces_apart() {
        let mut namesake = pod("web");
        namesake.meta_mut().namespace = "bank".into();
        let mut state = State::default();
        state.apply(&ALL, namesake);

        state.begin_list(&ALL);
        state.apply_page(&ALL, vec![pod("web")]);
        state.end_list(&ALL);

        assert_eq!(state.cluster.objects(Kind::Pod).collect::<Vec<_>>(), [&pod("web")]);
    }

    #[test]
    fn a_lagging_narrow_watch_cannot_revive_what_a_wide_one_deleted() {
        let (mut state, narrow) = (State::default(), (Kind::Pod, Scope::Node("a".into())));
        assert!(state.apply(&narrow, pod("web")));
        let wide = (Kind::Pod, Scope::Namespace("shop".into()));
        state.keep_only(&wide, |_| false);
        state.grant(&wide);
        assert!(!state.apply(&narrow, pod("web")));
        assert!(names(&state).is_empty());
    }
}
