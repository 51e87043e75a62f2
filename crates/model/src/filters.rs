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
}
