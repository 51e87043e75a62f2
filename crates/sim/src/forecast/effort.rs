//! How closely an upgrade is played. A large cluster is played less often and on a coarser clock, to take seconds.

use decant_model::time::Period;

use super::options::ForecastOptions;

/// By default there are as many plays as move about this many pods between them.
const PODS_TO_PLAY: usize = 4_000;
const MOST_PLAYS: usize = 64;
const PODS_PER_SECOND_OF_RESOLUTION: usize = 100;
const COARSEST: Period = Period::seconds(30);

#[derive(Clone, Copy)]
pub(super) struct Effort {
    pub plays: usize,
    /// For each drainer that is only compared.
    pub compared_plays: usize,
    /// Pods become Ready at multiples of this, so that the engine deals with many in one step.
    pub resolution: Period,
}

impl Effort {
    pub fn of(pods: usize, options: &ForecastOptions) -> Self {
        let affordable = (PODS_TO_PLAY / pods.max(1)).clamp(1, MOST_PLAYS);
        let by_size = Period::seconds((pods / PODS_PER_SECOND_OF_RESOLUTION) as u64);
        let unnoticed = Period::seconds(options.times.node.0.as_secs() / 10);
        Self {
            // One play cannot show what depends on placement.
            plays: options.plays.unwrap_or(affordable.max(2)),
            compared_plays: options.plays.unwrap_or(affordable),
            resolution: options.resolution.unwrap_or(by_size.min(unnoticed).min(COARSEST)),
        }
    }
}
