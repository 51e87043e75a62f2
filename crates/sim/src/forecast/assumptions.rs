//! All that a forecast takes for granted, each with the flags that change it.

use decant_model::policy::Downtime;
use decant_model::text::{count, join};
use decant_model::time::Period;
use itertools::Itertools;

use super::effort::Effort;
use super::options::{Drainer, ForecastOptions, Strategy};
use super::report::Assumption;
use super::times::StartTime;

/// `start_times` are those of the workloads that move.
pub(super) fn list(options: &ForecastOptions, start_times: &[StartTime], effort: Effort) -> Vec<Assumption> {
    let times = &options.times;
    let mut all = vec![drainer(options)];
    if options.drainer != Drainer::Decant {
        all.push(operator(options));
    }
    all.push(strategy(options));
    all.push(pacing(options));
    all.push(added_nodes(options));
    all.push(start_time(options, start_times));
    all.push(assume(
        format!("--stop-time {}", times.stop),
        "for a pod to exit after its preStop sleep, and to detach a volume",
    ));
    all.push(assume(format!("--job-time {}", times.job), "until a Job that is waited for finishes"));
    all.push(assume(
        format!("--plays {}", effort.plays),
        "the default scheduler places pods, with random variation in each play",
    ));
    if effort.resolution > Period::ZERO {
        let meaning = "pods become Ready at multiples of this, unless their workload is down";
        all.push(assume(format!("--resolution {}", effort.resolution), meaning));
    }
    all
}

fn assume(flags: impl Into<String>, meaning: impl Into<String>) -> Assumption {
    Assumption { flags: flags.into(), meaning: meaning.into() }
}

fn drainer(options: &ForecastOptions) -> Assumption {
    let policy = &options.roll.drain.policy;
    match options.drainer {
        Drainer::Decant => assume(
            "--drainer decant",
            format!(
                "with --downtime {}, so that outages are played and timed, and with --settle {}, --withdraw {} and --ready-timeout {}",
                policy.downtime.max(Downtime::Brief),
                policy.settle,
                policy.withdraw,
                policy.ready_timeout
            ),
        ),
        Drainer::Kubectl | Drainer::KubectlWithOperator => assume(
            "--drainer kubectl",
            format!(
                "for up to --node-timeout {}; all three have --force, --delete-emptydir-data",
                options.roll.node_timeout
            ),
        ),
    }
}

fn operator(options: &ForecastOptions) -> Assumption {
    let controller = if options.operator.has_gate { "gate" } else { "surge" };
    let namespaces =
        if options.operator.all_namespaces { "every namespace" } else { "the namespaces that opt in" };
    match options.drainer {
        Drainer::KubectlWithOperator => {
            assume(format!("--operator {controller}"), format!("Decant's operator acts in {namespaces}"))
        }
        _ => {
            assume("--operator none", format!("in the comparison, it runs its {controller} in {namespaces}"))
        }
    }
}

fn strategy(options: &ForecastOptions) -> Assumption {
    let node_time = options.times.node;
    match options.strategy {
        Strategy::InPlace => assume(
            "--strategy in-place",
            format!("each node is back --node-time {node_time} after its drain"),
        ),
        Strategy::Replace => assume(
            "--strategy replace",
            format!("before each drain an identical node joins, which takes --node-time {node_time}"),
        ),
    }
}

fn pacing(options: &ForecastOptions) -> Assumption {
    let slots = options.roll.drain.parallel;
    let grouping =
        options.roll.by.as_ref().map(|label| format!(", grouped --by {label}")).unwrap_or_default();
    let pacing = options.roll.pacing;
    let at_a_time = format!("{} at a time{grouping}", count(slots, "node"));
    if (options.drainer, options.strategy) != (Drainer::Decant, Strategy::InPlace) {
        return assume(format!("--parallel {slots}"), at_a_time);
    }
    let ahead = pacing.ahead.unwrap_or(slots);
    let soak = if pacing.soak > Period::ZERO { format!(" --soak {}", pacing.soak) } else { String::new() };
    match pacing.is_auto {
        true => {
            assume(format!("--parallel auto{soak}"), format!("up to {at_a_time}, and {ahead} emptied ahead"))
        }
        false => assume(
            format!("--parallel {slots} --ahead {ahead}{soak}"),
            format!("{at_a_time}, and {ahead} emptied ahead"),
        ),
    }
}

fn added_nodes(options: &ForecastOptions) -> Assumption {
    if options.added.is_empty() {
        return assume("--add-nodes", "none, and no autoscaler adds any");
    }
    let added = options.added.iter().map(|(like, nodes)| format!("{nodes} like {like}"));
    assume("--add-nodes", format!("{} join first, and stay", join(added, ", ")))
}

fn start_time(options: &ForecastOptions, start_times: &[StartTime]) -> Assumption {
    let measured = start_times.iter().filter(|it| matches!(it, StartTime::Measured(_))).map(|it| it.period());
    let assumed = start_times.iter().filter(|it| matches!(it, StartTime::Assumed(_))).count();
    let mut parts = match measured.minmax().into_option() {
        None => Vec::new(),
        Some((least, most)) if least == most => {
            vec![format!("each workload starts as its pods did, in {least}")]
        }
        Some((least, most)) => vec![format!("each workload starts as its pods did, in {least} to {most}")],
    };
    if assumed > 0 || parts.is_empty() {
        parts.push(format!(
            "{} where no ready pod shows it, as in {}",
            options.times.start,
            count(assumed, "workload")
        ));
    }
    parts.extend(options.times.start_of.iter().map(|(workload, time)| format!("{workload} takes {time}")));
    assume("--start-time", parts.join("; "))
}
