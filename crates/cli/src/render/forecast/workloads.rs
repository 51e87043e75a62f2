//! Which workloads a forecast's tables list, and their columns.

use decant_model::Name;
use decant_model::objects::ObjectRef;
use decant_rules::finding::Finding;
use decant_sim::forecast::{Fate, Forecast, WorkloadForecast};
use itertools::Itertools;

/// One for each drainer that is compared, or else the only one.
pub(super) fn outcome_titles(forecast: &Forecast) -> Vec<&'static str> {
    if forecast.comparison.is_empty() {
        return vec!["outcome"];
    }
    forecast.comparison.iter().map(|it| it.drainer.name()).collect()
}

/// In the order of [`outcome_titles`].
pub(super) fn outcomes(forecast: &Forecast, workload: &WorkloadForecast) -> Vec<Fate> {
    if forecast.comparison.is_empty() {
        return vec![workload.fate];
    }
    forecast.comparison.iter().map(|it| it.fate_of(&workload.workload)).collect()
}

/// It goes down or blocks under some drainer, or may.
pub(super) fn is_troubled(forecast: &Forecast, workload: &WorkloadForecast) -> bool {
    outcomes(forecast, workload).iter().any(|fate| !fate.is_well())
}

pub(super) fn findings_of<'f>(
    workloads: impl IntoIterator<Item = &'f WorkloadForecast>,
) -> impl Iterator<Item = (&'f Finding, &'f ObjectRef)> {
    workloads.into_iter().flat_map(|it| it.findings.iter().map(|finding| (finding, &it.workload)))
}

pub(super) struct Owner<'f> {
    pub name: &'f Name,
    /// Those that are troubled, or have a finding to act on.
    pub workloads: Vec<&'f WorkloadForecast>,
}

impl<'f> Owner<'f> {
    /// A loss that has been accepted leaves its owner nothing to do.
    pub fn findings(&self) -> impl Iterator<Item = (&'f Finding, &'f ObjectRef)> {
        findings_of(self.workloads.iter().copied()).filter(|(finding, _)| !finding.is_accepted())
    }
}

/// The owner of the hardest hit comes first.
pub(super) fn by_owner(forecast: &Forecast) -> Vec<Owner<'_>> {
    let is_notable =
        |it: &&WorkloadForecast| it.findings.iter().any(|it| !it.is_accepted()) || is_troubled(forecast, it);
    let notable = forecast.workloads.iter().filter(is_notable).collect_vec();
    let mut groups = notable.iter().copied().into_group_map_by(|workload| &workload.owner);
    let owner = |name| Some(Owner { name, workloads: groups.remove(name)? });
    notable.iter().map(|workload| &workload.owner).filter_map(owner).collect()
}
