//! Every command and flag.

mod commands;
mod idle;
mod operator;
mod policy;
mod report;
mod targets;
mod values;
mod volumes;

pub use self::commands::{
    BudgetsArgs, Cli, Command, ConnectionArgs, DrainArgs, DryRun, PlanArgs, RestoreArgs,
};
pub use self::idle::{BaselineArgs, BaselineCommand, IdleArgs};
pub use self::operator::OperatorArgs;
pub use self::report::{Format, ReportArgs};
pub use self::volumes::{RecoverArgs, VolumesArgs, VolumesCommand};
