//! What every lint goes by: whose drain it judges, what a manifest ignores, and how a remedy reads.

use decant_model::keys;
use decant_model::objects::{Meta, Pod};
use itertools::Itertools;

use crate::finding::{Code, Finding};
use crate::remedy::Remedy;
use crate::view::ClusterView;

/// Whose drain to judge by. Either runs with no flag that accepts a loss.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drainer {
    Kubectl,
    Decant,
}

pub(super) fn ignores(meta: &Meta, code: Code) -> bool {
    let codes = meta.annotations.get(keys::IGNORE).into_iter().flat_map(|list| list.split(','));
    codes.map(str::trim).contains(&code.entry().name)
}

pub(super) fn is_ignored_by(view: &ClusterView<'_>, pod: &Pod, code: Code) -> bool {
    ignores(&pod.meta, code) || view.cluster.workload_of(pod).is_some_and(|it| ignores(&it.meta, code))
}

/// The change belongs in the manifest, so no command would do.
pub(super) fn with_advice(finding: Finding, advice: impl Into<String>) -> Finding {
    Finding { remedy: Remedy::advice(advice), ..finding }
}
