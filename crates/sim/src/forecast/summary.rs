//! Turns plays into the rows of a report.

use std::cmp::Reverse;

use decant_model::Name;
use decant_model::objects::Pod;
use decant_model::state::ClusterState;
use decant_model::time::Period;
use decant_rules::leaving::hooks::Hooks;
use decant_rules::view::ClusterView;
use decant_rules::workload::{WorkloadPods, leaders};
use itertools::Itertools;

use super::findings;
use super::history::{History, Outage};
use super::options::{Drainer, ForecastOptions};
use super::owners::labelled_owner;
use super::plays::{Plays, Worst, round_up, whole_seconds};
use super::record::Record;
use super::report::{ComparedWorkload, Comparison, NodeForecast, PhaseSpan, Span, WorkloadForecast};
use super::setting::Setting;
use super::timeline::Stretch;
use super::times::StartTime;

/// Those that the upgrade touches, the hardest hit first.
pub(super) fn workloads(
    setting: &Setting<'_>,
    options: &ForecastOptions,
    plays: &Plays,
) -> Vec<WorkloadForecast> {
    let likeliest = plays.likeliest();
    let view = ClusterView::new(setting.cluster, setting.now);
    let runs_hooks = match options.drainer {
        Drainer::Kubectl => false,
        Drainer::KubectlWithOperator => options.operator.has_gate && options.operator.filters.hooks,
        Drainer::Decant => options.roll.drain.clone().presuming_hooks().filters.hooks,
    };
    let row = |Worst { history, fate }: Worst<'_>| {
        let start = start_time(setting, history).map_or(Period::ZERO, StartTime::period);
        WorkloadForecast {
            workload: history.object.clone(),
            owner: owner(setting.cluster, &history.sample, options.owner_label.as_ref()),
            moves: history.moves,
            leader: leader(&view, history),
            elections: history.elections,
            hooks: Hooks::of(setting.cluster, &history.sample).ok().flatten().filter(|_| runs_hooks),
            ready: history.ready_at_start,
            lowest_ready: history.lowest_ready,
            fate,
            start_seconds: round_up(start),
            outages: likeliest
                .history_of(&history.object)
                .map(|it| outages(likeliest, it))
                .unwrap_or_default(),
            findings: findings::for_report(&history.findings, &fate, start, options),
        }
    };
    let mut rows: Vec<_> = plays.workloads().filter(|worst| is_touched(worst.history)).map(row).collect();
    rows.sort_by_cached_key(|row| {
        let gravest = row.findings.first().map(|finding| finding.severity);
        (Reverse((row.fate.stays_down, row.fate.down_seconds, gravest)), row.workload.path())
    });
    rows
}

fn leader(view: &ClusterView<'_>, history: &History) -> Option<Name> {
    let replicas = WorkloadPods::named(view.cluster, &history.object, view.now)?;
    replicas.pods.iter().find(|pod| leaders::is_leader(view, pod)).map(|pod| pod.meta.name.clone())
}

fn is_touched(history: &History) -> bool {
    history.moves > 0 || history.lowest_ready < history.ready_at_start || !history.findings.is_empty()
}

/// Those of the workloads that move.
pub(super) fn start_times(setting: &Setting<'_>, record: &Record) -> Vec<StartTime> {
    record
        .workloads
        .iter()
        .filter(|history| history.moves > 0)
        .filter_map(|it| start_time(setting, it))
        .collect()
}

fn start_time(setting: &Setting<'_>, history: &History) -> Option<StartTime> {
    setting.start_times.get(WorkloadPods::id_of(setting.cluster, &history.sample)).copied()
}

fn owner(cluster: &ClusterState, pod: &Pod, label: Option<&Name>) -> Name {
    label.and_then(|label| labelled_owner(cluster, pod, label)).unwrap_or(&pod.meta.namespace).clone()
}

fn outages(record: &Record, history: &History) -> Vec<Span> {
    let span = |outage: &Outage| Span {
        start: whole_seconds(record.started, outage.start),
        end: whole_seconds(record.started, outage.end.unwrap_or(record.ended).max(outage.start)),
    };
    history.outages.iter().map(span).collect()
}

pub(super) fn nodes(cluster: &ClusterState, record: &Record) -> Vec<NodeForecast> {
    let phase = |stretch: &Stretch| PhaseSpan {
        phase: stretch.phase,
        span: Span {
            start: whole_seconds(record.started, stretch.start),
            end: whole_seconds(record.started, stretch.end),
        },
    };
    // A node that was emptied ahead and then put back in the queue has more than one turn.
    let turns = &record.timeline.turns;
    let stretches_of = turns.iter().map(|(name, stretches)| (name, stretches)).into_group_map();
    let node = |name: &Name| NodeForecast {
        name: name.clone(),
        zone: cluster.node(name).and_then(|node| node.zone()).cloned().unwrap_or_default(),
        phases: stretches_of.get(name).into_iter().flatten().copied().flatten().map(phase).collect(),
    };
    turns.iter().map(|(name, _)| name).unique().map(node).collect()
}

pub(super) fn comparison(drainer: Drainer, plays: &Plays) -> Comparison {
    let troubled = plays.workloads().filter(|worst| !worst.fate.is_well());
    let workloads =
        troubled.map(|worst| ComparedWorkload { workload: worst.history.object.clone(), fate: worst.fate });
    Comparison {
        drainer,
        seconds: plays.seconds(),
        workloads: workloads.collect(),
        findings: plays.findings(),
    }
}
