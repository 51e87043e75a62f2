//! The flags of `decant forecast`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use clap::{ArgGroup, Args, ValueEnum};
use decant_engine::policies::{self, PolicyRoll};
use decant_engine::roll::RollOptions;
use decant_model::Name;
use decant_model::objects::{MaintenancePolicy, Namespace, Pod};
use decant_model::state::ClusterState;
use decant_model::text::count;
use decant_model::time::Period;
use decant_rules::view::ClusterView;
use decant_sim::forecast::{self, Drainer, ForecastOptions, Strategy, Times};

use super::pacing::PacingArgs;
use super::policy::PolicyArgs;
use super::targets::Targets;
use super::values::{node_name, period_between};

/// As many as a cluster can have.
const MOST_NODES: usize = 5_000;
const DAY: u64 = 24 * 60 * 60;

#[derive(Args)]
#[command(group = ArgGroup::new("which").args(["nodes", "selector", "all", "maintenance_policy"]))]
#[command(mut_arg("node_timeout", |arg| arg.help("The longest that a roll waits for a node's return, or kubectl for its drain")))]
pub struct ForecastArgs {
    #[command(flatten)]
    targets: Targets,
    /// Every node, which is the default
    #[arg(long)]
    all: bool,
    /// Play this MaintenancePolicy: on the nodes that are due or, if none is, on all that it selects
    #[arg(long = "policy", value_name = "NAME", conflicts_with_all = ["by", "parallel", "ahead", "soak", "node_timeout", "drainer", "strategy"])]
    pub maintenance_policy: Option<Name>,
    /// Read a dump in place of the cluster: a file, a folder or -; repeat for more
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: ForecastFormat,
    /// Group workloads by this label of theirs, their pods' or their namespace's, and not by namespace
    #[arg(long, value_name = "KEY")]
    owner_label: Option<Name>,
    #[command(flatten)]
    assumptions: AssumptionArgs,
    #[command(flatten)]
    pacing: PacingArgs,
    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Assumptions")]
struct AssumptionArgs {
    /// Whether each node comes back after its drain, or a new one joins before it
    #[arg(long, default_value = "in-place")]
    strategy: StrategyArg,
    /// What drains the nodes; kubectl stands for a cloud's own upgrade too, and is shown beside the other ways
    #[arg(long, default_value = "decant")]
    drainer: DrainerArg,
    /// What Decant's operator runs beside --drainer kubectl
    #[arg(long, value_name = "CONTROLLER", default_value = "none")]
    operator: OperatorArg,
    /// Where that operator acts
    #[arg(long, value_name = "WHICH", default_value = "all")]
    operator_namespaces: OperatorNamespaces,
    /// This many empty copies of the node join first; repeat for more
    #[arg(long, value_name = "COUNT:NODE", value_parser = added_nodes)]
    add_nodes: Vec<(usize, Name)>,
    /// How long a node is out after its drain or, with replace, how long a new one takes to join
    #[arg(long, value_name = "DURATION", default_value_t = Times::DEFAULT.node, value_parser = period_between(0, DAY))]
    node_time: Period,
    /// How long that workload's pods take to become Ready or, without a name, those of a workload that has no ready pod to go by (30s); repeat for more
    #[arg(long, value_name = "[NAMESPACE/NAME=]DURATION", value_parser = start_time)]
    start_time: Vec<(Option<String>, Period)>,
    /// How long a pod takes to exit after its preStop sleep, within its grace period, and a volume to detach
    #[arg(long, value_name = "DURATION", default_value_t = Times::DEFAULT.stop, value_parser = period_between(0, DAY))]
    stop_time: Period,
    /// How much longer a Job runs, once a drain waits for it
    #[arg(long, value_name = "DURATION", default_value_t = Times::DEFAULT.job, value_parser = period_between(0, DAY))]
    job_time: Period,
    /// How often to play the upgrade, with random variation in placement each time; by default from 64 for a small cluster down to 2
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    plays: Option<u16>,
    /// Let pods become Ready only at multiples of this, which is faster to play; by default from 0 for a small cluster up to 30s
    #[arg(long, value_name = "DURATION", value_parser = period_between(0, 60))]
    resolution: Option<Period>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ForecastFormat {
    Table,
    Wide,
    Json,
    Yaml,
    Markdown,
    Html,
}

#[derive(Clone, Copy, ValueEnum)]
enum StrategyArg {
    InPlace,
    Replace,
}

#[derive(Clone, Copy, ValueEnum)]
enum DrainerArg {
    Decant,
    Kubectl,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum OperatorArg {
    None,
    Surge,
    Gate,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum OperatorNamespaces {
    All,
    OptedIn,
}

fn added_nodes(text: &str) -> Result<(usize, Name), String> {
    let (count, node) = text.split_once(':').ok_or("expected COUNT:NODE, such as 2:node-a")?;
    match count.parse() {
        Ok(count @ 1..=MOST_NODES) => Ok((count, node_name(node)?)),
        _ => Err(format!("expected a count from 1 to {MOST_NODES} before the colon")),
    }
}

fn start_time(text: &str) -> Result<(Option<String>, Period), String> {
    let period = period_between(0, DAY);
    match text.split_once('=') {
        None => Ok((None, period(text)?)),
        Some((workload, time)) if workload.contains('/') => Ok((Some(workload.to_owned()), period(time)?)),
        Some(_) => Err("expected the workload as NAMESPACE/NAME, such as shop/web=90s".to_owned()),
    }
}

impl ForecastArgs {
    /// A name that matches nothing is an error, since the forecast would quietly be of something else.
    pub fn resolve(
        &self,
        view: &ClusterView<'_>,
        namespace: Option<&str>,
    ) -> Result<(Vec<Name>, ForecastOptions)> {
        let cluster = view.cluster;
        let (nodes, roll) = match &self.maintenance_policy {
            Some(name) => self.roll_of_policy(view, name)?,
            None => self.roll_of_flags(cluster)?,
        };
        if let Some(name) = namespace
            && cluster.get::<Namespace>("", name).is_none()
            && cluster.all_in::<Pod>(name).next().is_none()
        {
            bail!("there is no namespace named {name}");
        }
        if let Some(label) = &self.owner_label
            && !cluster.all::<Pod>().any(|pod| forecast::labelled_owner(cluster, pod, label).is_some())
        {
            bail!("no workload, pod or namespace has the label {label}, which --owner-label names");
        }
        let options = ForecastOptions {
            owner_label: self.owner_label.clone(),
            namespace: namespace.map(Name::from),
            ..ForecastOptions::new(roll)
        };
        Ok((nodes, self.assumptions.added_to(options, cluster)?))
    }

    fn roll_of_flags(&self, cluster: &ClusterState) -> Result<(Vec<Name>, RollOptions)> {
        let nodes = self.targets.resolve_or_all(cluster)?;
        let roll = self.pacing.resolve(cluster, &nodes, self.policy.options())?;
        Ok((nodes, RollOptions { selector: self.targets.selector_text(), ..roll }))
    }

    fn roll_of_policy(&self, view: &ClusterView<'_>, name: &Name) -> Result<(Vec<Name>, RollOptions)> {
        let Some(policy) = view.cluster.get::<MaintenancePolicy>("", name) else {
            bail!("there is no MaintenancePolicy named {name}; with -f, add its manifest with another -f");
        };
        let spec = policy.spec.as_ref().map_err(String::clone);
        let PolicyRoll { nodes, options, is_supposed } = spec
            .and_then(|spec| policies::as_roll(view, spec, &self.policy.options()))
            .map_err(|cause| anyhow!("cannot play MaintenancePolicy {name}: {cause}"))?;
        let which = if is_supposed { "none is due, so all that it selects" } else { "those that are due" };
        tracing::info!(
            "Playing {}: {which}. Its windows and checks are taken to be open.",
            count(nodes.len(), "node")
        );
        Ok((nodes, options))
    }
}

impl AssumptionArgs {
    fn added_to(&self, mut options: ForecastOptions, cluster: &ClusterState) -> Result<ForecastOptions> {
        options.strategy = match self.strategy {
            StrategyArg::InPlace => Strategy::InPlace,
            StrategyArg::Replace => Strategy::Replace,
        };
        options.drainer = match (self.drainer, self.operator) {
            (DrainerArg::Decant, OperatorArg::None) => Drainer::Decant,
            (DrainerArg::Decant, _) => {
                bail!("--operator is for --drainer kubectl; Decant's own drains need none")
            }
            (DrainerArg::Kubectl, OperatorArg::None) => Drainer::Kubectl,
            (DrainerArg::Kubectl, _) => Drainer::KubectlWithOperator,
        };
        options.operator.has_gate = self.operator != OperatorArg::Surge;
        options.operator.all_namespaces = self.operator_namespaces == OperatorNamespaces::All;
        options.added = self.added(cluster)?;
        options.times = self.times(cluster)?;
        options.plays = self.plays.map(usize::from);
        options.resolution = self.resolution;
        Ok(options)
    }

    fn added(&self, cluster: &ClusterState) -> Result<BTreeMap<Name, usize>> {
        let mut added = BTreeMap::new();
        for (count, node) in &self.add_nodes {
            if cluster.node(node).is_none() {
                bail!("there is no node named {node}, which --add-nodes is to copy");
            }
            *added.entry(node.clone()).or_default() += count;
        }
        Ok(added)
    }

    fn times(&self, cluster: &ClusterState) -> Result<Times> {
        let mut times =
            Times { node: self.node_time, stop: self.stop_time, job: self.job_time, ..Times::DEFAULT };
        for (workload, time) in &self.start_time {
            let Some(workload) = workload else {
                times.start = *time;
                continue;
            };
            if !cluster.all::<Pod>().any(|pod| forecast::workload_of(cluster, pod).path() == *workload) {
                bail!("no pod belongs to a workload {workload}, which --start-time names");
            }
            times.start_of.insert(workload.clone(), *time);
        }
        Ok(times)
    }
}
