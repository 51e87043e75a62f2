//! What every format of a forecast says.

use decant_model::text::{count, join, shell_word};
use decant_model::time::Timestamp;
use decant_rules::finding::Finding;
use decant_sim::forecast::{ComparedWorkload, Comparison, Drainer, Fate, Forecast, Shortfall, Strategy};
use decant_sim::plan::Verdict;
use itertools::Itertools;

use crate::render::rough_time;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tone {
    Good,
    Caution,
    Bad,
}

pub(super) struct Headline {
    pub tone: Tone,
    pub word: &'static str,
    pub sentences: String,
}

/// How many of the listed workloads go down, and how many workloads and nodes block.
pub(super) struct Toll {
    pub down: usize,
    pub blocking: usize,
    blocking_nodes: usize,
}

impl Toll {
    fn of<'f>(fates: impl Iterator<Item = &'f Fate> + Clone, others: &[Finding]) -> Self {
        let blocking_nodes = others.iter().filter(|it| it.blocks()).unique_by(|it| &it.object).count();
        Self {
            down: fates.clone().filter(|fate| fate.goes_down()).count(),
            blocking: fates.filter(|fate| fate.blocks).count() + blocking_nodes,
            blocking_nodes,
        }
    }

    pub fn under(drainer: &Comparison) -> Self {
        Self::of(drainer.workloads.iter().map(|workload| &workload.fate), &drainer.findings)
    }
}

/// Each drainer's name, its toll and its time.
pub(super) fn comparison_rows(forecast: &Forecast) -> Vec<Vec<String>> {
    let row = |it: &Comparison| {
        let Toll { down, blocking, .. } = Toll::under(it);
        vec![
            it.drainer.name().to_owned(),
            down.to_string(),
            blocking.to_string(),
            rough_time(it.seconds).to_string(),
        ]
    };
    forecast.comparison.iter().map(row).collect()
}

pub(super) fn headline(forecast: &Forecast) -> Headline {
    let toll = Toll::of(forecast.workloads.iter().map(|workload| &workload.fate), &forecast.findings);
    let (tone, word) = match forecast.verdict {
        Verdict::Blocked if lacks_only_consent(forecast) => (Tone::Bad, "Outages"),
        Verdict::Blocked => (Tone::Bad, "Blocked"),
        Verdict::Unknown => (Tone::Caution, "Unknown"),
        _ if toll.down > 0 => (Tone::Bad, "Outages"),
        _ if !forecast.shortfall.is_empty() => (Tone::Caution, "Short of room"),
        Verdict::Waiting => (Tone::Caution, "Waiting"),
        Verdict::Ready if forecast.troubled_elsewhere > 0 => (Tone::Caution, "Ready"),
        Verdict::Ready => (Tone::Good, "Ready"),
    };
    let mut sentences = vec![outcome(forecast, &toll)];
    let unprobed = forecast.workloads.iter().filter(|it| it.fate.cannot_tell).count();
    if unprobed > 0 {
        let workloads = count(unprobed, "single replica");
        sentences.push(format!("It cannot tell for {workloads} with no readiness probe."));
    }
    if forecast.troubled_elsewhere > 0 {
        let others = count(forecast.troubled_elsewhere, "workload");
        sentences.push(format!("In other namespaces, {others} would go down or block."));
    }
    if !forecast.without_consent.is_empty() {
        let workloads = count(forecast.without_consent.len(), "workload");
        sentences.push(format!("Decant asks first for {workloads}; --downtime=brief is the consent."));
    }
    sentences.push(duration(forecast));
    Headline { tone, word, sentences: sentences.join(" ") }
}

fn lacks_only_consent(forecast: &Forecast) -> bool {
    let mut findings = forecast.workloads.iter().flat_map(|it| &it.findings).chain(&forecast.findings);
    !forecast.without_consent.is_empty() && !findings.any(Finding::blocks)
}

fn outcome(forecast: &Forecast, toll: &Toll) -> String {
    let place = forecast.namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
    let workloads = |number| format!("{}{place}", count(number, "workload"));
    let blockers = match (toll.blocking - toll.blocking_nodes, toll.blocking_nodes) {
        (0, 0) => None,
        (0, nodes) => Some(count(nodes, "node")),
        (number, 0) => Some(workloads(number)),
        (number, nodes) => Some(format!("{} and {}", workloads(number), count(nodes, "node"))),
    };
    match (toll.down, blockers) {
        (0, None) if forecast.verdict == Verdict::Unknown => {
            format!("no workload{place} was seen to go down or block, but not everything could be read.")
        }
        (0, None) => format!("no workload{place} would go down or block."),
        (down, None) => format!("{} would go down.", workloads(down)),
        (0, Some(blockers)) => format!("{blockers} would block the upgrade."),
        (down, Some(blockers)) => format!("{} would go down, and {blockers} would block.", workloads(down)),
    }
}

fn duration(forecast: &Forecast) -> String {
    let nodes = count(forecast.nodes.len(), "node");
    let time = rough_time(forecast.seconds);
    match forecast.verdict {
        Verdict::Blocked if !lacks_only_consent(forecast) => {
            format!("If someone steps in at each block, {nodes} would take {time}.")
        }
        _ => format!("{nodes} would take {time}."),
    }
}

