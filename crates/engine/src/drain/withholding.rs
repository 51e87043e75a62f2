//! Which of a node's pods a drain does not ask for yet, though it takes them.

use decant_model::keys;
use decant_model::objects::Pod;
use decant_model::time::Timestamp;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::harm::losses;
use decant_rules::leaving::deadline::Deadline;
use decant_rules::leaving::hooks;
use decant_rules::leaving::pod_rules::{self, Awaited, Wait};
use decant_rules::maintenance::ahead::{self, FreeMoves};
use decant_rules::view::ClusterView;
use decant_rules::workload::{colocated, leaders, per_node};

use super::task::DrainOptions;
use crate::moves::{MoveProgress, Stage};

/// Which moves may begin. Those in flight always go on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Moves {
    Paused,
    /// The node has no slot yet.
    Free(FreeMoves),
    All,
}

/// One node of a drain, at one step.
pub(super) struct Withholding<'w, 'a> {
    pub view: &'w ClusterView<'a>,
    pub options: &'w DrainOptions,
    /// Those that the drain takes, and that are still there.
    pub pods: &'w [&'a Pod],
    pub deadline: Option<Deadline>,
    pub last_resort_at: Option<Timestamp>,
    /// When a pod that is left to finish has had its time.
    pub patience_ends: Timestamp,
    pub moves: Moves,
    pub is_down_to_critical: bool,
}

pub(super) struct Withheld {
    pub progress: MoveProgress,
    /// When that may change, with no change in the cluster.
    pub until: Option<Timestamp>,
    pub is_left_to_finish: bool,
    /// It is asked for all the same, as one that goes last.
    pub is_asked_for: bool,
}

impl Withheld {
    /// A replacement could never mount its claim, so a move in flight would only run out its time.
    pub fn is_hopeless(&self) -> bool {
        self.progress
            .findings
            .iter()
            .any(|finding| finding.code == Code::ClaimTerminating && finding.blocks())
    }
}

enum Reason {
    Unread,
    LeftToFinish(Wait),
    UnacceptedLoss(Vec<Finding>),
    HooksRefused(Finding),
    Paused,
    GoesLast(&'static str),
    AwaitsSlot,
    Leads,
}

impl<'a> Withholding<'_, 'a> {
    pub fn of(&self, pod: &'a Pod) -> Option<Withheld> {
        let leave_at = self.deadline.map(|deadline| deadline.leave_at(self.view, pod, &self.options.policy));
        let is_out_of_time = leave_at.is_some_and(|time| time <= self.view.now);
        let mut until = leave_at;
        let reason = self.reason(pod, is_out_of_time)?;
        let is_left_to_finish = matches!(reason, Reason::LeftToFinish(_));
        let is_asked_for = match reason {
            // Its operator may switch over meanwhile, which its move has to see.
            Reason::Leads => true,
            // A deadline may leave it no time for a replacement once its turn has come.
            Reason::GoesLast(_) => self.deadline.is_some(),
            _ => false,
        };
        let (stage, words, findings) = match reason {
            Reason::Unread => (Stage::Waiting, "reading what its move depends on", Vec::new()),
            Reason::LeftToFinish(wait) if wait.awaited == Awaited::Consent && leave_at.is_none() => {
                (Stage::Stuck, "it is marked not to be disrupted", vec![wait.finding.at(Severity::Blocking)])
            }
            Reason::LeftToFinish(wait) => {
                let mark_ends = if let Awaited::Time(time) = wait.awaited { Some(time) } else { None };
                let own_end = mark_ends.into_iter().chain(leave_at).min();
                let ends = [self.earliest_end(), self.patience_ends].into_iter().chain(own_end);
                until = ends.filter(|time| *time > self.view.now).min();
                if own_end.is_none() && self.patience_ends <= self.view.now {
                    (
                        Stage::Stuck,
                        "it has not finished within --wait-timeout",
                        vec![wait.finding.at(Severity::Blocking)],
                    )
                } else {
                    (Stage::Waiting, "it is left to finish", vec![wait.finding.at(Severity::Waiting)])
                }
            }
            Reason::UnacceptedLoss(losses) => (Stage::Stuck, "its loss has not been accepted", losses),
            Reason::HooksRefused(finding) => (Stage::Stuck, "its hooks cannot run", vec![finding]),
            Reason::Leads => (Stage::Deferred, "it leads its set, so it goes last", Vec::new()),
            Reason::Paused => (Stage::Waiting, "the drain is suspended", Vec::new()),
            Reason::GoesLast(words) => (Stage::Deferred, words, Vec::new()),
            Reason::AwaitsSlot => (Stage::Waiting, "it goes once its node has a slot", Vec::new()),
        };
        Some(Withheld {
            progress: MoveProgress::withheld(self.view, pod, stage, words, findings),
            until,
            is_left_to_finish,
            is_asked_for,
        })
    }

