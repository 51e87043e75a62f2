//! Which of a drain's waits are worth a line in its log.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use decant_engine::moves::{MoveProgress, Stage};
use decant_model::objects::ObjectRef;
use itertools::Itertools;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    /// One pod speaks for its workload, and only a long wait is told.
    Workloads,
    Pods,
}

#[derive(Default)]
pub(super) struct Waits(HashMap<ObjectRef, Wait>);

struct Wait {
    reason: String,
    since: Instant,
    is_told: bool,
}

pub(super) fn is_blocked(progress: &MoveProgress) -> bool {
    progress.stage <= Stage::BlockedButRetrying
}

impl Waits {
    /// Each blocker at once and, unless `only_blockers`, each other wait once it has lasted.
    pub fn news<'m>(
        &mut self,
        moves: &'m [MoveProgress],
        detail: Detail,
        only_blockers: bool,
    ) -> Vec<&'m MoveProgress> {
        let (subject, worth_telling): (fn(&MoveProgress) -> &ObjectRef, _) = match detail {
            Detail::Workloads => (|it| &it.workload, Duration::from_secs(30)),
            Detail::Pods => (|it| &it.object, Duration::from_secs(1)),
        };
        let mut earlier = std::mem::take(&mut self.0);
        let mut news = Vec::new();
        for progress in moves.iter().sorted_by_key(|it| it.stage).unique_by(|it| subject(it)) {
            let new = || Wait { reason: progress.reason.clone(), since: Instant::now(), is_told: false };
            let known = earlier.remove(subject(progress)).filter(|wait| wait.reason == progress.reason);
            let mut wait = known.unwrap_or_else(new);
            let has_lasted = !only_blockers && wait.since.elapsed() >= worth_telling;
            if !wait.is_told && (is_blocked(progress) || has_lasted) {
                wait.is_told = true;
                news.push(progress);
            }
            self.0.insert(subject(progress).clone(), wait);
        }
        news
    }
}
