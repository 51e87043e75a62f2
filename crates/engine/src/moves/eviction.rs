//! How every method ends: declare the intent, run the hooks, withdraw the pod, read afresh, evict.
//!
//! A process writes its intent before it reads, and evicts only if the read leaves slack with every other
//! intent counted as a pod gone. Of two processes, at least one therefore sees the other's intent, with no
//! lock and no budget. The later intent is dropped, and the earlier waits to see that.

use decant_model::keys;
use decant_model::marks::Intent;
use decant_model::objects::{Budget, Kind, Pod, Stored};
use decant_model::policy::Policy;
use decant_model::time::{Period, Timestamp};
use decant_rules::budget::allowance::{self, Extra};
use decant_rules::budget::faults;
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::harm::losses;
use decant_rules::leaving::withdrawal::{Withdrawal, bad_annotation, behind_load_balancer};
use decant_rules::remedy::Remedy;
use decant_rules::workload::Quorum;

use super::decision::Decision;
use super::hooks::{self, Clearance};
use super::intent::declare;
use super::pass::WorkloadPass;
use super::progress::MoveState;
use super::withdrawal::{self, Clocks, WithdrawalState};
use super::{harm, release};
use crate::action::{Action, ActionKind};
use crate::failure::Failure;
use crate::fresh_check::{FreshCheck, Precondition, Query};
use crate::outbox::LONGEST_RETRY;

/// What a method asks of an eviction.
pub(super) struct Eviction<'e> {
    pub policy: &'e Policy,
    /// What to tell the user once it is done.
    pub message: String,
    pub warnings: Vec<Finding>,
    /// What must stay up if the pod is ready.
    pub quorum: Quorum,
    /// An extra pod is ready in its place.
    pub is_replaced_first: bool,
    /// What else the method needs to find in the fresh read.
    pub check: FreshCheck,
    /// How long it may be refused.
    pub patience: Period,
    /// From then on it is evicted even if proxies have not had their time.
    pub withdraw_until: Timestamp,
    pub skips_hooks: bool,
}

impl<'e> Eviction<'e> {
    pub fn new(policy: &'e Policy, quorum: Quorum, message: impl Into<String>) -> Self {
        Self {
            policy,
            message: message.into(),
            warnings: Vec::new(),
            quorum,
            is_replaced_first: false,
            check: FreshCheck::default(),
            patience: policy.ready_timeout,
            withdraw_until: Timestamp::MAX,
            skips_hooks: false,
        }
    }
}

enum EvictionState {
    /// A claim that has been deleted would go with it, and the data too.
    WouldLoseData(Finding),
    /// It has finished, or is no replica of anything and needs no withdrawal, so nothing counts on it.
    Dispensable,
    /// The view may be out of date, so a fresh read must agree.
    Unready,
    /// Its budget is about to open, as when it still counts a pod that is back from a withdrawal as unready.
    BudgetCatchingUp(Finding),
    BudgetClosed,
    /// Earlier intents have taken all the slack.
    Outranked(Finding),
    /// A Service would be left with no endpoint, as when the pod has become a primary in mid-move.
    LastEndpoint(Finding),
    /// Admission refused the last eviction. Until the next try, an intent would only hold up its siblings.
    BackingOff,
    Undeclared,
    /// Our intent is about to run out.
    Expiring(Intent),
    /// Later intents take the slack, and their processes will drop them.
    AwaitingOthers(Finding),
    Declared(Intent),
    /// Admission refuses the intent, so the fresh read alone must do.
    Undeclarable(Finding),
}

impl EvictionState {
    /// Whether nothing stands in the way but what Decant itself has still to do.
    fn is_its_turn(&self) -> bool {
        matches!(
            self,
            Self::Dispensable
                | Self::Unready
                | Self::Undeclared
                | Self::Expiring(_)
                | Self::Declared(_)
                | Self::Undeclarable(_)
        )
    }
}

