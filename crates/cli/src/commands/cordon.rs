//! `decant cordon` and `decant uncordon`, with kubectl's lines and with no more permissions than it needs.

use anyhow::{Context, Result, bail};
use decant_cluster::api::{self, Api};
use decant_cluster::{read, write};
use decant_engine::drain::{plain_cordon, uncordon};
use decant_engine::outcome::{Outcome, Refusal};
use decant_model::Name;
use decant_model::objects::{Key, Kind, Node, Object, Pod, Stored};
use decant_model::state::Scope;
use decant_model::text::shell_word;

use crate::args::{ConnectionArgs, CordonArgs, DryRun, Targets};
use crate::exit::Exit;
use crate::log;
use crate::render::kubectl;

/// A kubelet's status update can come between the read and the write.
const ATTEMPTS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Cordon,
    Uncordon,
}

pub async fn run(connection: &ConnectionArgs, args: &CordonArgs, change: Change) -> Result<Exit> {
    let api = connection.api().await?;
    let verb = if change == Change::Cordon { "cordon" } else { "uncordon" };
    let mut exit = Exit::Done;
    for node in find(&api, &args.targets).await? {
        let name = node.meta.name.clone();
        let already = if node.cordoned == (change == Change::Cordon) { "already " } else { "" };
        match apply(&api, node, change, args.dry_run).await {
            Ok(()) => {
                kubectl::to_stdout(&format!("node/{name} {already}{verb}ed{}", kubectl::suffix(args.dry_run)))
            }
            Err(error) => {
                log::error(&format!("unable to {verb} node {name:?}: {error}"));
                exit = Exit::Error;
            }
        }
        if change == Change::Uncordon && has_moves_in_flight(&api, &name).await {
            let restore = connection.reader().decant(&format!("restore {}", shell_word(&name)));
            log::warn(&format!(
                "pods of {name} are in mid-move; if no drain is running, `{restore}` ends that"
            ));
        }
    }
    Ok(exit)
}

/// All are looked up before any is changed.
async fn find(api: &Api, targets: &Targets) -> Result<Vec<Node>> {
    if let Some(selector) = &targets.selector {
        let cluster = read::once(api, &[Kind::Node], &Name::default()).await?;
        if let Some(denial) = cluster.coverage.failure(Kind::Node, &Scope::All) {
            bail!("cannot choose nodes: {denial}");
        }
        return Ok(cluster
            .all::<Node>()
            .filter(|node| selector.matches(&node.meta.labels))
            .cloned()
            .collect());
    }
    let mut nodes = Vec::new();
    for name in &targets.nodes {
        nodes.push(get(api, name).await?);
    }
    Ok(nodes)
}

async fn get(api: &Api, name: &Name) -> Result<Node> {
    let object =
        api.object(&Key { kind: Kind::Node, namespace: Name::default(), name: name.clone() }).await?;
    let node = object.as_ref().and_then(Node::within).cloned();
    node.with_context(|| format!("there is no node named {name}; `kubectl get nodes` lists them"))
}

async fn apply(api: &Api, mut node: Node, change: Change, dry_run: DryRun) -> Result<()> {
    for _ in 0..ATTEMPTS {
        let action = if change == Change::Cordon { plain_cordon(&node) } else { uncordon(&node) };
        let outcome = match (action, dry_run) {
            (None, _) | (_, DryRun::Client) => Outcome::Done,
            (Some(action), DryRun::Server) => write::dry_run(api, &action).await,
            (Some(action), DryRun::None) => write::alone(api, &action).await,
        };
        match outcome {
            Outcome::Done => return Ok(()),
            Outcome::Refused(Refusal::Conflict) => node = get(api, &node.meta.name).await?,
            failure => bail!("{}", failure.error().unwrap_or("the write was refused")),
        }
    }
    bail!("it changed each time before Decant's write")
}

/// False if its pods may not be listed.
async fn has_moves_in_flight(api: &Api, node: &Name) -> bool {
    let mut is_found = false;
    let look = |page: Vec<Object>| {
        is_found |= page.iter().filter_map(Pod::within).any(|pod| pod.is_active() && pod.is_handed_over());
    };
    let _ = api.list(Kind::Pod, &api::query(&(Kind::Pod, Scope::Node(node.clone()))), look).await;
    is_found
}
