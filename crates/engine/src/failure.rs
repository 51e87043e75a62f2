//! A write that keeps failing: when to try it again, when to give it up, and what to say.

use decant_model::objects::ObjectRef;
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::remedy::Remedy;

use crate::action::ActionKind;
use crate::outcome::{Outcome, Refusal};

/// How long a failure sets the pace of the next try. After that, the write starts with a clean record.
const FAILURE_MEMORY: Period = Period::seconds(60);
/// How long a write is tried before its failure is taken to last. An API server restarts in less.
const GIVE_UP_AFTER: Period = Period::seconds(45);
/// How many denials in a row are final. They take under 2 s, and an API server that has just started denies
/// requests for a moment.
const FINAL_DENIALS: u32 = 3;
/// The words of the `OwnerReferencesPermissionEnforcement` admission plugin.
const OWNER_REFERENCES_ENFORCED: &str = "cannot set an ownerRef on a resource you can't delete";

/// The last of a run of failed attempts at one write.
#[derive(Debug)]
pub struct Failure {
    pub outcome: Outcome,
    pub at: Timestamp,
    first_at: Timestamp,
    count: u32,
    denials_in_a_row: u32,
    /// Whether any attempt of the run was turned down, whatever came of the later ones.
    pub(crate) was_denied: bool,
}

impl Failure {
    pub(crate) fn following(earlier: Option<&Self>, outcome: &Outcome, now: Timestamp) -> Self {
        let denials_in_a_row = match outcome {
            Outcome::Refused(Refusal::Denied(_)) => {
                earlier.map_or(0, |it| it.denials_in_a_row).saturating_add(1)
            }
            _ => 0,
        };
        Self {
            outcome: outcome.clone(),
            at: now,
            first_at: earlier.map_or(now, |it| it.first_at),
            count: earlier.map_or(0, |it| it.count).saturating_add(1),
            denials_in_a_row,
            was_denied: outcome.denial().is_some() || earlier.is_some_and(|it| it.was_denied),
        }
    }

    /// Each failure doubles the wait, up to `longest`.
    pub(crate) fn retry_at(&self, longest: Period) -> Timestamp {
        let (first, longest) = match self.outcome {
            Outcome::Refused(Refusal::Conflict) => (Period::millis(10), Period::seconds(1)),
            Outcome::Refused(Refusal::Contradicted(_) | Refusal::ViewBehind(_)) => {
                (Period::millis(100), longest)
            }
            _ => (Period::millis(500), longest),
        };
        first.backed_off(self.count, longest).after(self.at)
    }

    pub(crate) fn forgotten_at(&self) -> Timestamp {
        FAILURE_MEMORY.after(self.at)
    }

    pub(crate) fn is_persistent(&self) -> bool {
        GIVE_UP_AFTER.after(self.first_at) <= self.at
    }

    pub(crate) fn is_denial(&self) -> bool {
        self.outcome.denial().is_some()
    }

    /// Whether a person would have to change a role or a policy.
    pub(crate) fn is_forbidden(&self) -> bool {
        self.denials_in_a_row >= FINAL_DENIALS
    }

    /// Whether to go on without the write. Trouble with the API server itself is never that.
    pub(crate) fn is_final(&self) -> bool {
        self.is_forbidden() || (self.is_denial() && self.is_persistent())
    }

    /// The remedy for a denial that does not itself name the permission that is missing.
    pub(crate) fn missing_grant(&self) -> Option<Remedy> {
        let advice = "grant delete on pods, which this cluster requires of whoever changes a pod's owner";
        self.outcome.denial()?.contains(OWNER_REFERENCES_ENFORCED).then(|| Remedy::advice(advice))
    }

    /// What to tell the user. What usually clears at the next try is told only once it has lasted.
    pub(crate) fn finding(&self, kind: ActionKind, object: &ObjectRef) -> Option<Finding> {
        let (code, message) = match &self.outcome {
            Outcome::Refused(Refusal::Denied(message) | Refusal::Deferred(message))
                if kind == ActionKind::Evicted =>
            {
                (Code::EvictionRefused, format!("eviction refused: {message}"))
            }
            Outcome::Refused(Refusal::Denied(message) | Refusal::Deferred(message)) => {
                (Code::WriteFailed, format!("{} was refused: {message}", kind.noun()))
            }
            Outcome::Refused(Refusal::OverBudget) => {
                (Code::BudgetExhausted, "its budget refused the eviction".to_owned())
            }
            Outcome::Refused(Refusal::Busy(message)) | Outcome::Unknown(message) if self.count >= 3 => {
                (Code::WriteFailed, format!("{} keeps failing: {message}", kind.noun()))
            }
            _ if !self.is_persistent() => return None,
            Outcome::Refused(Refusal::ViewBehind(lag)) => {
                (Code::Unreadable, format!("Decant's view is out of date: {lag}"))
            }
            Outcome::Refused(Refusal::Contradicted(objection)) => {
                (Code::WriteFailed, format!("each fresh read shows that {objection}"))
            }
            _ => (Code::WriteFailed, "it changed each time before Decant's write".to_owned()),
        };
        Some(match self.missing_grant() {
            Some(remedy) => Finding::new(code, Severity::Waiting, object.clone(), message, remedy),
            None => Finding::about(code, Severity::Waiting, object.clone(), message),
        })
    }
}
