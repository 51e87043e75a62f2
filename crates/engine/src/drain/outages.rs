//! The outages that a run has caused, and how long each was seen to last.

use decant_model::Name;
use decant_model::objects::{ObjectRef, Pod};
use decant_model::time::{Period, Timestamp};
use decant_rules::finding::Code;
use decant_rules::outage::{self, Outage};
use decant_rules::view::ClusterView;
use decant_rules::workload_pods::WorkloadPods;
use serde::Serialize;

use crate::action::Action;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SeenOutage {
    #[serde(flatten)]
    pub workload: ObjectRef,
    pub cause: Code,
    /// Until its end, or until the run's.
    pub seconds: u64,
    pub is_over: bool,
}

#[derive(Default)]
pub(crate) struct Outages {
    /// Each begins if a pod that Decant does not evict itself goes down, with its node or to make room.
    expected: Vec<Outage>,
    begun: Vec<Begun>,
}

struct Begun {
    outage: Outage,
    /// The pod that was evicted, which the view may still show as ready.
    evicted: Option<Name>,
    since: Timestamp,
    last_seen: Timestamp,
    is_over: bool,
}

impl Outages {
    pub fn note_write(&mut self, view: &ClusterView<'_>, action: &Action) {
        if let Some(outage) = &action.outage {
            self.begin(outage.clone(), Some(action.uid.clone()), view.now);
        }
        let preempted = action.warnings.iter().filter(|it| it.code == Code::Preemption);
        for victim in preempted.filter_map(|it| WorkloadPods::named(view.cluster, &it.object, view.now)) {
            let warning =
                action.warnings.iter().find(|it| it.code.is_an_outage() && it.object == victim.object);
            let majority = victim.pods.first().and_then(|pod| outage::majority(view, pod));
            match (warning.map(|it| it.code), majority) {
                (None, _) => {}
                (Some(Code::NoMajority), Some(majority)) => self
                    .expect(Outage { workload: victim.object, cause: outage::Cause::NoMajority(majority) }),
                _ => self.expect(Outage { workload: victim.object, cause: outage::Cause::NoReadyPod }),
            }
        }
    }

    pub fn expect(&mut self, outage: Outage) {
        if !self.expected.contains(&outage) {
            self.expected.push(outage);
        }
    }

    fn begin(&mut self, outage: Outage, evicted: Option<Name>, now: Timestamp) {
        if self.begun.iter().all(|it| it.is_over || it.outage.workload != outage.workload) {
            self.begun.push(Begun { outage, evicted, since: now, last_seen: now, is_over: false });
        }
    }

    pub fn observe(&mut self, view: &ClusterView<'_>) {
        let has_begun = |outage: &mut Outage| !outage.is_over(view, Pod::has_ready_condition);
        for outage in self.expected.extract_if(.., has_begun).collect::<Vec<_>>() {
            self.begin(outage, None, view.now);
        }
        for begun in self.begun.iter_mut().filter(|it| !it.is_over) {
            let is_up =
                |pod: &Pod| pod.has_ready_condition() && begun.evicted.as_ref() != Some(&pod.meta.uid);
            begun.is_over = begun.outage.is_over(view, is_up);
            begun.last_seen = view.now;
        }
    }

    pub fn seen(&self) -> Vec<SeenOutage> {
        let seen = |begun: &Begun| SeenOutage {
            workload: begun.outage.workload.clone(),
            cause: begun.outage.code(),
            seconds: Period::between(begun.since, begun.last_seen).0.as_secs_f64().ceil().max(1.0) as u64,
            is_over: begun.is_over,
        };
        self.begun.iter().map(seen).collect()
    }
}
