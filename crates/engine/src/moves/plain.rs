//! Evicting a pod before its replacement runs, at a pace that its workload can bear.

use decant_model::keys;
use decant_model::objects::{Pod, Stored, Workload};
use decant_model::policy::{Policy, Until};
use decant_rules::budget::allowance;
use decant_rules::comeback::parking;
use decant_rules::comeback::{Outlook, obstacle_besides_parking, obstacle_besides_room, parked_by};
use decant_rules::finding::{Code, Finding, Severity};
use decant_rules::fit::Old;
use decant_rules::harm::consent::Consent;
use decant_rules::harm::outage::Cause;
use decant_rules::leaving::route::EvictReason;
use decant_rules::leaving::{pod_rules, together};
use decant_rules::workload::{Quorum, WorkloadPods};
use decant_rules::workload::{roles, settled};
use itertools::Itertools;

use super::decision::{Decision, Next};
use super::eviction::{self, Eviction};
use super::notes::Note;
use super::pass::WorkloadPass;
use super::progress::{MoveMethod, MoveState};
use super::siblings::Siblings;
use super::side_effects::{self, SideEffects};
use super::{comeback, comeback_check, last_resort};
use crate::fresh_check::{FreshCheck, Precondition, Query};

/// One pod that is to be evicted with no replacement running.
struct PlainMove<'m, 'a> {
    pass: &'m WorkloadPass<'m, 'a>,
    pod: &'a Pod,
    reason: &'m EvictReason,
    /// As the drain was given it.
    drain_policy: &'m Policy,
    /// The same, with the downtime that is in force for this pod.
    policy: Policy,
    consent: Consent,
    siblings: Siblings,
}

enum PlainState {
    /// It is not ready, or is no replica of anything.
    NothingToKeep,
    /// It can only leave together with a pod that must stay.
    Tied(Finding),
    /// As many of its siblings are down as may be at once.
    AwaitingSiblings(Finding),
    /// Its eviction would be an outage that nobody has accepted, and an operator's budget holds it anyway.
    LeftToItsOperator(Finding),
    /// Its eviction would be an outage, and it may not go even if it could come back.
    Kept(Finding),
    /// It is tied to a node that will be back, for this reason. It may go if nothing else keeps it from starting then.
    Parked {
        pin: Finding,
        kept: Finding,
    },
    /// It may go if it can come back. Otherwise it stays, with this finding.
    MustComeBack(Finding),
    MayGo,
}

pub(super) fn decide<'a>(
    pass: &WorkloadPass<'_, 'a>,
    pod: &'a Pod,
    policy: &Policy,
    reason: &EvictReason,
) -> Decision {
    let consent = pass.consent(pod, policy);
    let in_force = Policy { downtime: consent.downtime, ..*policy };
    let siblings = Siblings::of(pass, pod, &in_force, reason);
    let plain = PlainMove { pass, pod, reason, drain_policy: policy, policy: in_force, consent, siblings };
    plain.decide().by(MoveMethod::Evict)
}

impl PlainMove<'_, '_> {
    fn state(&self) -> PlainState {
        let Self { pass, pod, .. } = *self;
        if *self.reason == EvictReason::NothingToKeep {
            return PlainState::NothingToKeep;
        }
        let is_requested = |companion: &Pod| pass.ledger.is_requested(companion);
        let accepted = pass.orders.request_for(pod).map(|it| it.filters.accepted.clone()).unwrap_or_default();
        if let Some(finding) = together::objection(
            pass.view,
            pod,
            self.drain_policy,
            &accepted,
            &pass.ahead_of(pod),
            is_requested,
        ) {
            return PlainState::Tied(finding);
        }
        if self.siblings.coming_back >= self.siblings.may_be_down {
            return PlainState::AwaitingSiblings(awaited_sibling(pass.replicas));
        }
        let permits = self.consent.permits;
        match self.siblings.outage.as_ref().filter(|_| !permits.lasting_outage) {
            Some(outage) if self.is_unsettled() => PlainState::Kept(
                outage.without_end(pod, "it cannot be replaced first until the workload settles"),
            ),
            Some(outage) if permits.brief_outage => {
                self.unless_it_stays_down(outage.without_end(pod, "it could not come back"))
            }
            Some(outage) if self.is_held_by_its_operator() => PlainState::LeftToItsOperator(
                outage.without_consent(pod, &self.consent).at(Severity::Waiting),
            ),
            Some(outage) => PlainState::Kept(outage.without_consent(pod, &self.consent)),
            None if self.policy.until == Until::Replaced => {
                self.unless_it_stays_down(comeback::not_replaceable(pass.replicas, pod))
            }
            None => PlainState::MayGo,
        }
    }

