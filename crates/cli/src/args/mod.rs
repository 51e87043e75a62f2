//! Every command and flag.

mod agent;
mod commands;
mod connection;
mod examples;
mod forecast;
mod help;
mod idle;
mod lint;
mod operator;
mod pacing;
mod policy;
mod rebalance;
mod report;
mod roll;
pub mod spelling;
mod targets;
mod timing;
pub mod unused;
mod values;
mod volumes;

use clap::CommandFactory;

pub use self::agent::{AgentArgs, HostCommand};
pub use self::commands::{BudgetsArgs, Cli, Command, CordonArgs, DrainArgs, DryRun, PlanArgs, RestoreArgs};
pub use self::connection::ConnectionArgs;
pub use self::forecast::{ForecastArgs, ForecastFormat};
pub use self::idle::{BaselineArgs, BaselineCommand, IdleArgs};
pub use self::lint::{LintArgs, LintFormat};
pub use self::operator::OperatorArgs;
pub use self::rebalance::RebalanceArgs;
pub use self::report::{Format, ReportArgs};
pub use self::roll::{ReportFile, ReportFormat, RollArgs};
pub use self::targets::Targets;
pub use self::volumes::{RecoverArgs, VolumesArgs, VolumesCommand};

pub fn definition() -> clap::Command {
    examples::add_to(help::arrange(Cli::command()), "")
}
