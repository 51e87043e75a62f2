//! Tells the user how a drain is going: live on a terminal, as plain lines in a pipe, or as JSON events.
//!
//! Failing to print never stops a drain, so write errors are ignored here.

use std::collections::{BTreeMap, HashMap};
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use decant_cluster::driver::Observer;
use decant_engine::action::{Action, ActionKind};
use decant_engine::drain::{Conclusion, DrainPhase, Ended, NodeState};
use decant_engine::moves::{MoveProgress, Stage};
use decant_model::Name;
use decant_model::objects::ObjectRef;
use decant_model::text::{count, join, printable, shell_word};
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Finding, ranked};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde_json::{Value, json};

use super::{API_VERSION, BAD, CAUTION, GOOD, QUIET, paint, paragraph, table, word};

const MOST_LIVE_ROWS: usize = 15;
/// A wait shorter than this is not worth a line in a log.
const WORTH_TELLING: Duration = Duration::from_secs(1);

pub struct Progress {
    is_json: bool,
    /// The block that is redrawn below the log, on a terminal.
    live: Option<ProgressBar>,
    started: Instant,
    phases: HashMap<Name, DrainPhase>,
    /// Each pod's reason for waiting, since when, and whether it has been told.
    waits: HashMap<ObjectRef, (String, Instant, bool)>,
    lag: Option<String>,
    warnings: Vec<Finding>,
    deeds: HashMap<ActionKind, usize>,
}

impl Progress {
    pub fn new(is_json: bool) -> Self {
        let is_capable =
            std::io::stdout().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let live = (is_capable && !is_json).then(|| {
            let style =
                ProgressStyle::with_template("{msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
            ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout()).with_style(style)
        });
        let (phases, waits, deeds) = Default::default();
        Self { is_json, live, started: Instant::now(), phases, waits, lag: None, warnings: Vec::new(), deeds }
    }

    /// A way to say something on standard error while the drain holds this.
    pub fn notice(&self) -> impl Fn(&str) + use<> {
        let live = self.live.clone();
        move |text| around(live.as_ref(), || writeln!(std::io::stderr(), "{text}"))
    }

    /// For work that has no nodes to show.
    pub fn plain() -> Self {
        Self { live: None, is_json: false, ..Self::new(true) }
    }

    /// Ends such work with its findings, and these words.
    pub fn conclude_with(self, conclusion: &Conclusion, message: &str) {
        let (style, word) = headline(conclusion.result);
        let findings = super::findings(conclusion.findings.iter().chain(&self.warnings));
        self.print(&format!("{findings}\n{}", paragraph(&format!("{} ", paint(style, word)), message)));
    }

    fn print(&self, text: &str) {
        around(self.live.as_ref(), || anstream::stdout().write_all(text.as_bytes()));
    }

    fn event(&self, kind: &str, node: &str, object: Option<&ObjectRef>, message: &str, more: Value) {
        if self.is_json {
            let mut event = json!({
                "apiVersion": API_VERSION, "kind": "DrainEvent", "time": Timestamp::now(),
                "type": kind, "node": node, "object": object, "message": message,
            });
            more.as_object().into_iter().flatten().for_each(|(key, value)| event[key] = value.clone());
            return self.print(&format!("{event}\n"));
        }
        let subject = object.map(|object| format!("{object}: ")).unwrap_or_default();
        let time = paint(QUIET, Timestamp::now().strftime("%H:%M:%SZ"));
        self.print(&format!("{time} {}\n", printable(&format!("{subject}{message}"))));
    }

    /// Tells each wait once it has lasted, and each blocker at once.
    fn tell_waits(&mut self, standings: &[MoveProgress]) {
        let mut earlier = std::mem::take(&mut self.waits);
        for standing in standings {
            let known = earlier.remove(&standing.pod).filter(|(reason, ..)| *reason == standing.reason);
            let (reason, since, was_told) =
                known.unwrap_or_else(|| (standing.reason.clone(), Instant::now(), false));
            let is_blocked = standing.stage <= Stage::Blocked;
            // A terminal shows waits in its live block.
            let tells = !was_told && (is_blocked || self.live.is_none() && since.elapsed() >= WORTH_TELLING);
            if tells {
                let (kind, findings) = (if is_blocked { "blocked" } else { "waiting" }, &standing.findings);
                let message =
                    if self.is_json || !is_blocked { reason.clone() } else { format!("blocked by {reason}") };
                self.event(
                    kind,
                    &standing.node,
                    Some(&standing.pod),
                    &message,
                    json!({"findings": findings}),
                );
                if let Some(first) =
                    findings.first().filter(|_| standing.stage == Stage::Blocked && !self.is_json)
                {
                    self.print(&format!("          to unblock: {}\n", printable(&first.remedy)));
                }
            }
            self.waits.insert(standing.pod.clone(), (reason, since, was_told || tells));
        }
    }

