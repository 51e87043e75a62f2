mod drain;
mod idle;
mod operator;
mod recover;
mod reports;

use anyhow::Result;
use clap::CommandFactory;

use crate::args::{Cli, Command, DryRun, PlanArgs, ReportArgs, VolumesArgs, VolumesCommand};
use crate::exit::Exit;

pub async fn run(Cli { command, connection }: Cli) -> Result<Exit> {
    match command {
        Command::Drain(args) if args.dry_run != DryRun::None => {
            let report = ReportArgs { files: Vec::new(), output: args.output };
            let options = args.options();
            let args = PlanArgs { targets: args.targets, all: false, report, policy: args.policy };
            reports::plan(&connection, args, &options).await
        }
        Command::Drain(args) => drain::drain(&connection, args).await,
        Command::Restore(args) => drain::restore(&connection, args).await,
        Command::Plan(args) => {
            let options = args.policy.options();
            reports::plan(&connection, args, &options).await
        }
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
            clap_complete::generate(shell, &mut Cli::command(), "decant", &mut script);
            std::io::Write::write_all(&mut std::io::stdout(), &script)?;
            Ok(Exit::Done)
        }
    }
}
