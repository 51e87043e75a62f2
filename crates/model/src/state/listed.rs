//! A pod as an index holds it, which spares a look-up by name for each one that a query finds.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::objects::Pod;

/// Ordered by namespace and name, so a new version takes the place of the old.
#[derive(Clone, Debug)]
pub(super) struct ListedPod(pub Arc<Pod>);

impl Ord for ListedPod {
    fn cmp(&self, other: &Self) -> Ordering {
        let (ours, theirs) = (&self.0.meta, &other.0.meta);
        if ours.namespace == theirs.namespace {
            ours.name.cmp(&theirs.name)
        } else {
            ours.namespace.cmp(&theirs.namespace)
        }
    }
}

impl PartialOrd for ListedPod {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ListedPod {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ListedPod {}