    fn unless_it_stays_down(&self, kept: Finding) -> PlainState {
        match parked_by(self.pass.view, self.pod, &self.policy) {
            Some(pin) => PlainState::Parked { pin, kept },
            None => PlainState::MustComeBack(kept),
        }
    }

    fn decide(&self) -> Decision {
        let Self { pass, pod, reason, ref policy, .. } = *self;
        let kept = |decision: Decision| {
            let causes = reason.finding().into_iter().chain(&self.consent.fault).cloned();
            decision.with_findings(self.budget_blocker()).with_findings(causes)
        };
        match self.state() {
            PlainState::NothingToKeep => {
                let eviction = Eviction {
                    warnings: Vec::from_iter(parking::by_volume(pass.view, pod)),
                    ..Eviction::new(policy, Quorum::NONE, "evicted")
                };
                self.unless_others_suffer(eviction, |decision| decision.with_findings(self.budget_blocker()))
            }
            PlainState::Tied(finding) => Decision::wait(MoveState::Queued, finding, policy.room_timeout),
            PlainState::AwaitingSiblings(_) if let Some(finding) = self.futility() => {
                Decision::stuck(MoveState::Queued, finding)
            }
            PlainState::AwaitingSiblings(awaited) => {
                let findings =
                    self.budget_blocker().into_iter().chain([awaited]).chain(self.known_obstacle()).collect();
                Decision::new(
                    MoveState::Queued,
                    Next::WaitUntilStalled { findings, patience: policy.ready_timeout },
                )
                .waking_at(settled::patience_ends(pass.replicas, self.siblings.patience, pass.now))
                .noting(self.target_while_waiting())
            }
            // Such an operator often moves the pod in answer to a refused eviction.
            PlainState::LeftToItsOperator(finding) => {
                let eviction = Eviction::new(policy, Quorum::NONE, "evicted");
                kept(eviction::request_despite_closed_budget(pass, pod, eviction)).with_findings([finding])
            }
            PlainState::Kept(finding) if self.is_unsettled() || finding.code == Code::LastEndpoint => {
                kept(Decision::wait(MoveState::Queued, finding, policy.ready_timeout))
            }
            PlainState::Kept(finding) => kept(Decision::stuck(MoveState::Queued, finding)),
            PlainState::MustComeBack(finding) => match comeback::hold(pass, pod, policy, reason, finding) {
                Some(hold) => kept(hold),
                None => {
                    let check = comeback_check::add_to(surge_check(pass.replicas, policy), pass, pod);
                    self.evict(check, comeback_check::unchecked(pass))
                }
            },
            PlainState::Parked { pin, kept: finding } => {
                match obstacle_besides_parking(pass.view, pod, &pass.ahead_of(pod)) {
                    Some(obstacle) => kept(comeback::keep(pass, pod, policy, finding, obstacle)),
                    None => self.evict(surge_check(pass.replicas, policy), Some(pin)),
                }
            }
            PlainState::MayGo => self.evict(surge_check(pass.replicas, policy), self.known_obstacle()),
        }
    }

    /// Having begun to wait, a pod that is needed does not go just because its sibling has grown old. The target
    /// counts the pod itself, and one sibling more than serve now.
    fn target_while_waiting(&self) -> Option<Note> {
        let outage = self.siblings.outage.as_ref().filter(|_| !roles::has_standbys(self.pass.replicas))?;
        (!matches!(outage.cause, Cause::NoEndpoint(_)))
            .then_some(Note::ServingTarget(self.siblings.serving + 2))
    }

    fn is_held_by_its_operator(&self) -> bool {
        let Self { pass, pod, .. } = *self;
        roles::has_an_operator(pass.view, pod) && allowance::would_refuse(pass.view, pod, &self.policy)
    }

    /// Why its siblings will never be back, if the drain then has a last resort.
    fn futility(&self) -> Option<Finding> {
        let Self { pass, pod, drain_policy, .. } = *self;
        if !last_resort::is_open(pass, pod, drain_policy) {
            return None;
        }
        let obstacle = obstacle_besides_room(pass.view, pod, &pass.ahead_of(pod))?;
        (obstacle.outlook == Outlook::Lasting).then_some(obstacle.finding)
    }