fn state<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod, eviction: &Eviction<'_>) -> EvictionState {
    // Whoever has asked the gate for an eviction has accepted its harm.
    let is_ours = release::preparation(pass, pod).is_none();
    if is_ours
        && !eviction.policy.permits().lasting_outage
        && let Some(loss) = losses::terminating_claim(pass.view, pod)
    {
        return EvictionState::WouldLoseData(loss);
    }
    let needs_withdrawal = || matches!(withdrawal::choose(pass, pod, eviction.policy), Withdrawal::For(_));
    if !pod.is_active() || (!pass.replicas.is_replicated && !needs_withdrawal()) {
        return EvictionState::Dispensable;
    }
    if !pod.is_ready() {
        return EvictionState::Unready;
    }
    if allowance::would_refuse(pass.view, pod, eviction.policy) {
        return match allowance::about_to_open(pass.view, pod) {
            Some(budget) => EvictionState::BudgetCatchingUp(faults::stale(budget)),
            None => EvictionState::BudgetClosed,
        };
    }
    if let Some(finding) = shortage(pass, pod, eviction, |other| pass.ledger.is_ahead(other, pod)) {
        return EvictionState::Outranked(finding);
    }
    if is_ours && let Some(finding) = harm::last_endpoint(pass, pod, eviction.policy) {
        return EvictionState::LastEndpoint(finding);
    }
    let denial = |kind| pass.failure_on(pod, kind).filter(|failure| failure.is_denial());
    if denial(ActionKind::Evicted).is_some_and(|failure| failure.retry_at(LONGEST_RETRY) > pass.now) {
        return EvictionState::BackingOff;
    }
    if let Some(failure) = denial(ActionKind::Declared) {
        return EvictionState::Undeclarable(undeclarable(pass, failure));
    }
    let Some(intent) = Intent::on(pod) else { return EvictionState::Undeclared };
    if !intent.leaves_time_to_evict(pass.now) {
        return EvictionState::Expiring(intent);
    }
    match shortage(pass, pod, eviction, |other| pass.ledger.has_intent(other)) {
        Some(finding) => EvictionState::AwaitingOthers(finding),
        None => EvictionState::Declared(intent),
    }
}

pub(super) fn decide<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod, mut eviction: Eviction<'_>) -> Decision {
    let patience = eviction.patience;
    let refusal = withdrawal::note_refusal(pass, pod);
    let state = state(pass, pod, &eviction);
    if state.is_its_turn() && !eviction.skips_hooks {
        match hooks::decide(pass, pod, || slack_check(pass, pod, &eviction)) {
            Clearance::Granted(precondition) => eviction.check.preconditions.extend(precondition),
            Clearance::Overridden(warning) => eviction.warnings.push(warning),
            Clearance::NotYet(decision) => return *decision,
        }
    }
    let decision = match state {
        EvictionState::WouldLoseData(loss) => Decision::stuck(MoveState::Queued, loss),
        EvictionState::Dispensable => {
            let risk = withdrawal::risk_without_intent(pass, pod, eviction.policy);
            let warnings = eviction.warnings.into_iter().chain(risk).collect();
            send(pass, pod, Eviction { warnings, ..eviction }, None)
        }
        EvictionState::Unready => {
            let check =
                FreshCheck::default().reading(Query::pods_of(pass.replicas)).requiring(Precondition::Unready);
            send(pass, pod, eviction, Some(check))
        }
        EvictionState::BudgetCatchingUp(finding) => {
            let is_under_way = Intent::on(pod).is_some_and(|intent| intent.leaves_time_to_evict(pass.now));
            let wait = Decision::wait(MoveState::Declaring, finding, patience);
            if is_under_way { wait.keeping_intent() } else { wait }
        }
        EvictionState::BudgetClosed if release::preparation(pass, pod).is_some() => {
            match allowance::blocker(pass.view, pod, eviction.policy, Extra::None) {
                Some(finding) => Decision::wait(MoveState::Queued, finding, patience),
                None => Decision::pause(MoveState::Queued, "its budget is closed"),
            }
        }
        EvictionState::BudgetClosed => request_despite_closed_budget(pass, pod, eviction),
        EvictionState::Outranked(finding) | EvictionState::LastEndpoint(finding) => {
            Decision::wait(MoveState::Declaring, finding, patience)
        }
        EvictionState::BackingOff => Decision::back_off(MoveState::Declaring, "evicting", patience),
        EvictionState::Undeclared => {
            let declaration = declare(pod, &Intent::new(pass.identity, pass.now));
            Decision::write(MoveState::Declaring, vec![declaration], "evicting", patience).keeping_intent()
        }
        EvictionState::Expiring(intent) => {
            let renewal = declare(pod, &intent.renewed(pass.now));
            let decision = Decision::write(MoveState::Declaring, vec![renewal], "evicting", patience);
            decision.keeping_intent().keeping_withdrawal().keeping(Clocks::of(pass, pod).running())
        }
        EvictionState::AwaitingOthers(finding) => {
            Decision::wait(MoveState::Declaring, finding, patience).keeping_intent()
        }
        EvictionState::Declared(intent) => withdraw_and_evict(pass, pod, eviction, intent).keeping_intent(),
        EvictionState::Undeclarable(warning) => {
            let check = slack_check(pass, pod, &eviction);
            let risk = withdrawal::risk_without_intent(pass, pod, eviction.policy);
            let warnings = eviction.warnings.into_iter().chain([warning]).chain(risk).collect();
            // An earlier intent could not be removed now either.
            send(pass, pod, Eviction { warnings, ..eviction }, Some(check))
                .keeping_intent()
                .keeping_withdrawal()
        }
    };
    decision.noting(refusal)
}

