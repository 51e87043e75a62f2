//! How long pods take to start and to stop.

use std::collections::BTreeMap;
use std::sync::Arc;

use decant_model::Name;
use decant_model::objects::{Key, Pod, Stored};
use decant_model::state::ClusterState;
use decant_model::time::{Period, Timestamp};
use decant_rules::workload::WorkloadPods;
use decant_rules::workload::settled;
use fastrand::Rng;
use foldhash::HashMap;

use super::options::{ForecastOptions, Times};
use super::owners::workload_of;
use crate::cluster::{DEFAULT_GRACE, Reaction, Timing};

/// Timestamps are in whole seconds, so a pod that seems to have taken no time took a part of one.
const HALF_SECOND: Period = Period::millis(500);

/// By the UID of the workload.
pub(super) type StartTimes = HashMap<Name, StartTime>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StartTime {
    Given(Period),
    /// The median of its ready pods.
    Measured(Period),
    Assumed(Period),
}

impl StartTime {
    pub fn period(self) -> Period {
        match self {
            Self::Given(period) | Self::Measured(period) | Self::Assumed(period) => period,
        }
    }
}

pub(super) fn start_times(cluster: &ClusterState, times: &Times) -> StartTimes {
    let mut workloads = BTreeMap::<&Name, Vec<&Pod>>::new();
    for pod in cluster.all::<Pod>().filter(|pod| !pod.belongs_to_node()) {
        workloads.entry(WorkloadPods::id_of(cluster, pod)).or_default().push(pod);
    }
    let start_time = |pods: &[&Pod]| {
        let given = pods.first().and_then(|pod| times.start_of.get(&workload_of(cluster, pod).path()));
        match (given, settled::usual_start(pods)) {
            (Some(given), _) => StartTime::Given(*given),
            (None, Some(measured)) => StartTime::Measured(measured.max(HALF_SECOND)),
            (None, None) => StartTime::Assumed(times.start),
        }
    };
    workloads.into_iter().map(|(id, pods)| (id.clone(), start_time(&pods))).collect()
}

/// Controllers act at once, and pods take their time.
pub(super) struct PodTiming {
    starts: Arc<StartTimes>,
    resolution: Period,
    times: Times,
    grace_period: Option<Period>,
    chance: Option<Rng>,
}

impl PodTiming {
    /// Under any seed but 0, a pod starts up to a quarter sooner or later.
    pub fn new(starts: &Arc<StartTimes>, resolution: Period, options: &ForecastOptions, seed: u64) -> Self {
        Self {
            starts: Arc::clone(starts),
            resolution,
            times: options.times.clone(),
            grace_period: options.roll.drain.policy.grace_period.map(|it| Period::seconds(it.unsigned_abs())),
            chance: (seed != 0).then(|| Rng::with_seed(seed)),
        }
    }

    fn start(&mut self, cluster: &ClusterState, pod: &Pod, now: Timestamp) -> Period {
        let exact = self.exact_start(cluster, pod);
        let step = self.resolution.0.as_millis() as i64;
        // An outage is timed exactly.
        if step == 0 || WorkloadPods::of(cluster, pod, now).count(Pod::is_ready) == 0 {
            return exact;
        }
        let nearest = (exact.after(now).as_millisecond() + step / 2).div_euclid(step);
        let next = now.as_millisecond().div_euclid(step) + 1;
        Period::millis((nearest.max(next) * step).abs_diff(now.as_millisecond()))
    }

    fn exact_start(&mut self, cluster: &ClusterState, pod: &Pod) -> Period {
        let usual =
            self.starts.get(WorkloadPods::id_of(cluster, pod)).map_or(self.times.start, |it| it.period());
        let Some(random) = &mut self.chance else { return usual };
        // In half seconds, so that pods which start together are seen to in one step.
        let halves = (usual.0.as_secs_f64() * 2.0 * (0.75 + random.f64() / 2.0)).round();
        Period(HALF_SECOND.0.saturating_mul(halves as u32))
    }

    fn stop(&self, pod: &Pod) -> Period {
        let own_grace = pod.grace_seconds.map_or(DEFAULT_GRACE, |seconds| Period::seconds(seconds.into()));
        let pre_stop = Period::seconds(pod.pre_stop_sleep_seconds.into());
        Period(pre_stop.0.saturating_add(self.times.stop.0)).min(self.grace_period.unwrap_or(own_grace))
    }
}

impl Timing for PodTiming {
    fn delay(&mut self, reaction: &Reaction, cluster: &ClusterState, now: Timestamp) -> Period {
        let pod = |key: &Key| cluster.object(key).and_then(Pod::within);
        match reaction {
            Reaction::Start(key) => pod(key).map_or(Period::ZERO, |pod| self.start(cluster, pod, now)),
            Reaction::Stop(key) => pod(key).map_or(Period::ZERO, |pod| self.stop(pod)),
            Reaction::Detach(_) => self.times.stop,
            Reaction::Finish(_) => self.times.job,
            _ => Period::ZERO,
        }
    }
}