    /// What stands in its replacement's way, other than room, and is not about to clear.
    fn known_obstacle(&self) -> Option<Finding> {
        let obstacle = obstacle_besides_room(self.pass.view, self.pod, &self.pass.ahead_of(self.pod))?;
        (obstacle.outlook != Outlook::Clearing).then_some(obstacle.finding)
    }

    fn evict(&self, check: FreshCheck, about_its_return: Option<Finding>) -> Decision {
        let replicas = self.pass.replicas;
        let cause = self.reason.finding().map(|finding| finding.clone().at(Severity::Warning));
        let message = cause.as_ref().map(|finding| finding.message.as_str()).unwrap_or_default();
        let message = format!("evicted before its replacement: {message}");
        let warnings = [about_its_return, cause.clone(), self.consent.fault.clone()];
        let eviction = Eviction {
            warnings: warnings.into_iter().flatten().unique().collect(),
            check,
            ..Eviction::new(&self.policy, self.siblings.quorum(&self.policy), message)
        };
        let held_up_by = match (self.budget_blocker(), cause) {
            // The budget's finding may be the cause itself, at a higher severity.
            (Some(blocker), Some(cause)) if blocker.message != cause.message => vec![blocker, cause],
            (blocker, _) => Vec::from_iter(blocker),
        };
        let serving = replicas.count(|other| replicas.serves(other));
        self.unless_others_suffer(eviction, |decision| {
            decision.with_findings(held_up_by).noting([Note::ServingTarget(serving)])
        })
    }

    /// Goes on to the eviction, unless its replacement would cost another workload too much.
    fn unless_others_suffer(
        &self,
        mut eviction: Eviction<'_>,
        finish: impl FnOnce(Decision) -> Decision,
    ) -> Decision {
        let Self { pass, pod, drain_policy, .. } = *self;
        match side_effects::weigh(pass, pod, &[Old::Gone], drain_policy, drain_policy.ready_timeout) {
            SideEffects::Unacceptable(decision) => *decision,
            SideEffects::Acceptable(warnings) => {
                eviction.warnings.extend(
                    pod_rules::interruption(pass.view, pod, drain_policy).into_iter().chain(warnings),
                );
                finish(eviction::decide(pass, pod, eviction))
            }
        }
    }

    fn is_unsettled(&self) -> bool {
        matches!(self.reason, EvictReason::Unsettled(_))
    }

    fn budget_blocker(&self) -> Option<Finding> {
        allowance::blocker(self.pass.view, self.pod, &self.policy, self.reason.extra())
    }
}

/// The extra pods of another process's surge must not be counted on, since they are about to go again.
fn surge_check(replicas: &WorkloadPods<'_>, policy: &Policy) -> FreshCheck {
    let may_surge = |workload: &&Workload| workload.meta.annotations.is(keys::SURGE, "scale");
    match replicas.workload.filter(may_surge) {
        Some(workload) if !policy.permits().lasting_outage => {
            FreshCheck::default().reading(Query::one(workload.key())).requiring(Precondition::NotSurging)
        }
        _ => FreshCheck::default(),
    }
}

fn awaited_sibling(replicas: &WorkloadPods<'_>) -> Finding {
    let down = replicas.pods.iter().filter(|pod| pod.is_active() && !replicas.serves(pod));
    let is_to_be_created = replicas.missing() > 0;
    let awaited = down
        .filter(|pod| !(is_to_be_created && pod.is_unschedulable()))
        .min_by_key(|pod| pod.is_unschedulable());
    let (object, detail) = match (awaited, replicas.create_failure()) {
        (Some(pod), _) => (pod.reference(), format!("it {}", replicas.describe(pod))),
        (None, Some(failure)) => {
            (replicas.object.clone(), format!("it cannot create a replacement ({failure})"))
        }
        (None, None) if !is_to_be_created => {
            (replicas.object.clone(), "another of its pods is leaving".to_owned())
        }
        (None, None) => (replicas.object.clone(), "a replacement is still to be created".to_owned()),
    };
    let message = format!("{detail}, and the next pod waits for that");
    Finding::about(Code::ReplacementNotReady, Severity::Waiting, object, message)
}
