mod about;
mod agent;
mod audit;
mod consent;
mod cordon;
mod drain;
mod dry_run;
mod forecast;
mod idle;
mod lint;
mod operator;
mod rebalance;
mod recover;
mod reports;
mod roll;
mod roll_report;
mod standing_budgets;
mod task;

use anyhow::{Result, bail};
use decant_model::text::count;

use self::cordon::Change;
use crate::args::{Cli, Command, ConnectionArgs, DryRun, VolumesArgs, VolumesCommand};
use crate::completion;
use crate::exit::Exit;

pub async fn run(Cli { command, connection }: Cli) -> Result<Exit> {
    let exit = dispatch(command, &connection).await?;
    match connection.fatal_warnings() {
        warnings @ 1.. if exit == Exit::Done => bail!("{} received", count(warnings, "warning")),
        _ => Ok(exit),
    }
}

async fn dispatch(command: Command, connection: &ConnectionArgs) -> Result<Exit> {
    match command {
        Command::Drain(args) if args.dry_run != DryRun::None => dry_run::run(connection, &args).await,
        Command::Cordon(args) => cordon::run(connection, &args, Change::Cordon).await,
        Command::Uncordon(args) => cordon::run(connection, &args, Change::Uncordon).await,
        Command::Drain(args) => drain::drain(connection, args).await,
        Command::Roll(args) => roll::run(connection, &args).await,
        Command::Restore(args) if args.standing_budgets => standing_budgets::delete(connection).await,
        Command::Restore(args) => drain::restore(connection, args).await,
        Command::Rebalance(args) => rebalance::run(connection, &args).await,
        Command::Plan(args) => reports::plan(connection, &args).await,
        Command::Forecast(args) => forecast::run(connection, &args).await,
        Command::Status(args) => reports::status(connection, &args).await,
        Command::Lint(args) => lint::run(connection, &args),
        Command::Budgets(args) => reports::budgets(connection, args).await,
        Command::Volumes(VolumesArgs { command: Some(_), report, .. }) if !report.files.is_empty() => {
            bail!("recover acts on the cluster itself, so it takes no -f")
        }
        Command::Volumes(VolumesArgs { command: Some(VolumesCommand::Recover(args)), .. }) => {
            recover::run(connection, args).await
        }
        Command::Volumes(args) => reports::volumes(connection, args).await,
        Command::Baseline(command) => idle::baseline(connection, command).await,
        Command::Idle(args) => idle::idle(connection, args).await,
        Command::Snapshot => reports::snapshot(connection).await,
        Command::Operator(args) => operator::run(connection, &args).await,
        Command::Agent(args) => agent::run(connection, &args).await,
        Command::OnHost { words } => agent::exec_on_host(&words),
        Command::Crds => {
            std::io::Write::write_all(&mut std::io::stdout(), decant_operator::crds()?.as_bytes())?;
            Ok(Exit::Done)
        }
        Command::Explain { code } => about::explain(code),
        Command::Version { output } => about::version(output),
        Command::Completion { shell } => {
            completion::write_script(&shell, &mut std::io::stdout())?;
            Ok(Exit::Done)
        }
    }
}
