//! The flags about add-ons and idle nodes.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use decant_cluster::customs::CustomKind;
use decant_model::labels::Selector;

use super::report::ReportArgs;

#[derive(Subcommand)]
pub enum BaselineCommand {
    /// Note the workloads present now as add-ons: all of them, or those in the namespaces of -n a,b
    Record {
        /// Only the workloads with these labels
        #[arg(short = 'l', long, value_name = "SELECTOR")]
        selector: Option<Selector>,
        /// Replace the baseline that there is
        #[arg(long)]
        overwrite: bool,
        #[command(flatten)]
        common: BaselineArgs,
    },
    /// Print the baseline
    Show(BaselineArgs),
    /// List the workloads that changed, came or went since the baseline
    Diff {
        /// Count only the workloads with these labels as having come
        #[arg(short = 'l', long, value_name = "SELECTOR")]
        selector: Option<Selector>,
        #[command(flatten)]
        common: BaselineArgs,
    },
}

#[derive(Args)]
pub struct BaselineArgs {
    /// Keep the baseline in this file, in place of the ConfigMap kube-system/decant-baseline
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct IdleArgs {
    /// Count custom resources of this kind as demand while they are unreconciled; repeat for more
    #[arg(long, value_name = "KIND.GROUP")]
    pub demand_kind: Vec<CustomKind>,
    #[command(flatten)]
    pub common: BaselineArgs,
}