/// No budget is asked about a withdrawal, so it needs the same fresh read as the eviction.
fn withdraw_and_evict<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    mut eviction: Eviction<'_>,
    intent: Intent,
) -> Decision {
    let renew_at = intent.usable_until();
    let clocks = Clocks::of(pass, pod);
    let state = withdrawal::state(pass, pod, eviction.policy, &intent, &clocks, eviction.withdraw_until);
    let check = slack_check(pass, pod, &eviction).requiring(Precondition::Declared(intent));
    eviction.warnings.extend(bad_annotation(pass.view, pod));
    let decision = match state {
        WithdrawalState::Skipped(risk) => {
            eviction.warnings.extend(risk);
            send(pass, pod, eviction, Some(check))
        }
        WithdrawalState::Yielding { until } => {
            let reason = "its budget is open, and the other drain may use that first";
            Decision::pause(MoveState::Declaring, reason).waking_at([until, renew_at])
        }
        WithdrawalState::Due => {
            let action = withdrawal::withdraw(pod, pass.now).checked_by(check);
            Decision::write(MoveState::Withdrawing, vec![action], "leaving its Services", eviction.patience)
        }
        WithdrawalState::Waiting { reason, until } => Decision::pause(MoveState::Withdrawing, reason)
            .waking_at([until, renew_at, eviction.withdraw_until]),
        WithdrawalState::Complete => {
            send(pass, pod, eviction, Some(check.requiring(Precondition::Withdrawn)))
        }
        WithdrawalState::InVain => {
            return Decision::back_off(MoveState::Evicting, "evicting", eviction.patience);
        }
    };
    decision.keeping_withdrawal().keeping(clocks.running())
}

/// Asks for an eviction that the budget will refuse, since webhooks and operators often act on the request.
/// It takes no intent, and is not sent if a fresh read shows that it would be granted, or is about to be.
pub(super) fn request_despite_closed_budget<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    eviction: Eviction<'_>,
) -> Decision {
    let mut check = FreshCheck::default().requiring(Precondition::BudgetClosed);
    for budget in pass.view.cluster.budgets_of(pod) {
        check = reading_pods_of(check, budget).reading(Query::one(budget.key()));
    }
    send(pass, pod, eviction, Some(check))
}

