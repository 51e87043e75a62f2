use decant_model::Name;
use decant_model::objects::{self, Kind, Object, PodFailure};
use decant_model::quantity::tally;

use super::meta::{Condition, Metadata};
use super::shape::{Wire, shapes};

/// How a container exits on SIGKILL, and on a SIGTERM that it does not handle.
const EXIT_CODES_WHEN_ENDED: [i32; 2] = [137, 143];

shapes! {
    pub(super) struct Job { metadata: Metadata, spec: Spec, status: Status, spec_hash: Name }
    pub(super) struct Spec {
        suspend: Option<bool>,
        backoff_limit: Option<i32>,
        backoff_limit_per_index: Option<i32>,
        pod_failure_policy: Option<FailurePolicy>,
    }
    pub(super) struct FailurePolicy { rules: Vec<Rule> }
    pub(super) struct Rule { action: Name, on_exit_codes: Option<ExitCodes>, on_pod_conditions: Vec<Pattern> }
    pub(super) struct ExitCodes { operator: Name, values: Vec<i32> }
    pub(super) struct Pattern { r#type: Name, status: Option<Name> }
    pub(super) struct Status {
        conditions: Vec<Condition>,
        failed: Option<i32>,
        uncounted_terminated_pods: Option<Uncounted>,
    }
    pub(super) struct Uncounted { failed: Vec<Name> }
}

impl Rule {
    /// `None` if it does not apply. An exit code cannot be known, so a rule on those is expected only to do harm.
    fn outcome(&self, is_evicted: bool) -> Option<PodFailure> {
        let outcome = match self.action.as_str() {
            "Ignore" => PodFailure::Ignored,
            "FailJob" | "FailIndex" => PodFailure::Fatal,
            _ => PodFailure::Counted,
        };
        let is_a_disruption = |it: &Pattern| {
            it.r#type == "DisruptionTarget" && it.status.as_deref().is_none_or(|it| it == "True")
        };
        let may_match = |codes: &ExitCodes| {
            EXIT_CODES_WHEN_ENDED.iter().any(|code| codes.values.contains(code) == (codes.operator == "In"))
        };
        let applies = match &self.on_exit_codes {
            Some(codes) => outcome != PodFailure::Ignored && may_match(codes),
            None => is_evicted && self.on_pod_conditions.iter().any(is_a_disruption),
        };
        applies.then_some(outcome)
    }
}

impl Wire for Job {
    fn project(self, _: Kind) -> Object {
        let Self { metadata, spec, status, spec_hash } = self;
        let has_ended = ["Complete", "Failed"]
            .iter()
            .any(|end| Condition::find(&status.conditions, end, "True").is_some());
        let outcome = |is_evicted| {
            let mut rules = spec.pod_failure_policy.iter().flat_map(|policy| &policy.rules);
            rules.find_map(|rule| rule.outcome(is_evicted)).unwrap_or_default()
        };
        let uncounted = tally(status.uncounted_terminated_pods.iter().flat_map(|pods| &pods.failed));
        objects::Job {
            meta: metadata.into(),
            spec_hash,
            is_running: !has_ended && spec.suspend != Some(true),
            backoff_limit: spec.backoff_limit,
            backoff_limit_per_index: spec.backoff_limit_per_index,
            failed: status.failed.unwrap_or(0).saturating_add(uncounted),
            on_eviction: outcome(true),
            on_deletion: outcome(false),
        }
        .into()
    }

    fn trim(&mut self) {
        self.status.conditions.iter_mut().for_each(|condition| condition.message = None);
    }

    fn spec_hash(&mut self) -> Option<&mut Name> {
        Some(&mut self.spec_hash)
    }
}

#[cfg(test)]
mod tests {
    use decant_model::objects::PodFailure::{Counted, Fatal, Ignored};
    use decant_model::objects::Stored;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_rule_that_an_ended_pod_may_match_decides() {
        let disrupted = |action| json!({"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]});
        let exits = |action, operator, code| json!({"action": action, "onExitCodes": {"operator": operator, "values": [code]}});
        for (rules, expected) in [
            (json!([]), [Counted, Counted]),
            (json!([disrupted("Ignore")]), [Ignored, Counted]),
            (json!([disrupted("FailJob")]), [Fatal, Counted]),
            (json!([exits("FailJob", "In", 42), disrupted("Ignore")]), [Ignored, Counted]),
            (json!([exits("FailJob", "In", 137), disrupted("Ignore")]), [Fatal, Fatal]),
            (json!([disrupted("Ignore"), exits("FailIndex", "NotIn", 42)]), [Ignored, Fatal]),
            (json!([exits("Ignore", "In", 143)]), [Counted, Counted]),
        ] {
            let wire: Job =
                serde_json::from_value(json!({"spec": {"podFailurePolicy": {"rules": rules}}})).unwrap();
            let object = wire.project(Kind::Job);
            let job = objects::Job::within(&object).unwrap();
            assert_eq!([job.on_eviction, job.on_deletion], expected, "{rules}");
        }
    }
}
