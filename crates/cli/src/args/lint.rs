//! The flags of `decant lint`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use decant_rules::finding::Severity;
use decant_rules::lint::Drainer;

#[derive(Args)]
pub struct LintArgs {
    /// The manifests: a file, a folder or -; repeat for more
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// Whose drain to judge by
    #[arg(long, value_name = "TOOL", default_value = "kubectl")]
    drainer: DrainerArg,
    /// Exit with 3 if a finding is at least this grave
    #[arg(long, value_name = "SEVERITY", default_value = "blocking")]
    fail_on: FailOn,
    /// Output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    pub output: LintFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum DrainerArg {
    Kubectl,
    Decant,
}

#[derive(Clone, Copy, ValueEnum)]
enum FailOn {
    Blocking,
    Warning,
    Info,
    Never,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LintFormat {
    Table,
    Json,
    Yaml,
    Sarif,
}

impl LintArgs {
    pub fn drainer(&self) -> Drainer {
        match self.drainer {
            DrainerArg::Kubectl => Drainer::Kubectl,
            DrainerArg::Decant => Drainer::Decant,
        }
    }

    pub fn fails_on(&self, severity: Severity) -> bool {
        match self.fail_on {
            FailOn::Blocking => severity >= Severity::Blocking,
            FailOn::Warning => severity >= Severity::Warning,
            FailOn::Info => true,
            FailOn::Never => false,
        }
    }
}
