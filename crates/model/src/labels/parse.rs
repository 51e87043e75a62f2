//! The selector syntax of `kubectl -l`.

use std::str::FromStr;

use super::selector::{Operator, Requirement, Selector};
use super::set::Labels;
use crate::Name;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a label requirement such as key=value, key!=value, key in (a,b), key or !key")]
pub struct BadSelector(String);

impl FromStr for Selector {
    type Err = BadSelector;

    fn from_str(text: &str) -> Result<Self, BadSelector> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_list = false;
        let parts = text.split(|c| {
            in_list = (in_list || c == '(') && c != ')';
            c == ',' && !in_list
        });
        let match_expressions = parts
            .map(|part| requirement(part.trim()).ok_or_else(|| BadSelector(part.trim().to_owned())))
            .collect::<Result<_, _>>()?;
        Ok(Self { match_labels: Labels::default(), match_expressions })
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    if let Some(key) = text.strip_prefix('!') {
        return build(key.trim(), Operator::DoesNotExist, []);
    }
    let (key, rest) = text.split_at(text.find(|c| !is_word(c) && c != '/').unwrap_or(text.len()));
    let rest = rest.trim_start();
    if rest.is_empty() {
        return build(key, Operator::Exists, []);
    }
    for (word, operator) in [("in", Operator::In), ("notin", Operator::NotIn)] {
        if let Some(list) = rest.strip_prefix(word) {
            return build(key, operator, list.trim_start().strip_prefix('(')?.strip_suffix(')')?.split(','));
        }
    }
    let signs = [
        ("==", Operator::In),
        ("=", Operator::In),
        ("!=", Operator::NotIn),
        (">", Operator::Gt),
        ("<", Operator::Lt),
    ];
    let (value, operator) =
        signs.iter().find_map(|&(sign, operator)| Some((rest.strip_prefix(sign)?, operator)))?;
    if matches!(operator, Operator::Gt | Operator::Lt) {
        value.trim().parse::<i64>().ok()?;
    }
    build(key, operator, [value])
}

fn build<'a>(
    key: &str,
    operator: Operator,
    values: impl IntoIterator<Item = &'a str>,
) -> Option<Requirement> {
    let values: Vec<Name> = values.into_iter().map(|value| value.trim().into()).collect();
    let key_is_valid = match key.split_once('/') {
        Some((prefix, name)) => is_name(prefix, 253) && is_name(name, 63),
        None => is_name(key, 63),
    };
    (key_is_valid && values.iter().all(|value| value.is_empty() || is_name(value, 63))).then(|| Requirement {
        key: key.into(),
        operator,
        values,
    })
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

fn is_name(text: &str, longest: usize) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest && text.starts_with(edge) && text.ends_with(edge) && text.chars().all(is_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_match_as_kubectl_has_them() {
        let labels = Labels::from_iter([("app", "web"), ("example.com/size", "8"), ("blank", "")]);
        for (text, matches) in [
            ("", true),
            ("app=web", true),
            ("app == web, blank=", true),
            ("app!=web", false),
            ("tier!=db", true),
            ("app in (db, web),!tier", true),
            ("app notin (db,web)", false),
            ("tier", false),
            ("example.com/size>7", true),
            ("example.com/size<8", false),
        ] {
            let selector: Selector = text.parse().unwrap();
            assert_eq!(selector.matches(&labels), matches, "{text}");
            assert_eq!(selector.to_string().parse(), Ok(selector));
        }
    }

    #[test]
    fn a_malformed_selector_is_refused() {
        for text in
            ["=web", "app=web,", "app in web", "app in (a", "a b", "a=b=c", "a>b", "a/b/c", "!a=b", "é"]
        {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
