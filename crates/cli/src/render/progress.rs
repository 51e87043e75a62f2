//! Tells the user how a drain is going: live on a terminal, as plain lines in a pipe, or as JSON events.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use decant_cluster::mirror::State;
use decant_cluster::run_loop::Observer;
use decant_engine::Output;
use decant_engine::action::{Action, ActionKind};
use decant_engine::drain::{Conclusion, DrainPhase, Ended, NodeState, Task};
use decant_engine::moves::{MoveProgress, Stage};
use decant_engine::write_log::Denial;
use decant_model::objects::ObjectRef;
use decant_model::state::ClusterState;
use decant_model::text::{join, printable, shell_word};
use decant_model::time::{Period, Timestamp};
use decant_rules::finding;
use decant_rules::finding::{Finding, Severity, ranked};
use decant_rules::remedy::Reader;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde_json::{Value, json};

use super::digest::{Digest, is_routine};
use super::roll::{self, Board};
use super::waits::{Detail, Waits, is_blocked};
use super::{API_VERSION, QUIET, causes, live, paint, paragraph, refusal, summary, word};
use crate::args::Format;
use crate::console::{self, Stream};
use crate::shell::Printer;

/// The view lags for a moment whenever a new namespace is first read.
const LAG_WORTH_TELLING: Duration = Duration::from_millis(500);

pub struct Progress {
    is_json: bool,
    reader: Reader,
    detail: Detail,
    digest: Digest,
    /// The block that is redrawn below the log, on a terminal.
    live: Option<ProgressBar>,
    /// Only for a roll.
    roll: Option<Board>,
    /// Only for a rebalance: how many workloads it has begun with.
    rebalanced: Option<usize>,
    is_a_refusal: bool,
    started: Instant,
    /// As of the last step.
    nodes: Vec<NodeState>,
    waits: Waits,
    lagging_since: Option<Instant>,
    told_lag: Option<String>,
    warnings: Vec<Finding>,
    action_counts: HashMap<ActionKind, usize>,
}

impl Progress {
    pub fn new(format: Format, reader: Reader) -> Self {
        let is_json = format == Format::Json;
        let is_capable =
            std::io::stdout().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let live = (is_capable && !is_json).then(|| {
            let style =
                ProgressStyle::with_template("{msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
            ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout()).with_style(style)
        });
        Self {
            is_json,
            reader,
            detail: if format == Format::Table { Detail::Workloads } else { Detail::Pods },
            digest: Digest::default(),
            live,
            roll: None,
            rebalanced: None,
            is_a_refusal: false,
            started: Instant::now(),
            nodes: Vec::new(),
            waits: Waits::default(),
            lagging_since: None,
            told_lag: None,
            warnings: Vec::new(),
            action_counts: HashMap::new(),
        }
    }

    pub fn for_roll(self, parallel: usize) -> Self {
        Self { roll: Some(Board::new(parallel)), ..self }
    }

    pub fn for_rebalance(self, workloads: usize) -> Self {
        Self { rebalanced: Some(workloads), ..self }
    }

    /// A way to show what a roll's commands print. It never goes between JSON events.
    pub fn command_output(&self) -> Printer {
        let live = self.live.clone();
        let stream = if self.is_json { Stream::Error } else { Stream::Output };
        let is_dropping = AtomicBool::new(false);
        Arc::new(move |node, line| {
            let has_room = console::has_room();
            let was_dropping = is_dropping.swap(!has_room, Ordering::Relaxed);
            let line = match (has_room, was_dropping) {
                (true, _) => line,
                (false, false) => "(some output is dropped, since it is not being read fast enough)",
                (false, true) => return,
            };
            let text = format!("{} {}\n", paint(QUIET, format!("{} |", printable(node))), printable(line));
            print_above(live.clone(), stream, text);
        })
    }

    /// A way to say something on standard error while the drain holds this.
    pub fn notice(&self) -> impl Fn(&str) + Clone + Send + use<> {
        let live = self.live.clone();
        move |text| print_above(live.clone(), Stream::Error, format!("{text}\n"))
    }

    /// The nodes as they stood at the last step, which is all there is once a task has been abandoned.
    pub fn nodes(&self) -> &[NodeState] {
        &self.nodes
    }

    /// For work that has no nodes to show.
    pub fn plain(reader: Reader) -> Self {
        Self { live: None, ..Self::new(Format::Wide, reader) }
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    fn addressed<'f>(
        &self,
        findings: impl IntoIterator<Item = &'f Finding>,
        cluster: &ClusterState,
    ) -> Vec<Finding> {
        findings.into_iter().map(|finding| finding.addressed(&self.reader, cluster)).collect()
    }

