//! Lets the objects of one app share one copy of what they have in common.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashSet;

use crate::Name;
use crate::objects::{Needs, Neighbours, Object, Owner, Pod};

#[derive(Debug, Default)]
pub(super) struct Sharing {
    labels: Pool<[(Name, Name)]>,
    owners: Pool<Owner>,
    needs: Pool<Needs>,
    neighbours: Pool<Neighbours>,
}

impl Sharing {
    pub fn share(&mut self, object: &mut Object) {
        self.labels.share(&mut object.meta_mut().labels.pairs);
        match object {
            Object::Pod(pod) => self.share_pod(Arc::make_mut(pod)),
            Object::Workload(workload) => {
                let workload = Arc::make_mut(workload);
                self.labels.share(&mut workload.selector.match_labels.pairs);
                if let Some(labels) = &mut workload.template_labels {
                    self.labels.share(&mut labels.pairs);
                }
            }
            _ => {}
        }
    }

    fn share_pod(&mut self, pod: &mut Pod) {
        self.needs.share(&mut pod.needs);
        if let Some(owner) = &mut pod.meta.controller {
            self.owners.share(owner);
        }
        if let Some(neighbours) = &mut pod.neighbours {
            self.neighbours.share(neighbours);
        }
    }
}

#[derive(Debug)]
struct Pool<T: ?Sized> {
    values: HashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T: ?Sized> Default for Pool<T> {
    fn default() -> Self {
        Self { values: HashSet::default(), sweep_at: 0 }
    }
}

impl<T: Hash + Eq + ?Sized> Pool<T> {
    fn share(&mut self, value: &mut Arc<T>) {
        if let Some(shared) = self.values.get(value) {
            *value = Arc::clone(shared);
            return;
        }
        // Sweeping at each doubling bounds the garbage at constant cost per value.
        if self.values.len() >= self.sweep_at {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.sweep_at = self.values.len() * 2 + 64;
        }
        self.values.insert(Arc::clone(value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_shared_and_unused_ones_do_not_pile_up() {
        let mut pool = Pool::default();
        let (mut first, mut second) = (Arc::new(-1), Arc::new(-1));
        pool.share(&mut first);
        (0..10_000).for_each(|number| pool.share(&mut Arc::new(number)));
        pool.share(&mut second);
        assert!(Arc::ptr_eq(&first, &second));
        assert!(pool.values.len() < 100);
    }
}
