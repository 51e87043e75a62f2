//! Who reads a remedy, which decides how its commands and settings are spelled.

use decant_model::objects::{Kind, NodeDrain, ObjectRef, Stored};
use decant_model::text::shell_word;

use super::setting::Setting;

#[derive(Clone, Debug)]
pub enum Reader {
    Terminal(Terminal),
    /// Whoever looks at this NodeDrain or MaintenancePolicy, or at its Events. A setting goes into its spec.
    Resource(ObjectRef),
    /// Whoever looks at what the operator does by itself.
    Operator,
}

/// How a person ran Decant.
#[derive(Clone, Debug)]
pub struct Terminal {
    /// Such as `decant` or `kubectl decant`.
    pub program: String,
    /// The flags that chose the cluster and the user. A command without them would act on another cluster.
    pub connection: Vec<String>,
    /// All that followed the program's name, if it was a drain.
    pub drain: Option<Vec<String>>,
    /// A roll is never spelled out, since its commands can hold secrets and line breaks.
    pub is_roll: bool,
}

impl Default for Terminal {
    fn default() -> Self {
        Self { program: "decant".to_owned(), connection: Vec::new(), drain: None, is_roll: false }
    }
}

impl Reader {
    /// A NodeDrain that a policy has made is changed by changing that policy.
    pub fn of_node_drain(drain: &NodeDrain) -> Self {
        Self::Resource(match drain.policy() {
            Some(name) => ObjectRef::cluster_wide(Kind::MaintenancePolicy, name),
            None => drain.reference(),
        })
    }

    /// `arguments` are quoted for a shell already.
    pub fn decant(&self, arguments: &str) -> String {
        match self {
            // kubectl takes no flags before a plugin's name.
            Self::Terminal(terminal) => {
                format!("{} {arguments}{}", terminal.program, words(&terminal.connection))
            }
            Self::Resource(_) | Self::Operator => format!("decant {arguments}"),
        }
    }

    pub(super) fn kubectl(&self, arguments: &str) -> String {
        match self {
            Self::Terminal(terminal) => format!("kubectl{} {arguments}", words(&terminal.connection)),
            Self::Resource(_) | Self::Operator => format!("kubectl {arguments}"),
        }
    }

    /// The drain that was run, with all its flags.
    pub(super) fn same_drain(&self) -> Option<String> {
        let Self::Terminal(terminal) = self else { return None };
        Some(format!("{}{}", terminal.program, words(terminal.drain.as_ref()?)))
    }

    /// The setting, as part of a sentence.
    pub(super) fn name(&self, setting: Setting) -> String {
        let (field, value) = setting.field();
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match self {
            Self::Terminal(_) => setting.flag(),
            Self::Resource(_) => format!("spec.{field}: {value}"),
            Self::Operator if setting == Setting::Hooks => {
                "its namespace in the chart value hooks.namespaces".to_owned()
            }
            Self::Operator => format!("the chart value policy.{field}={value}"),
        }
    }
}

/// Each after a space.
fn words(all: &[String]) -> String {
    all.iter().map(|word| format!(" {}", shell_word(word))).collect()
}