    /// Ends such work with its findings, and these words.
    pub fn conclude_with(self, conclusion: &Conclusion, message: &str, cluster: &ClusterState) {
        let (style, word) = summary::verdict(conclusion);
        let findings =
            super::findings(&self.addressed(conclusion.findings.iter().chain(&self.warnings), cluster));
        self.print(&format!("\n{}{findings}", paragraph(&format!("{} ", paint(style, word)), message)));
    }

    fn print(&self, text: &str) {
        print_above(self.live.clone(), Stream::Output, text.to_owned());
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

    fn tell_action(&mut self, action: &Action, cluster: &ClusterState) {
        self.warnings.extend_from_slice(&action.warnings);
        if action.kind.is_silent() {
            return;
        }
        *self.action_counts.entry(action.kind).or_default() += 1;
        self.digest.note_action(action);
        if self.detail == Detail::Workloads && is_routine(action.kind) {
            return;
        }
        let findings = json!({"findings": self.addressed(&action.warnings, cluster)});
        self.event(&word(action.kind), &action.node, Some(&action.object), &action.message, findings);
    }

    /// Tells why the view is out of date once that has lasted, and tells when it has caught up.
    fn tell_lag(&mut self, lag: Option<String>) {
        if lag.is_none() {
            self.lagging_since = None;
        } else if self.lagging_since.get_or_insert_with(Instant::now).elapsed() < LAG_WORTH_TELLING {
            return;
        }
        if self.told_lag != lag {
            let message = lag.as_deref().unwrap_or("up to date with the cluster again");
            self.event("connection", "", None, message, Value::Null);
            self.told_lag = lag;
        }
    }

    /// Says why a roll starts no further node: in the live block, or else once in the log.
    pub fn tell_limit(&mut self, limit: Option<&str>) {
        let Some(board) = self.roll.as_mut().filter(|board| board.limit.as_deref() != limit) else { return };
        board.limit = limit.map(str::to_owned);
        if let Some(limit) =
            limit.filter(|it| self.live.is_none() && board.told_limits.insert(it.to_string()))
        {
            self.event("limited", "", None, limit, Value::Null);
        }
    }

    fn tell_phases(&mut self, nodes: Vec<NodeState>) {
        for (index, node) in nodes.iter().enumerate() {
            if self.nodes.get(index) == Some(node) {
                continue;
            }
            let message = match node.phase {
                DrainPhase::Detaching => "waiting for its volumes to detach",
                DrainPhase::Drained => "drained",
                _ if self.roll.is_some()
                    && let Some(message) = roll::news(node.phase) =>
                {
                    message
                }
                DrainPhase::Blocked | DrainPhase::Stopped => "not drained",
                _ => continue,
            };
            let object = ObjectRef::node(&node.name);
            self.event(&word(node.phase), &node.name, Some(&object), message, Value::Null);
        }
        if let Some(board) = &mut self.roll {
            board.follow(&nodes, Period(self.started.elapsed()));
        }
        self.nodes = nodes;
    }

    fn tell_waits(&mut self, moves: &[MoveProgress], cluster: &ClusterState) {
        // A terminal shows the others in its live block.
        for progress in self.waits.news(moves, self.detail, self.live.is_some()) {
            let findings = self.addressed(&progress.findings, cluster);
            let reason = &progress.reason;
            let (kind, message) = match is_blocked(progress) {
                true if self.is_json => ("blocked", reason.clone()),
                true => ("blocked", format!("blocked: {reason}")),
                false => ("waiting", reason.clone()),
            };
            self.event(kind, &progress.node, Some(&progress.object), &message, json!({"findings": findings}));
            let can_be_helped = progress.stage == Stage::BlockedButRetrying && !self.is_json;
            if let Some(first) = findings.first().filter(|_| can_be_helped) {
                self.print(&format!("          to unblock: {}\n", printable(&first.remedy.to_string())));
            }
        }
    }

    fn tell_finished_workloads(&mut self, moves: &[MoveProgress]) {
        for (workload, line) in self.digest.take_finished(moves) {
            if self.detail == Detail::Workloads {
                self.event("evicted", "", Some(&workload), &line, Value::Null);
            }
        }
    }

    /// Blockers first. Unless every pod is shown, one finding stands for those that are like it.
    fn closing_findings(&self, findings: &[Finding]) -> String {
        let (refused, findings): (Vec<_>, Vec<_>) =
            findings.iter().partition(|it| self.is_a_refusal && refusal::is_about_an_outage(it));
        if self.detail == Detail::Pods {
            return refusal::text(refused) + &super::findings(findings);
        }
        let part = |is_chosen: fn(&Finding) -> bool| {
            let chosen = findings.iter().copied().filter(|it| is_chosen(it));
            causes::text(chosen.map(|it| (it, self.digest.workload_of(&it.object))), false)
        };
        refusal::text(refused)
            + &part(Finding::blocks)
            + &part(|it| !it.blocks() && it.severity > Severity::Info)
    }

    fn elapsed(&self) -> Period {
        Period::seconds(self.started.elapsed().as_secs())
    }

    /// A roll that runs every night often finds no node that is due.
    pub fn conclude_without_nodes(self, selector: &str) {
        let message = format!("no node has the labels {selector}, so there is nothing to do.");
        if self.is_json {
            let more =
                json!({"result": Ended::Done, "nodes": [], "findings": [], "notBack": [], "outages": []});
            return self.event("summary", "", None, &format!("Done: {message}"), more);
        }
        self.print(&format!("Done: {}\n", printable(&message)));
    }

    /// Ends work that has not begun.
    pub fn refuse(self, nodes: &[NodeState], blockers: Vec<Finding>, cluster: &ClusterState) {
        Self { is_a_refusal: true, ..self }.conclude(
            nodes,
            Conclusion::new(Ended::Blocked, blockers),
            cluster,
        );
    }

    pub fn conclude(mut self, nodes: &[NodeState], mut conclusion: Conclusion, cluster: &ClusterState) {
        if let Some(live) = self.live.take() {
            console::queue(0, move || live.finish_and_clear());
        }
        self.tell_finished_workloads(&[]);
        finding::address(
            conclusion.not_back.iter_mut().flat_map(|it| &mut it.findings),
            &self.reader,
            cluster,
        );
        let findings = ranked(&self.addressed(conclusion.findings.iter().chain(&self.warnings), cluster));
        let (style, word) = summary::verdict(&conclusion);
        let state = match (&self.roll, self.rebalanced) {
            (Some(_), _) => Some(roll::state_of(nodes)),
            (None, Some(workloads)) => Some(summary::state_of_spreads(workloads, &conclusion)),
            (None, None) => summary::state_of(nodes),
        };
        let message = summary::message(
            &conclusion,
            state.as_deref(),
            &self.action_counts,
            self.digest.evictions(),
            self.elapsed(),
        );
        if self.is_json {
            let more = json!({
                "result": conclusion.result, "nodes": nodes, "findings": findings, "notBack": conclusion.not_back,
                "outages": conclusion.outages,
            });
            return self.event("summary", "", None, &format!("{word} {message}"), more);
        }
        // Not wrapped, so that whoever keeps only this line keeps every name.
        let mut text = format!("\n{} {}\n", paint(style, word), printable(&message));
        let unfinished: Vec<_> =
            nodes.iter().filter(|it| matches!(it.phase, DrainPhase::Blocked | DrainPhase::Stopped)).collect();
        if self.roll.is_some() {
            text += &roll::how_to_go_on(&conclusion, nodes, &self.reader, cluster);
        } else if !unfinished.is_empty() {
            let names = join(unfinished.iter().map(|node| shell_word(&node.name)), " ");
            let restore = self.reader.decant(&format!("restore {names}"));
            text += &format!("Drain again to go on, or undo with `{}`.\n", printable(&restore));
        }
        self.print(&(text + &self.closing_findings(&findings)));
    }
}

fn print_above(live: Option<ProgressBar>, stream: Stream, text: String) {
    match live {
        Some(live) => console::queue(text.len(), move || live.suspend(|| stream.write(&text))),
        None => console::print(stream, text),
    }
}

impl<T: Task> Observer<T> for Progress {
    const TICK: Period = Period::seconds(1);

    fn stepped(&mut self, task: &mut T, output: &Output, state: &State) {
        self.digest.note_moves(task.progress());
        for action in &output.made {
            self.tell_action(action, &state.cluster);
        }
        for Denial { action, message } in &output.denials {
            let message = format!("{} was refused: {message}", action.kind.noun());
            self.event("refused", &action.node, Some(&action.object), &message, Value::Null);
        }
        for fight in &output.fights {
            let finding = fight.finding();
            self.event("undone", &fight.action.node, Some(&finding.object), &finding.message, Value::Null);
            self.warnings.push(finding);
        }
        self.digest.note_writes(&output.batches);
        self.digest.note_evictions_by_others(&state.cluster);
        self.tell_finished_workloads(task.progress());
        self.tell_lag(state.lag());
        self.tell_waits(task.progress(), &state.cluster);
        self.tell_phases(task.nodes());
        if let Some(live) = self.live.clone().filter(|_| console::has_room()) {
            let block = match &self.roll {
                Some(board) => board.block(&self.nodes, task.progress(), self.elapsed()),
                None => live::drain_block(&self.nodes, task.progress(), self.elapsed()),
            };
            console::queue(block.len(), move || live.set_message(block));
        }
    }
}
