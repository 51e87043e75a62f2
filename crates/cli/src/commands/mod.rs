mod drain;
mod idle;
mod operator;
mod recover;
mod reports;

use anyhow::{Result, bail};
use decant_core::Name;
use decant_core::cluster::Cluster;
use decant_core::model::{Kind, Node};
use decant_core::text::join;

use crate::Exit;
use crate::args::{Cli, Command, DryRun, PlanArgs, ReportArgs, Targets, VolumesArgs, VolumesCommand};

pub async fn run(Cli { command, connection }: Cli) -> Result<Exit> {
    match command {
        Command::Drain(args) if args.dry_run != DryRun::None => {
            let report = ReportArgs { files: Vec::new(), output: args.output };
            reports::plan(
                &connection,
                PlanArgs { targets: args.targets, all: false, report, policy: args.policy },
            )
            .await
        }
        Command::Drain(args) => drain::drain(&connection, args).await,
        Command::Restore(args) => drain::restore(&connection, args).await,
        Command::Plan(args) => reports::plan(&connection, args).await,
        Command::Budgets(args) => reports::budgets(&connection, args).await,
        Command::Volumes(VolumesArgs { command: Some(VolumesCommand::Recover(args)), .. }) => {
            recover::run(&connection, args).await
        }
        Command::Volumes(args) => reports::volumes(&connection, args).await,
        Command::Baseline(command) => idle::baseline(&connection, command).await,
        Command::Idle(args) => idle::idle(&connection, args).await,
        Command::Snapshot => reports::snapshot(&connection).await,
        Command::Operator(args) => operator::run(&connection, &args).await,
        Command::Crds => {
            std::io::Write::write_all(&mut std::io::stdout(), decant_operator::crds()?.as_bytes())?;
            Ok(Exit::Done)
        }
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut crate::command(), "decant", &mut script);
            std::io::Write::write_all(&mut std::io::stdout(), &script)?;
            Ok(Exit::Done)
        }
    }
}

impl Targets {
    /// The nodes meant, once each, in the order given.
    fn resolve(&self, cluster: &Cluster) -> Result<Vec<Name>> {
        if let Some(selector) = &self.selector {
            let matching = cluster.all::<Node>().filter(|node| selector.matches(&node.meta.labels));
            let names: Vec<_> = matching.map(|node| node.meta.name.clone()).collect();
            if names.is_empty() {
                bail!("no node has the labels {selector}");
            }
            return Ok(names);
        }
        // Without the nodes themselves, their pods can still vouch for a name.
        let is_vouched_for = |name: &Name| {
            !cluster.knows(Kind::Node, &Name::default()) && cluster.pods_on(name).next().is_some()
        };
        let unknown: Vec<_> =
            self.nodes.iter().filter(|name| cluster.node(name).is_none() && !is_vouched_for(name)).collect();
        if !unknown.is_empty() {
            bail!("there is no node named {}; `kubectl get nodes` lists them", join(unknown, " or "));
        }
        let mut seen = std::collections::HashSet::new();
        Ok(self.nodes.iter().filter(|name| seen.insert(*name)).cloned().collect())
    }
}
