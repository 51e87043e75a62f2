//! The flags that say how fast a roll goes through its nodes.

use anyhow::{Result, bail};
use clap::Args;
use decant_engine::drain::DrainOptions;
use decant_engine::lifecycle::{NODE_TIMEOUT, Pacing};
use decant_engine::roll::RollOptions;
use decant_model::Name;
use decant_model::parallel::Parallel;
use decant_model::state::ClusterState;
use decant_model::time::Period;
use decant_rules::maintenance::pacing;

use super::values::positive_period;

#[derive(Args)]
pub struct PacingArgs {
    /// Finish one group of nodes before the next, by a label such as topology.kubernetes.io/zone
    #[arg(long, value_name = "LABEL")]
    by: Option<Name>,
    /// How many nodes may be down at once, or what share of them; auto takes as many as is safe, up to a third
    #[arg(long, value_name = "N|N%|auto", default_value = "1")]
    parallel: Parallel,
    /// How many nodes may be emptied while others are down; by default as many as may be down
    #[arg(long, value_name = "N")]
    ahead: Option<usize>,
    /// How long to wait, once a node is back, before another takes its place
    #[arg(long, value_name = "DURATION", default_value = "0s")]
    soak: Period,
    /// The longest that --exec, a node's return, --check or a wait to go down may take
    #[arg(long, value_name = "DURATION", default_value_t = NODE_TIMEOUT, value_parser = positive_period)]
    node_timeout: Period,
}

impl PacingArgs {
    pub fn resolve(
        &self,
        cluster: &ClusterState,
        nodes: &[Name],
        drain: DrainOptions,
    ) -> Result<RollOptions> {
        if let Some(label) = &self.by
            && pacing::is_unknown_label(cluster, nodes, label)
        {
            bail!("none of the nodes has the label {label}, which --by names");
        }
        let drain = DrainOptions { parallel: self.parallel.of(nodes.len()), ..drain };
        let pacing = Pacing { is_auto: self.parallel == Parallel::Auto, ahead: self.ahead, soak: self.soak };
        Ok(RollOptions {
            by: self.by.clone(),
            pacing,
            node_timeout: self.node_timeout,
            ..RollOptions::new(drain)
        })
    }
}