fn send<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    eviction: Eviction<'_>,
    check: Option<FreshCheck>,
) -> Decision {
    let Eviction { policy, message, mut warnings, patience, is_replaced_first, .. } = eviction;
    if release::preparation(pass, pod).is_some() {
        return release::decide(pass, pod, check, warnings);
    }
    let is_expected_to_fail = check.as_ref().is_some_and(FreshCheck::expects_refusal);
    let outage = harm::outage(pass, pod).filter(|_| !is_expected_to_fail);
    warnings.extend(outage.as_ref().map(|outage| outage.warning(pod)));
    warnings.extend(behind_load_balancer(&pass.replicas.object, pod));
    let budget = allowance::governing(pass.view, pod, policy);
    let check = harm::with_job_kept(pass, pod, policy, harm::with_claims_kept(pass, pod, check));
    let action = Action::evict(pod, policy, budget).with_message(message).with_warnings(warnings);
    let action = Action { check, outage, is_replaced_first, ..action };
    Decision::write(MoveState::Evicting, vec![action], "evicting", patience)
}

fn slack_check<'a>(pass: &WorkloadPass<'_, 'a>, pod: &'a Pod, eviction: &Eviction<'_>) -> FreshCheck {
    let budget = allowance::governing(pass.view, pod, eviction.policy);
    let mut check = eviction.check.clone();
    // The Eviction API may let an unready pod go without asking its budget, so the budget must be up to date here.
    if let Some(budget) = budget.filter(|_| pod.is_withdrawn) {
        check = check.reading(Query::one(budget.key()));
    }
    if let Some(budget) = budget {
        check = reading_pods_of(check, budget);
    }
    let goes_undeclared =
        |other: &Pod| !other.meta.annotations.has(keys::EVICTING) && pass.ledger.is_ahead(other, pod);
    let leaving_without_intent =
        pass.ledger.with_intent(goes_undeclared).map(|other| other.meta.uid.clone()).collect();
    let slack = Precondition::Slack {
        quorum: eviction.quorum,
        budget: budget.map(Stored::key),
        leaving_without_intent,
    };
    harm::with_endpoints_kept(
        pass,
        pod,
        eviction.policy,
        check.reading(Query::pods_of(pass.replicas)).requiring(slack),
    )
}

fn reading_pods_of(check: FreshCheck, budget: &Budget) -> FreshCheck {
    match &budget.selector {
        Some(selector) => check.reading(Query::matching(Kind::Pod, &budget.meta.namespace, selector)),
        None => check,
    }
}

/// Why the pod could not go if these others went too.
fn shortage<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    eviction: &Eviction<'_>,
    goes_too: impl Fn(&Pod) -> bool,
) -> Option<Finding> {
    let is_gone = |other: &Pod| other.meta.uid == pod.meta.uid || goes_too(other);
    if !pass.replicas.keeps(eviction.quorum, is_gone) {
        let message =
            format!("too few of its pods would serve without {} and those being evicted", pod.called());
        let workload = pass.replicas.object.clone();
        return Some(Finding::about(Code::ReplacementNotReady, Severity::Waiting, workload, message));
    }
    let budget = allowance::governing(pass.view, pod, eviction.policy)?;
    let counted = pass.view.budget(budget);
    if counted.is_met_without(is_gone) {
        return None;
    }
    let allowed = counted.status().disruptions_allowed;
    Some(if allowed > 0 { faults::taken(budget, allowed) } else { faults::exhausted(&counted) })
}

fn undeclarable(pass: &WorkloadPass<'_, '_>, failure: &Failure) -> Finding {
    let message = format!(
        "its pods are evicted without the annotation {}, so another drain would not know to wait: {}",
        keys::EVICTING,
        failure.outcome.error().unwrap_or_default()
    );
    let remedy = Remedy::advice("allow that annotation, and patch on pods");
    Finding::new(Code::WriteFailed, Severity::Warning, pass.replicas.object.clone(), message, remedy)
}
