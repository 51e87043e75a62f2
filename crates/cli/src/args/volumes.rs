//! The flags about stranded claims.

use clap::{Args, Subcommand};
use decant_model::Name;
use decant_model::policy::Policy;
use decant_model::time::Period;
use decant_rules::stranded::Limits;

use super::report::ReportArgs;
use super::values::{claim_name, positive_period};

#[derive(Args)]
pub struct VolumesArgs {
    #[command(subcommand)]
    pub command: Option<VolumesCommand>,
    /// Look at every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    #[command(flatten)]
    pub report: ReportArgs,
    #[command(flatten)]
    pub limits: VolumeLimits,
}

#[derive(Subcommand)]
pub enum VolumesCommand {
    /// Abandon a stranded claim's data, so that its member starts empty on another node
    Recover(RecoverArgs),
}

#[derive(Args)]
pub struct RecoverArgs {
    /// The claim, as NAME or pvc/NAME
    #[arg(value_name = "CLAIM", value_parser = claim_name)]
    pub claim: Name,
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
    /// Go on even if the member may have led, or too few others are Ready
    #[arg(long)]
    pub force: bool,
    /// Say what would be abandoned, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// How long to follow the member until it is Ready
    #[arg(long, value_name = "DURATION", default_value_t = Policy::default().ready_timeout, value_parser = positive_period)]
    pub ready_timeout: Period,
}

#[derive(Args)]
pub struct VolumeLimits {
    /// How long a node must have been missing before the volumes controller replaces its claims
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = positive_period)]
    volume_grace: Period,
    /// The most members that the volumes controller recovers in an hour; more lost nodes than this stop it
    #[arg(long, value_name = "N", default_value_t = 3)]
    volume_recoveries_per_hour: usize,
}

impl VolumeLimits {
    pub fn limits(&self) -> Limits {
        Limits { grace: self.volume_grace, per_hour: self.volume_recoveries_per_hour }
    }
}
