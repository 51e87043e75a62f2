//! Limits on a number of nodes, as `--parallel`, `spec.maxParallel` and `spec.maxAffected` say them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "IntOrString", into = "IntOrString")]
pub enum Parallel {
    Nodes(usize),
    Percent(usize),
    /// As many as the rules and the room allow, up to a third.
    Auto,
}

impl Parallel {
    pub const ONE: Self = Self::Nodes(1);

    /// The limit for a run of this many nodes. A share is rounded down, but never to nothing.
    pub fn of(self, nodes: usize) -> usize {
        match self {
            Self::Nodes(limit) => limit,
            Self::Percent(percent) => (nodes * percent / 100).max(1),
            Self::Auto => (nodes / 3).max(1),
        }
    }
}

impl FromStr for Parallel {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.strip_suffix('%').map(str::parse), text.parse()) {
            _ if text == "auto" => Ok(Self::Auto),
            (Some(Ok(percent @ 1..=100)), _) => Ok(Self::Percent(percent)),
            (None, Ok(nodes @ 1..)) => Ok(Self::Nodes(nodes)),
            _ => Err("expected a number above 0, a share from 1% to 100%, or auto"),
        }
    }
}

impl fmt::Display for Parallel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nodes(limit) => write!(f, "{limit}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Auto => f.write_str("auto"),
        }
    }
}

/// How many nodes may match a policy before it starts none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Parallel", into = "Parallel")]
pub enum Affected {
    Nodes(usize),
    Percent(usize),
}

impl Affected {
    /// A share is rounded up, so that it allows at least one node of a small pool.
    pub fn of(self, nodes: usize) -> usize {
        match self {
            Self::Nodes(limit) => limit,
            Self::Percent(percent) => (nodes * percent).div_ceil(100),
        }
    }
}

impl TryFrom<Parallel> for Affected {
    type Error = &'static str;

    fn try_from(limit: Parallel) -> Result<Self, Self::Error> {
        match limit {
            Parallel::Nodes(nodes) => Ok(Self::Nodes(nodes)),
            Parallel::Percent(percent) => Ok(Self::Percent(percent)),
            Parallel::Auto => Err("expected a number above 0, or a share from 1% to 100%"),
        }
    }
}

impl From<Affected> for Parallel {
    fn from(limit: Affected) -> Self {
        match limit {
            Affected::Nodes(nodes) => Self::Nodes(nodes),
            Affected::Percent(percent) => Self::Percent(percent),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum IntOrString {
    Int(usize),
    String(String),
}

impl TryFrom<IntOrString> for Parallel {
    type Error = &'static str;

    fn try_from(value: IntOrString) -> Result<Self, Self::Error> {
        match value {
            IntOrString::Int(nodes) => nodes.to_string().parse(),
            IntOrString::String(text) => text.parse(),
        }
    }
}

impl From<Parallel> for IntOrString {
    fn from(parallel: Parallel) -> Self {
        match parallel {
            Parallel::Nodes(limit) => Self::Int(limit),
            other => Self::String(other.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_rounded_down_but_never_to_nothing() {
        for (text, nodes, expected) in [
            ("3", 12, 3),
            ("25%", 12, 3),
            ("25%", 11, 2),
            ("25%", 3, 1),
            ("100%", 5, 5),
            ("auto", 11, 3),
            ("auto", 2, 1),
        ] {
            let parallel: Parallel = text.parse().unwrap();
            assert_eq!(parallel.of(nodes), expected, "{text} of {nodes}");
            assert_eq!(serde_json::from_value::<Parallel>(serde_json::json!(parallel)).unwrap(), parallel);
        }
        for text in ["0", "0%", "101%", "-1", "1.5", "%", "", "Auto"] {
            assert!(text.parse::<Parallel>().is_err(), "{text}");
        }
    }
}
