//! A roll's rehearsal: the verdict, the findings, and the nodes in their order.

use decant_model::text::{count, join};
use decant_rules::finding::Severity;
use decant_sim::plan::Verdict;
use decant_sim::rehearsal::{NodeResult, Rehearsal};

use super::{BAD, CAUTION, GOOD, findings, paint, paragraph, refusal, table, unchecked, word};

pub fn text(rehearsal: &Rehearsal, wide: bool) -> String {
    let (style, verdict) = match rehearsal.verdict {
        Verdict::Ready if rehearsal.outages.is_empty() => (GOOD, "Ready:"),
        Verdict::Ready => (CAUTION, "Ready:"),
        Verdict::Waiting => (CAUTION, "Waiting:"),
        Verdict::Unknown => (CAUTION, "Unknown:"),
        Verdict::Blocked => (BAD, "Blocked:"),
    };
    let headline = paragraph(&format!("{} ", paint(style, verdict)), &outcome(rehearsal));
    let shown = rehearsal.findings.iter().filter(|finding| wide || finding.severity > Severity::Info);
    let shown = shown.filter(|finding| !refusal::is_about_an_outage(finding));
    let rows = rehearsal
        .nodes
        .iter()
        .map(|node| vec![node.name.to_string(), word(node.result), node.evictions.to_string()]);
    let nodes = match rehearsal.nodes.is_empty() {
        true => String::new(),
        false => table(&["NODE", "RESULT", "EVICTIONS"], rows, wide),
    };
    let refused = refusal::text(&rehearsal.findings);
    format!("{headline}{refused}{}\n{nodes}{}", findings(shown), unchecked(&rehearsal.unchecked))
}

/// What a roll says before it begins.
pub fn headline(rehearsal: &Rehearsal) -> String {
    paragraph("Rehearsed: ", &outcome(rehearsal))
}

fn outcome(rehearsal: &Rehearsal) -> String {
    let with_result = |result| rehearsal.nodes.iter().filter(move |node| node.result == result);
    let without_turn = with_result(NodeResult::Skipped).count() + with_result(NodeResult::LeftOut).count();
    let turns = count(rehearsal.nodes.len() - without_turn, "node");
    let evictions = count(rehearsal.nodes.iter().map(|node| node.evictions).sum::<usize>(), "eviction");
    let outages = match rehearsal.outages.len() {
        0 => "no outage".to_owned(),
        outages => format!("{} ({})", count(outages, "outage"), join(&rehearsal.outages, ", ")),
    };
    match (rehearsal.verdict, with_result(NodeResult::Blocked).next()) {
        (Verdict::Blocked, Some(node)) => {
            let rolled = with_result(NodeResult::Rolled).count();
            format!("the roll would block at {}, with {rolled} of {turns} rolled.", node.name)
        }
        (Verdict::Blocked, None) if with_result(NodeResult::NotReached).next().is_some() => {
            format!("the roll would stop with {} of {turns} rolled.", with_result(NodeResult::Rolled).count())
        }
        (Verdict::Blocked, None) => "the roll would do harm that nobody has accepted.".to_owned(),
        (Verdict::Unknown, _) => "nothing seen blocks the roll, but not everything could be read.".to_owned(),
        _ if rehearsal.needs_room => {
            format!(
                "{turns} can be rolled only if nodes are added, as by a node autoscaler. Without that, the roll stops where room runs out."
            )
        }
        _ if rehearsal.elections > 0 => {
            format!(
                "{turns} can be rolled, with {evictions}, {} and {outages}.",
                count(rehearsal.elections, "election")
            )
        }
        _ => format!("{turns} can be rolled, with {evictions} and {outages}."),
    }
}
