//! What the simulation remembers of the pods that it has created, and of those still to be replaced.

use std::collections::VecDeque;

use decant_model::Name;
use decant_model::objects::{Owner, Pod};
use foldhash::{HashMap, HashSet};

/// Why a pod's replacement does not run.
#[derive(Clone, Debug, PartialEq)]
pub enum Setback {
    /// With how many nodes each rule turns away.
    Unschedulable(String),
    /// With admission's words.
    Refused(String),
}

#[derive(Default)]
pub(super) struct Creations {
    /// By the owner's UID.
    pub owners: HashMap<Name, OwnerRecord>,
    /// The UID of the pod that each new one copies, by the new one's UID.
    pub originals: HashMap<Name, Name>,
    /// By the UID of the pod that was copied.
    pub setbacks: HashMap<Name, Setback>,
    /// The UIDs of the new pods that run well, and are never Ready.
    pub standbys: HashSet<Name>,
}

#[derive(Default)]
pub(super) struct OwnerRecord {
    /// The pods that it has lost and not replaced.
    pub vacancies: VecDeque<Pod>,
    pub created: usize,
    /// How many of those have replaced none.
    pub added: usize,
    pub start_failure: Option<Name>,
    pub refusal: Option<Name>,
}

impl Creations {
    pub fn note_vacancy(&mut self, pod: &Pod) {
        if let Some(owner) = &pod.meta.controller {
            self.of(&owner.uid).vacancies.push_back(pod.clone());
        }
    }

    pub fn vacancies(&self, owner: &Owner) -> impl Iterator<Item = &Pod> {
        self.owners.get(&owner.uid).into_iter().flat_map(|record| &record.vacancies)
    }

    pub fn note_placed(&mut self, pod: &Pod) {
        if let Some(original) = self.originals.get(&pod.meta.uid) {
            self.setbacks.remove(original);
        }
    }

    pub fn note_unplaced(&mut self, pod: &Pod, objections: &str) {
        if let Some(original) = self.originals.get(&pod.meta.uid) {
            self.setbacks.insert(original.clone(), Setback::Unschedulable(objections.to_owned()));
        }
    }

    pub fn start_failure(&self, pod: &Pod) -> Option<Name> {
        self.owners.get(&pod.meta.controller.as_ref()?.uid)?.start_failure.clone()
    }

    pub fn of(&mut self, owner_uid: &Name) -> &mut OwnerRecord {
        self.owners.entry(owner_uid.clone()).or_default()
    }
}
