//! Which parts of a cluster have been read. What has not is unknown, never absent.

use std::collections::{BTreeMap, BTreeSet};

use crate::Name;
use crate::objects::{Kind, Object};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    All,
    Namespace(Name),
    /// The pods bound to one node, or to none if the name is empty.
    Node(Name),
}

impl Scope {
    pub fn namespace(namespace: &Name) -> Self {
        if namespace.is_empty() { Self::All } else { Self::Namespace(namespace.clone()) }
    }

    pub fn holds(&self, object: &Object) -> bool {
        match self {
            Self::All => true,
            Self::Namespace(namespace) => object.meta().namespace == *namespace,
            Self::Node(node) => {
                matches!(object, Object::Pod(pod) if pod.node.as_deref().unwrap_or_default() == node)
            }
        }
    }
}

/// The objects of one kind in one scope: what one list or watch delivers.
pub type Source = (Kind, Scope);

#[derive(Clone, Debug, Default)]
pub struct Coverage {
    results: BTreeMap<Source, Result<(), String>>,
    /// Read once, but their watch has been failing for a while.
    stale: BTreeSet<Source>,
}

impl Coverage {
    /// Notes that a source has been read, or why it cannot be. Returns whether that is news.
    pub fn record(&mut self, source: Source, result: Result<(), String>) -> bool {
        self.results.insert(source, result.clone()) != Some(result)
    }

    /// Returns whether that is news.
    pub fn set_stale(&mut self, source: &Source, is_stale: bool) -> bool {
        if is_stale { self.stale.insert(source.clone()) } else { self.stale.remove(source) }
    }

    /// Whether all of a kind has been read, and is being kept up with.
    pub fn is_current(&self, kind: Kind) -> bool {
        self.has(kind, &Scope::All) && !self.stale.contains(&(kind, Scope::All))
    }

    pub fn has(&self, kind: Kind, scope: &Scope) -> bool {
        self.results(kind, scope).any(Result::is_ok)
    }

    /// Whether reading it has been tried to an end, good or bad.
    pub fn has_tried(&self, kind: Kind, scope: &Scope) -> bool {
        self.results(kind, scope).next().is_some()
    }

    /// Why it could not be read.
    pub fn failure(&self, kind: Kind, scope: &Scope) -> Option<&str> {
        let failure = self.results(kind, scope).find_map(|result| result.as_ref().err());
        failure.filter(|_| !self.has(kind, scope)).map(String::as_str)
    }

    /// Whether a source wider than `scope` delivers objects of this kind in this namespace.
    pub fn is_outranked(&self, kind: Kind, scope: &Scope, namespace: &Name) -> bool {
        match scope {
            Scope::All => false,
            Scope::Namespace(_) => self.has(kind, &Scope::All),
            Scope::Node(_) => self.has(kind, &Scope::namespace(namespace)),
        }
    }

    fn results(&self, kind: Kind, scope: &Scope) -> impl Iterator<Item = &Result<(), String>> {
        [Scope::All, scope.clone()].into_iter().filter_map(move |scope| self.results.get(&(kind, scope)))
    }
}
