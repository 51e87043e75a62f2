//! YAML documents. Each object is turned into JSON, so that one decoder serves both.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};
use serde_saphyr::{
    DefaultMessageFormatter, Error, ExternalMessageSource, Location, MessageFormatter, Options, Spanned,
};

use super::contents::{Dump, Header};
use super::fault::{DEEPEST_NESTING, Fault, Position};
use super::json::{self, Source};
use super::yaml_values::Json;
use crate::wire::drop_absent;

/// kubectl writes no aliases; these leave room for hand-written files and none for an expansion bomb.
const MOST_ALIASES: usize = 10_000;
const MOST_ALIASED_EVENTS: usize = 1_000_000;
/// The file is parsed again for each.
const MOST_GLUED_COMMENTS: usize = 100;

/// The fields of a document, in their order. It is several objects after `kubectl get -o yaml >> file`.
struct Document(Vec<Field>);

struct Field {
    key: Spanned<String>,
    value: Value,
    /// A list's, which stand in place of the value.
    items: Option<Vec<Spanned<Item>>>,
}

/// An object as compact text, which takes far less memory than its tree.
struct Item(String);

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Json::deserialize(deserializer).map(|Json(value)| Self::from(value))
    }
}

impl From<Value> for Item {
    fn from(mut value: Value) -> Self {
        drop_absent(&mut value);
        Self(value.to_string())
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Document {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(key) = entries.next_key::<Spanned<String>>()? {
            let (value, items) = match key.value.as_str() {
                "items" => (Value::Null, entries.next_value()?),
                _ => (entries.next_value::<Json>()?.0, None),
            };
            self.0.push(Field { key, value, items });
        }
        Ok(self)
    }
}

impl Document {
    /// Another object begins where `apiVersion` and `kind` both come again.
    fn into_objects(self) -> Vec<Vec<Field>> {
        const TYPE: [&str; 2] = ["apiVersion", "kind"];
        let last_places = TYPE.map(|key| self.0.iter().rposition(|field| field.key.value == key));
        let (mut objects, mut object) = (Vec::new(), Vec::<Field>::new());
        let mut has_seen = [false; 2];
        for (place, field) in self.0.into_iter().enumerate() {
            if let Some(which) = TYPE.iter().position(|key| field.key.value == *key) {
                if has_seen == [true; 2] && last_places.iter().all(|last| *last >= Some(place)) {
                    // kubectl sorts its keys, and a few come before `apiVersion`.
                    let early = object.iter().rev().take_while(|it| it.key.value.as_str() < TYPE[0]).count();
                    let next = object.split_off(object.len() - early);
                    objects.push(std::mem::replace(&mut object, next));
                    has_seen = [false; 2];
                }
                has_seen[which] = true;
            }
            object.push(field);
        }
        objects.push(object);
        objects
    }
}

pub(super) fn read(dump: &mut Dump, text: &str) -> Result<usize, Fault> {
    let documents = parse(text)
        .map_err(|error| Fault { position: error.location().map(position), message: explain(&error) })?;
    let count = documents.len();
    for fields in documents.into_iter().flat_map(Document::into_objects) {
        add(dump, fields, text)?;
    }
    Ok(count)
}

fn add(dump: &mut Dump, fields: Vec<Field>, text: &str) -> Result<(), Fault> {
    let Some(start) = fields.first().map(|field| position(field.key.referenced)) else { return Ok(()) };
    let here = |fault: Fault| fault.at(start);
    let (mut rest, mut items) = (Map::new(), None);
    for field in fields {
        items = field.items.or(items);
        rest.insert(field.key.value, field.value);
    }
    let Item(own) = Value::from(rest).into();
    let header: Header = serde_json::from_str(&own).map_err(|error| here(Fault::of_json(&error, "")))?;
    // kubectl writes a List's kind after its items.
    if items.is_some() && header.kind.is_empty() {
        let fault = Fault::new("the list ends without its kind: is the file cut short?");
        return Err(fault.at(Position::of(text.as_bytes(), text.len())));
    }
    if !header.is_list() {
        dump.add_object(&header, &Header::default(), &own).map_err(here)?;
        dump.place_last(|| start.line);
        return Ok(());
    }
    let implied = dump.open_list(&header).map_err(here)?;
    for Spanned { value: Item(item), referenced, .. } in items.into_iter().flatten() {
        json::add(dump, &mut Source::new(&item), &item, &implied)
            .map_err(|fault| fault.at(position(referenced)))?;
        dump.place_last(|| position(referenced).line);
    }
    Ok(())
}

/// kubectl takes a comment that follows a quote with no space, as Helm's trimming leaves it. The parser does not.
fn parse(text: &str) -> Result<Vec<Document>, Error> {
    let mut text = quote_overflows(text);
    let mut parsed = serde_saphyr::from_multiple_with_options(&text, options(text.len()));
    for _ in 0..MOST_GLUED_COMMENTS {
        let Some(offset) = parsed.as_ref().err().and_then(|error| glued_comment(error, &text)) else { break };
        text.to_mut().insert(offset, ' ');
        parsed = serde_saphyr::from_multiple_with_options(&text, options(text.len()));
    }
    parsed
}

/// Its offset in the text, if that is what the error is about.
fn glued_comment(error: &Error, text: &str) -> Option<usize> {
    let Error::ExternalMessage { source, location, .. } = error else { return None };
    let ExternalMessageSource::Parser(fault) = &**source else { return None };
    let character = usize::try_from(location.span().offset()).ok()?;
    let (offset, _) = text.char_indices().nth(character)?;
    (*fault.kind() == ErrorKind::CommentNotSeparated).then_some(offset)
}

/// The size of the file is limited already, and with it all that aliases do not multiply.
fn options(bytes: usize) -> Options {
    serde_saphyr::options! {
        strict_booleans: true,
        legacy_octal_numbers: true,
        null_as_string: true,
        with_snippet: false,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_ALIASED_EVENTS },
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST_NESTING,
            max_aliases: MOST_ALIASES,
            enforce_alias_anchor_ratio: false,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_documents: usize::MAX,
            max_total_scalar_bytes: bytes.saturating_mul(2).saturating_add(64 << 20),
        },
    }
}

/// The parser's complaint, in terms of what a dump should be.
fn explain(error: &Error) -> String {
    match error {
        Error::AliasError { error, .. } => explain(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => Fault::too_deep().message,
        Error::Budget {
            breach: BudgetBreach::Aliases { .. } | BudgetBreach::RecordedAnchorEvents { .. },
            ..
        }
        | Error::AliasReplayLimitExceeded { .. } => {
            format!(
                "its YAML aliases expand past the limit of {MOST_ALIASES} aliases or {MOST_ALIASED_EVENTS} values"
            )
        }
        Error::Unexpected { .. } => {
            "this is not a Kubernetes object; kubectl writes those with -o yaml or -o json".to_owned()
        }
        other => DefaultMessageFormatter.format_message(other).into_owned(),
    }
}

/// kubectl leaves a string such as the commit `12e34567` unquoted, since it is too large to be a number.
/// The parser would make `.inf` of it, and has no option against that.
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
