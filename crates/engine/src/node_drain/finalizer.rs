//! The finalizer that keeps a NodeDrain until its nodes are restored. Other finalizers are left as they are.

use decant_model::objects::{Kind, NodeDrain};
use decant_model::{Name, keys};

use crate::action::{Action, ActionKind, Patch};

pub(super) fn is_on(drain: &NodeDrain) -> bool {
    drain.finalizers.iter().any(|finalizer| finalizer == keys::RESTORE)
}

pub(super) fn add(drain: &NodeDrain) -> Action {
    set(drain, others(drain).chain([keys::RESTORE]).collect())
}

pub(crate) fn remove(drain: &NodeDrain) -> Option<Action> {
    is_on(drain).then(|| set(drain, others(drain).collect()))
}

fn others(drain: &NodeDrain) -> impl Iterator<Item = &str> {
    drain.finalizers.iter().map(Name::as_str).filter(|finalizer| *finalizer != keys::RESTORE)
}

fn set(drain: &NodeDrain, finalizers: Vec<&str>) -> Action {
    let write = Patch::default().set(&["metadata", "finalizers"], finalizers).guarded(&drain.meta);
    Action::on(ActionKind::Marked, Kind::NodeDrain, &drain.meta, write)
}