    fn live_block(&self, nodes: &[NodeState], standings: &[MoveProgress]) -> String {
        let mut workloads = BTreeMap::<&ObjectRef, Vec<&MoveProgress>>::new();
        standings.iter().for_each(|standing| workloads.entry(&standing.workload).or_default().push(standing));
        let mut leads: Vec<_> = workloads
            .values()
            .filter_map(|all| Some((*all.iter().min_by_key(|it| it.stage)?, all.len())))
            .collect();
        leads.sort_by_key(|(lead, _)| lead.stage > Stage::Blocked);
        let row = |(lead, left): &(&MoveProgress, usize)| {
            vec![lead.workload.path(), left.to_string(), lead.reason.clone()]
        };
        let done = nodes
            .iter()
            .filter(|node| matches!(node.phase, DrainPhase::Drained | DrainPhase::Restored))
            .count();
        let mut block = format!(
            "\n{}: {done} of {} done, {} left\n",
            self.elapsed(),
            count(nodes.len(), "node"),
            count(standings.len(), "pod")
        );
        if !leads.is_empty() {
            block += &table(&["WORKLOAD", "PODS", "NOW"], leads.iter().take(MOST_LIVE_ROWS).map(row), false);
        }
        if let Some(hidden @ 1..) = leads.len().checked_sub(MOST_LIVE_ROWS) {
            block += &format!("and {hidden} more\n");
        }
        block.trim_end().to_owned()
    }

    fn elapsed(&self) -> Period {
        Period::seconds(self.started.elapsed().as_secs())
    }

    pub fn conclude(mut self, nodes: &[NodeState], conclusion: &Conclusion) {
        if let Some(live) = self.live.take() {
            live.finish_and_clear();
        }
        let findings = ranked(conclusion.findings.iter().chain(&self.warnings));
        let ((style, word), message) = (headline(conclusion.result), self.summary(nodes));
        if self.is_json {
            let more = json!({"result": conclusion.result, "nodes": nodes, "findings": findings});
            return self.event("summary", "", None, &format!("{word} {message}"), more);
        }
        let mut text = super::findings(&findings);
        text += &format!("\n{}", paragraph(&format!("{} ", paint(style, word)), &message));
        let unfinished: Vec<_> =
            nodes.iter().filter(|it| matches!(it.phase, DrainPhase::Blocked | DrainPhase::Stopped)).collect();
        if !unfinished.is_empty() {
            let names = join(unfinished.iter().map(|node| shell_word(&node.name)), " ");
            text += &paragraph("", &format!("Drain again to go on, or undo with `decant restore {names}`."));
        }
        self.print(&text);
    }

    fn summary(&self, nodes: &[NodeState]) -> String {
        let deeds = |kind_of_action| self.deeds.get(&kind_of_action).copied().unwrap_or(0);
        let in_phase = |phase| nodes.iter().filter(|node| node.phase == phase).count();
        let state = match nodes {
            [] => "no node carries Decant's marks".to_owned(),
            [node] if matches!(node.phase, DrainPhase::Drained | DrainPhase::Restored) => {
                format!("{} {}", node.name, word(node.phase))
            }
            _ if in_phase(DrainPhase::Restored) > 0 => format!("{} restored", count(nodes.len(), "node")),
            [node] => format!("{} is not drained", node.name),
            _ => format!("{} of {} drained", in_phase(DrainPhase::Drained), count(nodes.len(), "node")),
        };
        let work = match self.deeds.is_empty() {
            true => "nothing was changed".to_owned(),
            false => {
                let back = Some(deeds(ActionKind::HandedBack))
                    .filter(|back| *back > 0)
                    .map(|back| format!(", {back} handed back"));
                format!(
                    "{} evicted, {} handed over{}",
                    count(deeds(ActionKind::Evicted), "pod"),
                    deeds(ActionKind::HandedOver),
                    back.unwrap_or_default()
                )
            }
        };
        format!("{state} after {}; {work}.", self.elapsed())
    }
}

fn headline(result: Ended) -> (anstyle::Style, &'static str) {
    match result {
        Ended::Done => (GOOD, "Done:"),
        Ended::Blocked => (BAD, "Blocked:"),
        Ended::Interrupted => (CAUTION, "Interrupted:"),
    }
}

fn around(live: Option<&ProgressBar>, print: impl FnOnce() -> std::io::Result<()>) {
    let _ = match live {
        Some(live) => live.suspend(print),
        None => print(),
    };
}

impl Observer for Progress {
    fn wrote(&mut self, action: &Action) {
        *self.deeds.entry(action.kind_of_action).or_default() += 1;
        self.warnings.extend_from_slice(&action.warnings);
        self.event(
            &word(action.kind_of_action),
            &action.node,
            Some(&action.object),
            &action.message,
            json!({"findings": action.warnings}),
        );
    }

    fn looked(&mut self, nodes: &[NodeState], standings: &[MoveProgress], lag: Option<&str>) {
        if self.lag.as_deref() != lag {
            self.lag = lag.map(str::to_owned);
            self.event(
                "connection",
                "",
                None,
                lag.unwrap_or("up to date with the cluster again"),
                Value::Null,
            );
        }
        self.tell_waits(standings);
        for node in nodes {
            let is_news = self.phases.insert(node.name.clone(), node.phase) != Some(node.phase);
            let message = match node.phase {
                DrainPhase::Detaching => "waiting for its volumes to detach",
                DrainPhase::Drained => "drained",
                DrainPhase::Blocked | DrainPhase::Stopped => "not drained",
                _ => continue,
            };
            if is_news {
                self.event(
                    &word(node.phase),
                    &node.name,
                    Some(&ObjectRef::node(&node.name)),
                    message,
                    Value::Null,
                );
            }
        }
        if let Some(live) = &self.live {
            live.set_message(self.live_block(nodes, standings));
        }
    }
}
