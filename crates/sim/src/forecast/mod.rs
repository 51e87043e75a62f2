//! What an upgrade would do. It is played on a simulated copy of the cluster, with the times that its pods take.
//!
//! `play` runs one upgrade: Decant's own `roll`, or a `node_loop` that drains with `kubectl` or with Decant.
//! `record` watches it, and steps in as a person would where it blocks. `plays` repeats that with other luck,
//! to find what depends on placement, and `shortfall` repeats it with more nodes. A roll's rehearsal is one such
//! play, with no delays and nobody to step in.

mod assumptions;
mod causes;
mod certain;
mod consent;
mod effort;
mod findings;
mod history;
mod kubectl;
mod node_loop;
mod operator;
mod operators_budgets;
mod options;
mod owners;
mod play;
mod plays;
mod record;
mod report;
mod roll;
mod setting;
mod shortage;
mod shortfall;
mod starting_point;
mod summary;
mod timeline;
mod times;
mod upgrade;

use std::sync::Arc;

use decant_model::Name;
use decant_model::objects::{Kind, ObjectRef};
use decant_model::state::Scope;
use decant_rules::view::ClusterView;
use itertools::Itertools;
use rayon::prelude::*;

use self::effort::Effort;
pub use self::options::{Drainer, ForecastOptions, Operator, Strategy, Times};
pub use self::owners::{labelled_owner, workload_of};
pub(crate) use self::play::{Play, play_without_delays};
use self::plays::Plays;
pub use self::report::{
    Assumption, ComparedWorkload, Comparison, Fate, Forecast, NodeForecast, PhaseSpan, Shortfall, Span,
    WorkloadForecast,
};
use self::setting::Setting;
pub use self::timeline::Phase;
use crate::verdict::{Unread, Verdict};

pub fn forecast(view: &ClusterView<'_>, nodes: &[Name], options: &ForecastOptions) -> Forecast {
    let view = &ClusterView::new(view.cluster, view.now).tolerating_gaps();
    let cluster = view.cluster;
    let pods = nodes.iter().flat_map(|node| cluster.pods_on(node)).collect_vec();
    // kubectl asks for none of this, but the forecast of its drain rests on it.
    view.need(Kind::Pod, Scope::All);
    for pod in pods.iter().filter(|pod| !pod.belongs_to_node()) {
        view.need_for(pod);
    }
    let effort = Effort::of(pods.len(), options);
    let start_times = Arc::new(times::start_times(cluster, &options.times));
    let setting = &Setting { cluster, now: view.now, nodes, start_times, resolution: effort.resolution };
    let is_compared = options.drainer != Drainer::Decant;
    let options = &if is_compared { options.clone().with_kubectl_consent() } else { options.clone() };

    let others = Drainer::ALL.par_iter().filter(|drainer| is_compared && **drainer != options.drainer);
    let compare = |&drainer: &Drainer| {
        let options = ForecastOptions { drainer, ..options.clone() };
        summary::comparison(drainer, &Plays::of(setting, &options, effort.compared_plays))
    };
    let (mut comparison, plays) =
        rayon::join(|| others.map(compare).collect::<Vec<_>>(), || Plays::of(setting, options, effort.plays));
    comparison.extend(is_compared.then(|| summary::comparison(options.drainer, &plays)));
    comparison.sort_by_key(|it| it.drainer);
    for (kind, scope) in plays.lacking() {
        view.need(*kind, scope.clone());
    }

    let workloads = summary::workloads(setting, options, &plays);
    let findings = plays.findings();
    let mut verdict = Verdict::of(workloads.iter().flat_map(|workload| &workload.findings).chain(&findings));
    let refused = plays.workloads().filter(|_| options.drainer == Drainer::Decant);
    let refused = refused.filter_map(|worst| consent::refusal(view, worst.history, &options.roll.drain));
    let without_consent: Vec<ObjectRef> = refused.map(|finding| finding.object).collect();
    if !without_consent.is_empty() {
        verdict = Verdict::Blocked;
    }
    let unread = Unread::in_view(view);
    if unread.is_blinding() {
        verdict = verdict.max(Verdict::Unknown);
    }

    let is_listed =
        |workload: &ObjectRef| options.namespace.as_ref().is_none_or(|only| workload.namespace == *only);
    let (workloads, elsewhere): (Vec<_>, Vec<_>) =
        workloads.into_iter().partition(|it| is_listed(&it.workload));
    for compared in &mut comparison {
        compared.workloads.retain(|it| is_listed(&it.workload));
    }
    Forecast {
        verdict,
        drainer: options.drainer,
        strategy: options.strategy,
        seconds: plays.seconds(),
        peak_extra_pods: plays.records().map(|record| record.peak_extra_pods).max().unwrap_or(0),
        shortfall: shortfall::of(setting, options, &plays, effort.plays),
        workloads,
        without_consent,
        namespace: options.namespace.clone(),
        troubled_elsewhere: elsewhere.iter().filter(|it| it.fate.is_troubled()).count(),
        findings,
        nodes: summary::nodes(cluster, plays.likeliest()),
        comparison,
        assumptions: assumptions::list(options, &summary::start_times(setting, plays.likeliest()), effort),
        unchecked: unread.names(),
    }
}

#[cfg(test)]
mod pacing_tests;
#[cfg(test)]
mod report_tests;
#[cfg(test)]
mod shortfall_tests;
#[cfg(test)]
mod tests;
