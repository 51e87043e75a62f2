//! Which nodes a command is about.

use anyhow::{Result, bail};
use clap::Args;
use decant_model::Name;
use decant_model::labels::Selector;
use decant_model::objects::{Kind, Node};
use decant_model::state::{ClusterState, Scope};
use decant_model::text::join;

use super::values::{node_name, node_selector};

#[derive(Args)]
pub struct Targets {
    /// Nodes, as NAME or node/NAME
    #[arg(value_name = "NODE", value_parser = node_name)]
    pub nodes: Vec<Name>,
    /// The nodes with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR", value_parser = node_selector)]
    pub selector: Option<Selector>,
}

impl Targets {
    /// As a roll takes it: empty for every node, and `None` for nodes that are named.
    pub fn selector_text(&self) -> Option<String> {
        self.nodes.is_empty().then(|| self.selector.as_ref().map(Selector::to_string).unwrap_or_default())
    }

    /// The nodes meant, once each, in the order given. There is at least one.
    pub fn resolve(&self, cluster: &ClusterState) -> Result<Vec<Name>> {
        let names = self.resolve_any(cluster)?;
        if let Some(selector) = self.selector.as_ref().filter(|_| names.is_empty()) {
            bail!("no node has the labels {selector}");
        }
        Ok(names)
    }

    /// The same, or every node if none is named or selected.
    pub fn resolve_or_all(&self, cluster: &ClusterState) -> Result<Vec<Name>> {
        if !self.nodes.is_empty() || self.selector.is_some() {
            return self.resolve(cluster);
        }
        let nodes: Vec<Name> = cluster.all::<Node>().map(|node| node.meta.name.clone()).collect();
        if nodes.is_empty() {
            bail!("the cluster has no nodes");
        }
        Ok(nodes)
    }

    /// The same, where a selector may match nothing, as in kubectl.
    pub fn resolve_any(&self, cluster: &ClusterState) -> Result<Vec<Name>> {
        if let Some(selector) = &self.selector {
            let matching = cluster.all::<Node>().filter(|node| selector.matches(&node.meta.labels));
            return Ok(matching.map(|node| node.meta.name.clone()).collect());
        }
        // Without the nodes themselves, their pods can still vouch for a name.
        let is_vouched_for = |name: &Name| {
            !cluster.knows(Kind::Node, &Name::default()) && cluster.pods_on(name).next().is_some()
        };
        let unknown: Vec<_> =
            self.nodes.iter().filter(|name| cluster.node(name).is_none() && !is_vouched_for(name)).collect();
        if !unknown.is_empty() {
            if let Some(denial) = cluster.coverage.failure(Kind::Node, &Scope::All) {
                bail!("cannot look for {}: {denial}", join(unknown, " or "));
            }
            bail!("there is no node named {}; `kubectl get nodes` lists them", join(unknown, " or "));
        }
        let mut seen = std::collections::HashSet::new();
        Ok(self.nodes.iter().filter(|name| seen.insert(*name)).cloned().collect())
    }
}
