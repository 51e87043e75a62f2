//! How long withdrawal holds each pod up, as a watch sees it: from its first withdrawal to its eviction.

use std::collections::HashMap;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use decant_model::policy::Policy;
use decant_sandbox::{Scene, is_terminating, is_withdrawn};
use serde_json::Value;

use super::verdict;

pub struct Withdrawals(Receiver<(Instant, Value)>);

impl Withdrawals {
    pub fn watch(scene: &Scene) -> Self {
        Self(scene.client.changes(scene.path("pods")))
    }

    pub fn report(self) {
        let mut withdrawn_at = HashMap::new();
        let mut seconds = Vec::new();
        for (time, pod) in self.0.try_iter() {
            let uid = pod["metadata"]["uid"].to_string();
            if is_terminating(&pod) {
                seconds.extend(withdrawn_at.remove(&uid).map(|since: Instant| (time - since).as_secs_f64()));
            } else if is_withdrawn(&pod) {
                withdrawn_at.entry(uid).or_insert(time);
            }
        }
        let wait = Policy::default().withdraw.0.as_secs_f64();
        let mean = seconds.iter().sum::<f64>() / seconds.len() as f64;
        let longest = seconds.iter().copied().fold(0.0, f64::max);
        let (mean_limit, longest_limit) = (1.5 * wait, 2.0 * wait + 1.0);
        println!("  {} withdrawals", seconds.len());
        println!("    {mean:.1} s on average; target under {mean_limit} s: {}", verdict(mean < mean_limit));
        println!(
            "    {longest:.1} s at most; target {longest_limit} s: {}",
            verdict(longest <= longest_limit)
        );
    }
}
