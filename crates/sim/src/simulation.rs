//! Runs a command to its end on a simulated cluster, with a view that never lags and writes that are never lost.

use decant_engine::batch::{Batch, BatchRun, NextRequest};
use decant_engine::controller::Controller;
use decant_engine::hook::HookEnd;
use decant_engine::moves::{MoveProgress, Stage};
use decant_engine::outcome::Refusal;
use decant_engine::write_log::Denial;
use decant_engine::{Engine, Output};
use decant_model::Name;
use decant_model::objects::{Kind, Object, Pod, Stored};
use decant_model::state::{ClusterState, Scope};
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::Code;
use decant_rules::leaving::pod_rules;
use decant_rules::view::ClusterView;

use crate::cluster::{Change, Reaction, SimCluster, Timing};

/// Controllers act at once. A pod takes a moment to start or stop, so that waiting for one shows.
pub(crate) struct Prompt;

impl Timing for Prompt {
    fn delay(&mut self, reaction: &Reaction, _: &ClusterState, _: Timestamp) -> Period {
        match reaction {
            Reaction::Start(_) | Reaction::Stop(_) | Reaction::Finish(_) => Period::millis(100),
            _ => Period::ZERO,
        }
    }
}

pub struct Simulation<C> {
    pub cluster: SimCluster,
    pub engine: Engine<C>,
    /// Since the last step.
    changed: Vec<Object>,
}

/// Whoever takes part in a simulation beside the engine, and records it.
pub trait Participant<C> {
    /// Ends work whose timeouts are so long that it would ask for the same eviction almost for ever.
    const MOST_STEPS_WITHOUT_PROGRESS: usize;

    /// Sees a step before its writes are made.
    fn stepped(&mut self, controller: &C, cluster: &mut SimCluster, output: &mut Output);

    /// Does what machines, kubectl and people do. Returns when it is next due, if nothing changes before.
    fn act(&mut self, engine: &mut Engine<C>, cluster: &mut SimCluster, output: &Output)
    -> Option<Timestamp>;

    fn changed(&mut self, _cluster: &SimCluster, _changes: &[Change]) {}

    /// A count that rises whenever the work gets further.
    fn progress(&self) -> usize;
}

impl<C: Controller> Simulation<C> {
    /// `state` is the cluster of `start`, with whatever the simulation assumes.
    pub fn new(
        controller: C,
        mut state: ClusterState,
        start: &ClusterView<'_>,
        nodes: &[Name],
        timing: impl Timing + 'static,
    ) -> Self {
        // With Events unread, a drain allows for a node autoscaler. The simulated cluster has none.
        state.coverage.record((Kind::ScaleUp, Scope::All), Ok(()));
        let mut cluster = SimCluster::new(&state, start.now, timing);
        cluster.resume_around(start, nodes);
        Self { cluster, engine: Engine::new(controller, "plan".into()), changed: Vec::new() }
    }

    /// Runs until the controller is finished, or nothing more will happen. What it asks for and cannot find is
    /// noted in `start`.
    pub fn run<P: Participant<C>>(
        &mut self,
        start: &ClusterView<'_>,
        denials: &[Denial],
        participant: &mut P,
    ) {
        let mut idle_steps = 0;
        while idle_steps < P::MOST_STEPS_WITHOUT_PROGRESS {
            let progress_before = participant.progress();
            let mut output = self.step(start);
            participant.stepped(&self.engine.controller, &mut self.cluster, &mut output);
            let engine_due = self.perform(&output, denials);
            let participant_due = participant.act(&mut self.engine, &mut self.cluster, &output);
            if self.engine.controller.is_finished() {
                return;
            }
            let Some(changes) = self.await_changes(engine_due.into_iter().chain(participant_due).min())
            else {
                return;
            };
            participant.changed(&self.cluster, &changes);
            idle_steps = if participant.progress() == progress_before { idle_steps + 1 } else { 0 };
        }
    }

    fn step(&mut self, start: &ClusterView<'_>) -> Output {
        let view = ClusterView::new(self.cluster.state(), self.cluster.now());
        let view = view.with_leaving_taints(start.leaving_taints()).tolerating_gaps();
        let output = self.engine.step(&view, &std::mem::take(&mut self.changed));
        for (kind, scope) in view.lacking() {
            start.need(kind, scope);
        }
        output
    }

    /// Makes a step's writes, has its hooks succeed, and returns when the engine is next due.
    fn perform(&mut self, output: &Output, denials: &[Denial]) -> Option<Timestamp> {
        for batch in &output.batches {
            self.perform_batch(batch, denials);
        }
        for call in &output.hooks {
            self.cluster.run_hook(call);
            self.engine.note_hook_end(call.clone(), HookEnd::Succeeded);
        }
        if output.batches.is_empty() && output.hooks.is_empty() {
            output.wake_at
        } else {
            Some(self.cluster.now())
        }
    }

    fn perform_batch(&mut self, batch: &Batch, denials: &[Denial]) {
        let now = self.cluster.now();
        let mut run = BatchRun::new(batch.clone());
        while let Some(request) = run.next(now, |_| None) {
            match request {
                NextRequest::List(_) => run.listed(Ok(self.cluster.state()), now),
                NextRequest::Write { action, version } => {
                    let is_about_it = |denial: &&Denial| {
                        denial.action.uid == action.uid && denial.action.kind == action.kind
                    };
                    run.answered(match denials.iter().find(is_about_it) {
                        Some(denial) => Refusal::Denied(denial.message.clone()).into(),
                        None => self.cluster.write(&action, version.as_ref()),
                    });
                }
            }
        }
        self.engine.record(batch, run.outcomes(), now);
    }

    /// Moves the clock on until the cluster has changed or the engine is due. `None` if neither will happen.
    pub fn await_changes(&mut self, wake_at: Option<Timestamp>) -> Option<Vec<Change>> {
        let wake_at = wake_at.filter(|time| *time < Timestamp::MAX);
        let mut next = self.cluster.now();
        loop {
            self.cluster.advance_to(next);
            let changes = self.cluster.take_changes();
            if !changes.is_empty() || wake_at.is_some_and(|time| time <= next) {
                self.changed.extend(changes.iter().flat_map(|it| it.old.iter().chain(&it.new)).cloned());
                return Some(changes);
            }
            next = self.cluster.next_reaction_at().into_iter().chain(wake_at).min()?;
        }
    }
}

/// Does what a drain is waiting for, where nothing that can be read says when that will be: a Job finishes, and an
/// operator switches its primary over.
pub(crate) fn do_what_is_awaited(cluster: &mut SimCluster, progress: &[MoveProgress]) {
    for progress in progress.iter().filter(|it| !it.findings.is_empty()) {
        let Some(pod) = cluster.state().get::<Pod>(&progress.object.namespace, &progress.object.name) else {
            continue;
        };
        let key = pod.key();
        let has = |code| progress.findings.iter().any(|it| it.code == code && !it.blocks());
        let is_left_to_finish = has(Code::PodAwaited) || has(Code::PodDoNotDisrupt);
        if is_left_to_finish
            && progress.stage == Stage::Waiting
            && pod_rules::will_finish(cluster.state(), pod)
        {
            cluster.let_finish(key);
        } else if has(Code::LastEndpoint) {
            cluster.switch_over(&key);
        }
    }
}
