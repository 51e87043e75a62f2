//! Which pods a drain takes, and which losses have been accepted.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::Name;
use crate::labels::Selector;
use crate::objects::ObjectRef;
use crate::time::Period;

/// As the flags of the same names say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filters {
    pub pod_selector: Selector,
    pub force: bool,
    pub delete_emptydir_data: bool,
    /// It is no part of a stored policy, since whoever can edit a pod could then lend themselves our right to exec.
    pub hooks: bool,
    pub skip_wait_for_delete: Option<Period>,
    pub wait_for: Vec<Selector>,
    pub last: Vec<Selector>,
    pub accepted: Arc<Accepted>,
}

/// What a person has said yes to at a terminal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Accepted {
    /// Each may have a brief outage, and have its marked replicas moved.
    pub workloads: BTreeSet<ObjectRef>,
    /// The `emptyDir` volumes that may be lost, each with its workload.
    pub volumes: BTreeSet<(ObjectRef, Name)>,
    /// Each may have its hooks run.
    pub hooks: BTreeSet<ObjectRef>,
}

impl Filters {
    pub fn runs_hooks_of(&self, workload: &ObjectRef) -> bool {
        self.hooks || self.accepted.hooks.contains(workload)
    }
}
