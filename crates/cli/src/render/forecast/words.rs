//! What every format of a forecast says.

use decant_model::text::{count, join, shell_word};
use decant_model::time::Timestamp;
use decant_sim::forecast::{Drainer, Fate, Forecast, Shortfall, Strategy};
use decant_sim::plan::Verdict;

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

/// How many of the listed workloads go down, and how many block.
pub(super) struct Toll {
    pub down: usize,
    pub blocking: usize,
}

impl Toll {
    pub fn of<'f>(fates: impl Iterator<Item = &'f Fate> + Clone) -> Self {
        Self {
            down: fates.clone().filter(|fate| fate.goes_down()).count(),
            blocking: fates.filter(|fate| fate.blocks).count(),
        }
    }

    pub fn in_forecast(forecast: &Forecast) -> Self {
        Self::of(forecast.workloads.iter().map(|workload| &workload.fate))
    }
}

pub(super) fn headline(forecast: &Forecast) -> Headline {
    let toll = Toll::in_forecast(forecast);
    let (tone, word) = match forecast.verdict {
        Verdict::Blocked => (Tone::Bad, "Blocked"),
        Verdict::Unknown => (Tone::Caution, "Unknown"),
        _ if toll.down > 0 => (Tone::Bad, "Outages"),
        _ if !forecast.shortfall.is_empty() => (Tone::Caution, "Short of room"),
        Verdict::Waiting => (Tone::Caution, "Waiting"),
        Verdict::Ready if forecast.troubled_elsewhere > 0 => (Tone::Caution, "Ready"),
        Verdict::Ready => (Tone::Good, "Ready"),
    };
    let mut sentences = vec![outcome(forecast, &toll)];
    if forecast.troubled_elsewhere > 0 {
        let others = count(forecast.troubled_elsewhere, "workload");
        sentences.push(format!("In other namespaces, {others} would go down or block."));
    }
    sentences.push(duration(forecast));
    Headline { tone, word, sentences: sentences.join(" ") }
}

fn outcome(forecast: &Forecast, toll: &Toll) -> String {
    let place = forecast.namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
    let workloads = |number| format!("{}{place}", count(number, "workload"));
    match (toll.down, toll.blocking) {
        (0, 0) if forecast.verdict == Verdict::Unknown => {
            format!("no workload{place} was seen to go down or block, but not everything could be read.")
        }
        (0, 0) => format!("no workload{place} would go down or block."),
        (down, 0) => format!("{} would go down.", workloads(down)),
        (0, blocking) => format!("{} would block the upgrade.", workloads(blocking)),
        (down, blocking) => {
            format!("{} would go down, and {blocking} would block the upgrade.", workloads(down))
        }
    }
}

fn duration(forecast: &Forecast) -> String {
    let nodes = count(forecast.nodes.len(), "node");
    let time = rough_time(forecast.seconds);
    match forecast.verdict {
        Verdict::Blocked => format!("If someone steps in at each block, {nodes} would take {time}."),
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
    format!("{} in {}{extra_pods}.", count(evictions(forecast), "eviction"), count(moving, "workload"))
}

/// "down 45s", with a question mark if it depends on placement.
pub(super) fn fate(fate: &Fate) -> String {
    let down = match fate.stays_down {
        true => "stays down".to_owned(),
        false => format!("down {}", rough_time(fate.down_seconds)),
    };
    let words = match (fate.goes_down(), fate.blocks) {
        (true, true) => format!("{down}, blocks"),
        (true, false) => down,
        (false, true) => "blocks".to_owned(),
        (false, false) => "stays up".to_owned(),
    };
    if fate.depends_on_placement { words + " ?" } else { words }
}

/// Explains the question mark, if there is one.
pub(super) fn placement_note(forecast: &Forecast) -> Option<&'static str> {
    let compared = forecast.comparison.iter().flat_map(|it| &it.workloads).map(|it| &it.fate);
    let mut fates = forecast.workloads.iter().map(|it| &it.fate).chain(compared);
    let note =
        "A question mark means that it depends on where the scheduler places pods. The worst case is shown.";
    fates.any(|fate| fate.depends_on_placement).then_some(note)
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
