//! Which nodes to add. They are added, and the upgrade is played again, until no pod lacks room.

use std::collections::BTreeMap;

use decant_model::Name;

use super::options::ForecastOptions;
use super::plays::Plays;
use super::report::Shortfall;
use super::setting::Setting;

const MOST_ROUNDS: u32 = 10;
/// After this many rounds each asks for twice as much, so that the search ends.
const CAREFUL_ROUNDS: u32 = 4;

pub(super) fn of(
    setting: &Setting<'_>,
    options: &ForecastOptions,
    plays: &Plays,
    count: usize,
) -> Vec<Shortfall> {
    let mut extra = BTreeMap::<Name, usize>::new();
    let mut options = options.clone();
    let mut wanted = plays.wanted_nodes();
    for round in 1..=MOST_ROUNDS {
        if wanted.is_empty() {
            break;
        }
        for (like, nodes) in wanted {
            let nodes = nodes << round.saturating_sub(CAREFUL_ROUNDS);
            *extra.entry(like.clone()).or_default() += nodes;
            *options.added.entry(like).or_default() += nodes;
        }
        wanted = Plays::of(setting, &options, count).wanted_nodes();
    }
    let shortfall = |(like, nodes): (Name, usize)| {
        let zone = setting.cluster.node(&like).and_then(|node| node.zone()).cloned().unwrap_or_default();
        Shortfall { zone, nodes, like }
    };
    extra.into_iter().map(shortfall).collect()
}
