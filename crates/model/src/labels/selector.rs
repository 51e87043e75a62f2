//! Label selectors.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::set::Labels;
use crate::Name;
use crate::text::join;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// Newer than this program. It matches nothing.
    #[serde(other)]
    Unknown,
}

/// One condition on one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    #[serde(alias = "scopeName")]
    #[schemars(with = "String")]
    pub key: Name,
    #[schemars(with = "String", extend("enum" = ["In", "NotIn", "Exists", "DoesNotExist"]))]
    pub operator: Operator,
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub values: Vec<Name>,
}

impl Requirement {
    pub fn equals(key: &Name, value: &Name) -> Self {
        Self { key: key.clone(), operator: Operator::In, values: vec![value.clone()] }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key))
    }

    /// Whether a label with this value, or an absent one, meets the condition.
    pub fn accepts(&self, value: Option<&Name>) -> bool {
        let listed = || value.is_some_and(|value| self.values.contains(value));
        let order = || Some(value?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
            Operator::Unknown => false,
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, join(&self.values, ","));
        match self.operator {
            Operator::In if self.values.len() == 1 => write!(f, "{key}={values}"),
            Operator::In | Operator::Unknown => write!(f, "{key} in ({values})"),
            Operator::NotIn => write!(f, "{key} notin ({values})"),
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            Operator::Gt => write!(f, "{key}>{values}"),
            Operator::Lt => write!(f, "{key}<{values}"),
        }
    }
}

/// A label selector. The empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    #[schemars(with = "std::collections::BTreeMap<String, String>")]
    pub match_labels: Labels,
    pub match_expressions: Vec<Requirement>,
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        labels.contains_all(&self.match_labels) && self.match_expressions.iter().all(|it| it.matches(labels))
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Each key that a match must carry, with the values it may have. Indexes narrow a search by one.
    pub fn anchors(&self) -> impl Iterator<Item = (&Name, &[Name])> {
        let listed = self.match_expressions.iter().filter(|it| it.operator == Operator::In);
        (self.match_labels.iter().map(|(key, value)| (key, std::slice::from_ref(value))))
            .chain(listed.map(|it| (&it.key, it.values.as_slice())))
    }

    /// Every key and value that it names, whether to select them or to leave them out.
    pub fn mentioned_labels(&self) -> impl Iterator<Item = (&Name, &Name)> {
        let listed =
            self.match_expressions.iter().flat_map(|it| it.values.iter().map(|value| (&it.key, value)));
        self.match_labels.iter().map(|(key, value)| (key, value)).chain(listed)
    }
}

impl From<Labels> for Selector {
    fn from(match_labels: Labels) -> Self {
        Self { match_labels, match_expressions: Vec::new() }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equalities = self.match_labels.iter().map(|(key, value)| Requirement::equals(key, value));
        f.write_str(&join(equalities.chain(self.match_expressions.iter().cloned()), ","))
    }
}
