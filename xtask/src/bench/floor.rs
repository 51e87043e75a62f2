//! The least time in which nodes could be emptied, if the control plane and Decant took no time at all.

use std::time::Duration;

use decant_model::policy::Policy;
use decant_model::time::Period;
use decant_sandbox::{Behaviour, Scene, Start};
use itertools::Itertools;

use super::verdict;

const START: Duration = Duration::from_secs(3);
pub const STOP: Duration = Duration::from_secs(1);
const CONTROL_PLANE: [&str; 4] = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];
const MOST_ABOVE_FLOOR: f64 = 1.1;

/// What a drain is measured under. Each takes one cost away from the one before.
#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    Defaults,
    /// No kubelet undoes a withdrawal, so each takes the time that the floor allows it.
    NoTick,
    /// This does the job that kubectl does.
    NoWithdrawal,
}

impl Setting {
    pub const ALL: [Self; 3] = [Self::Defaults, Self::NoTick, Self::NoWithdrawal];

    pub fn name(self) -> &'static str {
        match self {
            Self::Defaults => "defaults",
            Self::NoTick => "no tick",
            Self::NoWithdrawal => "no withdrawal",
        }
    }

    pub fn policy(self) -> Policy {
        match self {
            Self::Defaults | Self::NoTick => Policy::default(),
            Self::NoWithdrawal => Policy { withdraw: Period::ZERO, ..Policy::default() },
        }
    }

    /// From now on pods take the time to start and stop that a floor reckons with.
    pub fn apply(self, scene: &Scene) {
        let restores_readiness = self != Self::NoTick;
        scene.behave("", Behaviour { start: Start::ReadyAfter(START), stop: Some(STOP), restores_readiness });
    }
}

/// For the pods that are on the node now. `max_surge` is that of every Deployment, in pods.
pub fn of_node(scene: &Scene, node: &str, policy: &Policy, max_surge: usize) -> Duration {
    let pods = scene.pods_on(node);
    let owners = pods.iter().map(|pod| &pod["metadata"]["ownerReferences"][0]);
    let by_owner = owners.counts_by(|owner| (owner["kind"] == "StatefulSet", owner["uid"].as_str()));
    let time_of = |((is_stateful, _), pods): ((bool, _), usize)| {
        if is_stateful {
            // One member at a time, and the next one only when the last is back.
            (policy.withdraw.0 + STOP + START) * pods as u32 - START
        } else {
            // A wave starts when the last is evicted, so only the final shutdown is waited for.
            (START + policy.settle.0 + policy.withdraw.0) * pods.div_ceil(max_surge) as u32 + STOP
        }
    };
    by_owner.into_iter().map(time_of).max().unwrap_or_default()
}

/// Each node begins as soon as fewer than `parallel` are under way.
pub fn in_turn(nodes: impl Iterator<Item = Duration>, parallel: usize) -> Duration {
    let mut busy_until = vec![Duration::ZERO; parallel];
    for time in nodes {
        busy_until.sort();
        busy_until[0] += time;
    }
    busy_until.into_iter().max().unwrap_or_default()
}

/// The processor time that the control plane has had. A floor allows it none.
pub fn control_plane_seconds(scene: &Scene) -> f64 {
    CONTROL_PLANE
        .iter()
        .filter_map(|program| scene.sandbox.usage(program))
        .map(|usage| usage.cpu_seconds)
        .sum()
}

pub fn report(time: Duration, floor: Duration) {
    let ratio = time.div_duration_f64(floor);
    println!(
        "  {ratio:.2} times the floor of {:.0} s; target at most {MOST_ABOVE_FLOOR}: {}",
        floor.as_secs_f64(),
        verdict(ratio <= MOST_ABOVE_FLOOR)
    );
}

pub fn report_beside_bare(time: Duration, bare: Duration) {
    println!("  Decant took {:.2} times as long", time.div_duration_f64(bare));
}
