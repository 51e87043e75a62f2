//! The flags that say how fast a roll goes through its nodes.

use std::str::FromStr;

use anyhow::{Result, bail};
use clap::Args;
use decant_engine::drain::DrainOptions;
use decant_engine::lifecycle::NODE_TIMEOUT;
use decant_engine::roll::RollOptions;
use decant_model::Name;
use decant_model::state::ClusterState;
use decant_model::time::Period;
use decant_rules::pacing;

use super::values::positive_period;

#[derive(Args)]
pub struct PacingArgs {
    /// Take together only nodes with the same value of this label, such as topology.kubernetes.io/zone
    #[arg(long, value_name = "LABEL")]
    by: Option<Name>,
    /// How many nodes may be out at once, or what share of them; the first goes alone
    #[arg(long, value_name = "N|N%", default_value = "1")]
    parallel: Parallel,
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
        Ok(RollOptions { by: self.by.clone(), node_timeout: self.node_timeout, ..RollOptions::new(drain) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Parallel {
    Nodes(usize),
    Percent(usize),
}

impl FromStr for Parallel {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.strip_suffix('%').map(str::parse), text.parse()) {
            (Some(Ok(percent @ 1..=100)), _) => Ok(Self::Percent(percent)),
            (None, Ok(nodes @ 1..)) => Ok(Self::Nodes(nodes)),
            _ => Err("expected a number above 0, or a share from 1% to 100%"),
        }
    }
}

impl Parallel {
    /// A share is a limit, so it is rounded down.
    fn of(self, nodes: usize) -> usize {
        match self {
            Self::Nodes(limit) => limit,
            Self::Percent(percent) => (nodes * percent / 100).max(1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_rounded_down_but_never_to_nothing() {
        for (text, nodes, expected) in
            [("3", 12, 3), ("25%", 12, 3), ("25%", 11, 2), ("25%", 3, 1), ("100%", 5, 5)]
        {
            assert_eq!(text.parse::<Parallel>().unwrap().of(nodes), expected, "{text} of {nodes}");
        }
        for text in ["0", "0%", "101%", "-1", "1.5", "%", ""] {
            assert!(text.parse::<Parallel>().is_err(), "{text}");
        }
    }
}