/// "In-place upgrade of 12 nodes, drained by kubectl. The cluster as of 2027-01-15 08:00 UTC."
pub(super) fn subject(forecast: &Forecast, as_of: Timestamp) -> String {
    let upgrade = match forecast.strategy {
        Strategy::InPlace => "In-place upgrade",
        Strategy::Replace => "Replacement",
    };
    let drainer = match forecast.drainer {
        Drainer::Kubectl => "kubectl",
        Drainer::KubectlWithOperator => "kubectl, with Decant's operator",
        Drainer::Decant => "Decant",
    };
    let nodes = count(forecast.nodes.len(), "node");
    let time = as_of.strftime("%Y-%m-%d %H:%M UTC");
    format!("{upgrade} of {nodes}, drained by {drainer}. The cluster as of {time}.")
}

pub(super) fn evictions(forecast: &Forecast) -> usize {
    forecast.workloads.iter().map(|workload| workload.moves).sum()
}

pub(super) fn movement(forecast: &Forecast) -> String {
    let moving = forecast.workloads.iter().filter(|workload| workload.moves > 0).count();
    let extra_pods = match forecast.peak_extra_pods {
        0 => String::new(),
        most => format!(", with at most {} at once", count(most, "extra pod")),
    };
    if moving == 0 {
        return "No pod is evicted.".to_owned();
    }
    format!("{} in {}{extra_pods}.", count(evictions(forecast), "eviction"), count(moving, "workload"))
}

/// A sentence for each workload that has a leader, and one for each whose hooks would run.
pub(super) fn leaders_and_hooks(forecast: &Forecast) -> Vec<String> {
    let mut sentences = Vec::new();
    for it in &forecast.workloads {
        let workload = it.workload.path();
        let elections = count(it.elections, "election");
        sentences.extend(
            it.leader.as_ref().map(|pod| format!("{workload} is led by {pod}, and has {elections}.")),
        );
        sentences.extend(it.hooks.as_ref().map(|hooks| format!("{workload} would run {hooks}.")));
    }
    sentences
}

/// "down 45s", with a question mark if it depends on placement.
pub(super) fn fate(fate: &Fate) -> String {
    let down = match fate.stays_down {
        true => "stays down".to_owned(),
        false if fate.times_down > 1 => format!("down {} in all", rough_time(fate.down_seconds)),
        false => format!("down {}", rough_time(fate.down_seconds)),
    };
    let words = match (fate.goes_down(), fate.blocks) {
        (true, true) => format!("{down}, blocks"),
        (true, false) => down,
        (false, true) => "blocks".to_owned(),
        (false, false) if fate.cannot_tell => "cannot tell".to_owned(),
        (false, false) => "stays up".to_owned(),
    };
    if fate.depends_on_placement { words + " ?" } else { words }
}

/// What has to be known to read the outcomes.
pub(super) fn notes(forecast: &Forecast) -> Vec<&'static str> {
    let own = || forecast.workloads.iter().map(|it| &it.fate);
    let compared = || forecast.comparison.iter().flat_map(|it| &it.workloads);
    let is_unexplained = |it: &ComparedWorkload| {
        !forecast.workloads.iter().any(|own| own.workload == it.workload && own.fate.is_troubled())
    };
    let mut notes = Vec::new();
    if own().chain(compared().map(|it| &it.fate)).any(|fate| fate.depends_on_placement) {
        notes.push("A question mark means that it depends on where pods land; the worst case is shown.");
    }
    if own().any(|fate| fate.blocks) {
        notes.push("The forecast stops following a workload that blocks, so run it again after the fix.");
    }
    if compared().any(is_unexplained) {
        notes.push("For the causes in another column, forecast with that --drainer or --operator.");
    }
    notes
}

/// All that a page says of the losses that have been accepted.
pub(super) fn accepted(forecast: &Forecast) -> Option<String> {
    let losing = forecast.workloads.iter().filter(|it| it.findings.iter().any(Finding::is_accepted)).count();
    (losing > 0).then(|| format!("The loss of emptyDir data is accepted, for {}.", count(losing, "workload")))
}

pub(super) fn nodes_to_add(shortfall: &Shortfall) -> String {
    let zone = if shortfall.zone.is_empty() { String::new() } else { format!(" in zone {}", shortfall.zone) };
    format!("Add {} like {}{zone}.", count(shortfall.nodes, "node"), shortfall.like)
}

/// The flags that play the upgrade with those nodes.
pub(super) fn flags_to_add(shortfall: &[Shortfall]) -> String {
    let flag = |it: &Shortfall| format!("--add-nodes {}", shell_word(&format!("{}:{}", it.nodes, it.like)));
    join(shortfall.iter().map(flag), " ")
}

pub(super) fn unchecked(forecast: &Forecast) -> Option<String> {
    let kinds = join(&forecast.unchecked, ", ");
    (!kinds.is_empty()).then(|| format!("Not checked, since they could not be read: {kinds}."))
}
