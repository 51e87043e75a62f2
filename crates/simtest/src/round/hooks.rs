//! Runs the processes' hooks, and has some go wrong.

use decant_engine::hook::{HookCall, HookEnd};
use decant_model::Name;

use super::Round;
use crate::faults::Fault;
use crate::occurrence::Occurrence;
use crate::scenario::Incident;

impl Round {
    pub(super) fn start_hooks(&mut self, process: &Name, calls: &[HookCall]) {
        self.hooks.running.retain(|(name, call)| name != process || calls.contains(call));
        for call in calls {
            if !self.hooks.running.insert((process.clone(), call.clone())) {
                continue;
            }
            let is_faulty = self.rng.f64() < self.scenario.request_faults;
            let fault = self.scenario.hook_fault.or(self.rng.choice(Fault::OF_HOOKS).filter(|_| is_faulty));
            self.occurrences.extend(fault.map(Occurrence::Fault));
            self.steps += 1;
            self.say(|| format!("{process}: runs {} in {}, with {fault:?}", call.kind.name(), call.pod.name));
            let end = match fault {
                None => HookEnd::Succeeded,
                Some(Fault::HookHangs) => continue,
                Some(Fault::HookForbidden) => HookEnd::Forbidden("no role allows it".to_owned()),
                Some(Fault::HookFloods) => HookEnd::Failed("\u{1b}[2Jflood\n".repeat(1_000)),
                Some(_) => HookEnd::Failed("exited with status 1".to_owned()),
            };
            let millis = self.rng.u64(50..3_000);
            self.schedule(millis, Incident::HookEnds(process.clone(), call.clone(), end));
        }
    }

    /// A hook runs on in its container when its process is killed or has lost interest, and nobody hears of its end.
    pub(super) fn end_hook(&mut self, process: Name, call: HookCall, end: HookEnd) {
        let now = self.cluster.now();
        if end == HookEnd::Succeeded {
            self.hooks.note_success(&call, now);
            let elections = self.cluster.elections().len();
            self.cluster.run_hook(&call);
            if self.cluster.elections().len() > elections {
                self.harm.switched_at = Some(now);
            }
        }
        let is_awaited = self.hooks.running.remove(&(process.clone(), call.clone()));
        if let Some(process) = self.processes.iter_mut().find(|it| it.name == process && is_awaited) {
            process.engine.note_hook_end(call, end);
            process.wake_at = Some(now);
        }
    }
}
