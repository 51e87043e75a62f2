//! YAML documents. Each object is turned into JSON, so that one decoder serves both.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DefaultMessageFormatter, Error, Location, MessageFormatter, Spanned};

use super::appended::Separated;
use super::contents::{Dump, Header};
use super::fault::{DEEPEST_NESTING, Fault, Position};
use super::json::{self, Source};
use crate::wire::drop_absent;

/// kubectl writes no aliases; these leave room for hand-written files and none for an expansion bomb.
const MOST_ALIASES: usize = 10_000;
const MOST_ALIASED_EVENTS: usize = 1_000_000;

#[derive(Deserialize)]
struct Document {
    items: Option<Vec<Spanned<Json>>>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// An item as compact text, which takes far less memory than its tree.
struct Json(String);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::from)
    }
}

impl From<Value> for Json {
    fn from(mut value: Value) -> Self {
        drop_absent(&mut value);
        Self(value.to_string())
    }
}

pub(super) fn read(dump: &mut Dump, text: &str) -> Result<usize, Fault> {
    let separated = Separated::new(text);
    let position = |location| separated.in_file(position(location));
    // The size of the file is limited already, and with it all that aliases do not multiply.
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        non_finite_float_policy: serde_saphyr::options::NonFiniteFloatPolicy::AsString,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_ALIASED_EVENTS },
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST_NESTING,
            max_aliases: MOST_ALIASES,
            enforce_alias_anchor_ratio: false,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_documents: usize::MAX,
            max_total_scalar_bytes: text.len().saturating_mul(2).saturating_add(64 << 20),
        },
    };
    let documents: Vec<Spanned<Document>> =
        serde_saphyr::from_multiple_with_options(&quote_overflows(&separated.text), options)
            .map_err(|error| Fault { position: error.location().map(position), message: explain(&error) })?;
    let count = documents.len();
    for Spanned { value: Document { items, rest }, referenced, .. } in documents {
        let here = |fault: Fault| fault.at(position(referenced));
        let Json(own) = Value::from(rest).into();
        let header: Header = serde_json::from_str(&own).map_err(|error| here(Fault::of_json(&error, "")))?;
        let implied = match &items {
            _ if header.is_list() => dump.open_list(&header).map_err(here)?,
            // kubectl writes a List's kind after its items.
            Some(_) if header.kind.is_empty() => {
                let fault = Fault::new("the list ends without its kind: is the file cut short?");
                return Err(fault.at(Position::of(text.as_bytes(), text.len())));
            }
            _ => {
                dump.add_object(&header, &Header::default(), &own).map_err(here)?;
                dump.place_last(|| position(referenced).line);
                continue;
            }
        };
        for Spanned { value: Json(item), referenced, .. } in items.into_iter().flatten() {
            json::add(dump, &mut Source::new(&item), &item, &implied)
                .map_err(|fault| fault.at(position(referenced)))?;
            dump.place_last(|| position(referenced).line);
        }
    }
    Ok(count)
}

/// The parser's complaint, in terms of what a dump should be.
fn explain(error: &Error) -> String {
    match error {
        Error::AliasError { error, .. } => explain(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            format!("nests deeper than the limit of {DEEPEST_NESTING} levels")
        }
        Error::Budget {
            breach: BudgetBreach::Aliases { .. } | BudgetBreach::RecordedAnchorEvents { .. },
            ..
        }
        | Error::AliasReplayLimitExceeded { .. } => {
            format!(
                "its YAML aliases expand past the limit of {MOST_ALIASES} aliases or {MOST_ALIASED_EVENTS} values"
            )
        }
        Error::DuplicateMappingKey { key, location } => {
            let key = key.as_ref().map_or("a key".to_owned(), |key| format!("the key {key:?}"));
            match location.column() {
                1 => format!("{key} comes twice; if a second object begins here, put a line `---` before it"),
                _ => format!("{key} comes twice"),
            }
        }
        Error::Unexpected { .. } => {
            "this is not a Kubernetes object; kubectl writes those with -o yaml or -o json".to_owned()
        }
        other => DefaultMessageFormatter.format_message(other).into_owned(),
    }
}

/// kubectl leaves a string such as the commit `12e34567` unquoted, since it is too large to be a number.
fn quote_overflows(text: &str) -> Cow<'_, str> {
    fn overflow(line: &str) -> Option<(&str, &str)> {
        let (key, word) = line.trim_end().rsplit_once(' ')?;
        let is_overflow =
            word.starts_with(|c: char| c.is_ascii_digit()) && word.parse().is_ok_and(f64::is_infinite);
        (is_overflow && key.ends_with([':', '-'])).then_some((key, word))
    }
    if text.lines().all(|line| overflow(line).is_none()) {
        return text.into();
    }
    let quoted =
        |line| overflow(line).map_or(Cow::from(line), |(key, word)| format!("{key} '{word}'\n").into());
    text.split_inclusive('\n').map(quoted).collect::<String>().into()
}

fn position(location: Location) -> Position {
    let number = |number: u64| number.try_into().unwrap_or(usize::MAX);
    Position { line: number(location.line()), column: number(location.column()) }
}