    fn reason(&self, pod: &'a Pod, is_out_of_time: bool) -> Option<Reason> {
        let Self { view, options, .. } = *self;
        let losses = || losses::of(view, pod, &options.filters, &options.policy);
        let Some((losses, wait)) = view.when_read(|| (losses(), self.wait(pod))) else {
            return Some(Reason::Unread);
        };
        let is_moving = pod.meta.annotations.has(keys::MOVE);
        if let Some(wait) = wait.filter(|_| !is_moving && !is_out_of_time) {
            return Some(Reason::LeftToFinish(wait));
        }
        if losses.iter().any(Finding::blocks) {
            return Some(Reason::UnacceptedLoss(losses));
        }
        let refusal = hooks::refusal(view, pod, &options.filters, &options.policy);
        if let Some(finding) = refusal.filter(|it| it.blocks() && self.deadline.is_none()) {
            return Some(Reason::HooksRefused(finding));
        }
        // Under a deadline its replacement is started meanwhile, so a move in flight is no reason to let it go.
        let may_go_last = !is_out_of_time && (!is_moving || self.deadline.is_some());
        if self.moves == Moves::Paused && !is_moving {
            return Some(Reason::Paused);
        }
        let goes_last = self.why_it_goes_last(pod).filter(|_| may_go_last).map(Reason::GoesLast);
        goes_last
            .or_else(|| (!is_moving && self.needs_a_slot(pod)).then_some(Reason::AwaitsSlot))
            .or_else(|| (may_go_last && self.leads_and_waits(pod)).then_some(Reason::Leads))
    }

    fn needs_a_slot(&self, pod: &'a Pod) -> bool {
        let Moves::Free(moves) = self.moves else { return false };
        let is_free = || ahead::is_free(self.view, pod, &self.options.policy, moves);
        !pod.meta.annotations.has(keys::EVICTING) && self.view.when_read(is_free) != Some(true)
    }

    /// `--downtime any` must finish wherever kubectl would, so there an owner's wait runs out.
    fn wait(&self, pod: &Pod) -> Option<Wait> {
        let options = self.options;
        let has_run_out = options.policy.permits().last_resort && self.earliest_end() <= self.view.now;
        pod_rules::wait(self.view, pod, &options.filters, &options.policy)
            .filter(|wait| wait.awaited == Awaited::EndByFlag || !has_run_out)
    }

    fn earliest_end(&self) -> Timestamp {
        self.last_resort_at.map_or(self.patience_ends, |time| time.min(self.patience_ends))
    }

    /// If another pod blocks the node, the leader has then cost no election. Under a deadline, time matters more.
    fn leads_and_waits(&self, pod: &'a Pod) -> bool {
        let view = self.view;
        let goes_first = |other: &&'a Pod| {
            self.why_it_goes_last(other).is_none()
                && !other.is_system_critical()
                && !leaders::is_leader(view, other)
        };
        self.deadline.is_none()
            && !pod.meta.annotations.has(keys::EVICTING)
            && leaders::is_leader(view, pod)
            && colocated::of(view.cluster, pod).is_empty()
            && self.pods.iter().any(goes_first)
    }

    fn why_it_goes_last(&self, pod: &Pod) -> Option<&'static str> {
        let cluster = self.view.cluster;
        let is_told_to = |pod: &Pod| pod_rules::goes_last(cluster, pod, &self.options.filters);
        let is_late = |pod: &Pod| is_told_to(pod) || per_node::may_serve_its_node(cluster, pod);
        let is_owned = |pod: &Pod| pod_rules::owner_among(self.pods, pod).is_some();
        let others = || self.pods.iter().filter(|other| !is_owned(other));
        if is_owned(pod) {
            Some("it goes after the pod that owns it")
        } else if is_told_to(pod) && !others().all(|other| is_told_to(other)) {
            Some("it goes once the node's other pods have ended")
        } else if is_late(pod) && !others().all(|other| is_late(other)) {
            Some("the node's other pods may need it, so it goes last")
        } else if pod.is_system_critical() && !self.is_down_to_critical {
            Some("system-critical pods go last")
        } else {
            None
        }
    }
}
