//! Carries a process's requests to the API server, and loses or refuses some.

use decant_engine::action::{Action, ActionKind};
use decant_engine::batch::NextRequest;
use decant_engine::outcome::{Outcome, Refusal};
use decant_model::Name;
use decant_model::objects::{Node, Pod};
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::Code;

use super::Round;
use crate::apps::App;
use crate::faults::Fault;
use crate::machines::Reading;
use crate::occurrence::Occurrence;
use crate::process::{BatchInFlight, Process};
use crate::promises::Kept;

impl Round {
    /// Makes the next request of each batch whose last one has been answered.
    pub(super) fn make_requests(&mut self, process: &mut Process) -> Kept {
        let now = self.cluster.now();
        for mut batch in std::mem::take(&mut process.batches) {
            if batch.answered_at > now {
                process.batches.push(batch);
            } else if let Some(request) = batch.run.next(now, |_| None) {
                self.make_request(process, &mut batch, request)?;
                batch.answered_at = Period::millis(self.rng.u64(2..80)).after(now);
                process.batches.push(batch);
            } else {
                self.trace.batch(now, &process.name, &batch.run);
                process.engine.record(batch.run.batch(), batch.run.outcomes(), now);
                process.wake_at = Some(now);
            }
        }
        Ok(())
    }

    fn make_request(&mut self, process: &Process, batch: &mut BatchInFlight, request: NextRequest) -> Kept {
        let now = self.cluster.now();
        let is_faulty = self.rng.f64() < self.scenario.request_faults;
        match request {
            NextRequest::List(_) if is_faulty => {
                self.occurrences.push(Occurrence::Fault(Fault::FailedList));
                batch.run.listed(Err("the list timed out".to_owned()), now);
            }
            NextRequest::List(queries) => {
                batch.listed_at = now;
                for action in
                    batch.run.batch().actions.iter().filter(|it| it.kind == ActionKind::ClearedToGoDown)
                {
                    let reading = Reading { at: now, cluster: self.cluster.state().overlay() };
                    self.readings.insert((process.name.clone(), action.node.clone()), reading);
                }
                batch.run.listed(Ok(&process.list(queries, self.cluster.state())), now);
            }
            NextRequest::Write { action, version } => {
                let fault = self.rng.choice(Fault::OF_WRITES).filter(|_| is_faulty);
                self.occurrences.extend(fault.map(Occurrence::Fault));
                let outcome = self.write(process, &action, version.as_ref(), fault, batch.listed_at)?;
                batch.run.answered(outcome);
                self.steps += 1;
                if self.rng.f64() < self.scenario.ambushes {
                    self.lay_ambush();
                }
            }
        }
        Ok(())
    }

    fn write(
        &mut self,
        process: &Process,
        action: &Action,
        version: Option<&Name>,
        fault: Option<Fault>,
        listed_at: Timestamp,
    ) -> Result<Outcome, String> {
        if let Some(outcome) = self.scenario.webhook.and_then(|webhook| webhook(action)) {
            return Ok(outcome);
        }
        let is_eviction = action.kind == ActionKind::Evicted;
        let no_answer = || Outcome::Unknown("the connection was reset".to_owned());
        match fault {
            Some(Fault::Throttled) => return Ok(Refusal::Busy("too many requests".to_owned()).into()),
            Some(Fault::Denied) => {
                let pod = self
                    .cluster
                    .copy_of::<Pod>(&action.key)
                    .filter(|_| action.kind == ActionKind::HandedOver);
                if let Some(app) = pod.and_then(|pod| self.scenario.apps.iter().find(|app| app.owns(&pod))) {
                    self.promises.note_refused_handover(app);
                }
                return Ok(Refusal::Denied("a webhook denied the request".to_owned()).into());
            }
            Some(Fault::HalfEviction) if is_eviction => {
                let spent =
                    self.cluster.copy_of::<Pod>(&action.key).map(|pod| self.cluster.spend_budget(&pod));
                return Ok(spent.and_then(Result::err).map_or_else(no_answer, Outcome::Refused));
            }
            Some(Fault::LostRequest | Fault::HalfEviction) => return Ok(no_answer()),
            _ => {}
        }
        let promise = self.check_write(action, listed_at);
        let pod = self.cluster.copy_of::<Pod>(&action.key);
        let node = self.cluster.copy_of::<Node>(&action.key);
        let outcome = self.cluster.write(action, version);
        if outcome == Outcome::Done {
            promise?;
            self.note_unmarked_cordon(action);
            let times = [listed_at, self.cluster.now()];
            self.comebacks.check_write(self.cluster.state(), &process.name, action, pod.as_ref(), times)?;
            self.follow_write(process, action, node.as_ref(), pod.as_ref())?;
        }
        Ok(if fault == Some(Fault::LostAnswer) { no_answer() } else { outcome })
    }

    /// A drain whose mark is refused makes kubectl's cordon, and warns that a person has to lift it.
    fn note_unmarked_cordon(&mut self, action: &Action) {
        let is_unmarked = action.warnings.iter().any(|warning| warning.code == Code::WriteFailed);
        if action.kind == ActionKind::Cordoned
            && is_unmarked
            && let Some(node) = self.cluster.copy_of::<Node>(&action.key)
        {
            self.cluster.put(Node { foreign_cordon: true, ..node });
        }
    }

    /// Whether the write would keep the promises, if the API server made it.
    fn check_write(&self, action: &Action, listed_at: Timestamp) -> Kept {
        let cluster = self.cluster.state();
        if matches!(action.kind, ActionKind::Withdrawn | ActionKind::Evicted) {
            let is_disturbed = |app: &App| self.promises.is_disturbed_since(app, listed_at);
            self.harm.check_eviction(&self.scenario, cluster, action, listed_at, is_disturbed)?;
            self.hooks.check_eviction(&self.scenario, &self.cluster, action, listed_at)?;
        }
        match action.kind {
            ActionKind::Withdrawn => self.promises.check_eviction(cluster, action, listed_at),
            ActionKind::Evicted => {
                self.promises.check_eviction(cluster, action, listed_at)?;
                self.promises.check_traffic_has_left(cluster, action, listed_at, self.cluster.now())
            }
            _ => Ok(()),
        }
    }
}
