pub mod accuracy;
mod cost;
pub mod databases;
pub mod drain;
pub mod footprint;
pub mod forecast;
pub mod growth;
pub mod live;
pub mod plan;
pub mod pool;
mod population;
pub mod react;
pub mod requests;
pub mod roll;
mod withdrawals;

use std::time::Duration;

use decant_sandbox::{Behaviour, Scene, Start};

/// From now on a pod takes 3 s to start, and 1 s to stop.
fn slow_pods_down(scene: &Scene) {
    let (start, stop) = (Start::ReadyAfter(Duration::from_secs(3)), Some(Duration::from_secs(1)));
    scene.behave("", Behaviour { start, stop, ..Behaviour::default() });
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

/// The value below which this share of them lie.
fn percentile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}
