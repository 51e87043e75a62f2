//! JSON documents, one after another. Items are decoded straight from the text.

use decant_model::objects::Object;
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::contents::{self, Dump, Header};
use super::fault::{DEEPEST_NESTING, Fault, Position};

/// A decoded pod shares nothing with its siblings until it is stored, so only so many are decoded ahead.
const DECODED_AT_ONCE: usize = 1024;

#[derive(Deserialize)]
struct Items<'a> {
    #[serde(borrow)]
    items: Option<&'a RawValue>,
}

/// A text that is read from start to end, and that says where its slices are.
pub(super) struct Source<'t> {
    text: &'t [u8],
    /// Lines are counted on from here, so that placing every object takes one pass.
    counted_to: usize,
    line: usize,
    /// How many lists the slice that is being read is in.
    open_lists: usize,
}

impl<'t> Source<'t> {
    pub fn new(text: &'t str) -> Self {
        Self { text: text.as_bytes(), counted_to: 0, line: 1, open_lists: 0 }
    }

    fn offset_of(&self, slice: &str) -> usize {
        slice.as_ptr().addr().saturating_sub(self.text.as_ptr().addr())
    }

    /// Slices must be asked about in their order.
    fn line_of(&mut self, slice: &str) -> usize {
        let offset = self.offset_of(slice);
        let passed = self.text.get(self.counted_to..offset).unwrap_or_default();
        self.line += passed.iter().filter(|byte| **byte == b'\n').count();
        self.counted_to = offset;
        self.line
    }

    /// Turns a fault's position within a slice into one within the whole text.
    fn locate(&self, slice: &str, fault: Fault) -> Fault {
        let start = Position::of(self.text, self.offset_of(slice));
        let position = match fault.position {
            Some(Position { line: line @ 2.., column }) => Position { line: start.line + line - 1, column },
            Some(within) => Position { column: start.column + within.column.saturating_sub(1), ..start },
            None => start,
        };
        fault.at(position)
    }
}

/// `None` if the text only begins as JSON does, like KYAML or JSON documents between `---`.
pub(super) fn read(dump: &mut Dump, text: &str) -> Option<Result<usize, Fault>> {
    let documents: Vec<&RawValue> = match serde_json::Deserializer::from_str(text).into_iter().collect() {
        Ok(documents) => documents,
        Err(error) if error.is_eof() => return Some(Err(Fault::of_json(&error, ""))),
        Err(_) => return None,
    };
    let mut source = Source::new(text);
    let added = documents.iter().try_for_each(|it| add(dump, &mut source, it.get(), &Header::default()));
    Some(added.map(|()| documents.len()))
}

/// `json` is a slice of the source: an object, a list of them, or a bare array as `jq .items` gives.
pub(super) fn add(
    dump: &mut Dump,
    source: &mut Source<'_>,
    json: &str,
    implied: &Header,
) -> Result<(), Fault> {
    let parse_fault = |error: serde_json::Error| source.locate(json, Fault::of_json(&error, ""));
    if json.starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(json).map_err(parse_fault)?;
        if source.open_lists == DEEPEST_NESTING {
            return Err(source.locate(json, Fault::too_deep()));
        }
        source.open_lists += 1;
        items.chunks(DECODED_AT_ONCE).try_for_each(|items| add_items(dump, source, items, implied))?;
        source.open_lists -= 1;
        return Ok(());
    }
    if !json.starts_with('{') {
        return Err(source.locate(json, Fault::new("this is not a Kubernetes object")));
    }
    let header: Header = serde_json::from_str(json).map_err(parse_fault)?;
    if !header.is_list() {
        dump.add_object(&header, implied, json).map_err(|fault| source.locate(json, fault))?;
        dump.place_last(|| source.line_of(json));
        return Ok(());
    }
    let implied = dump.open_list(&header).map_err(|fault| source.locate(json, fault))?;
    let Items { items } = serde_json::from_str(json).map_err(parse_fault)?;
    items.map_or(Ok(()), |items| add(dump, source, items.get(), &implied))
}

/// Decodes the ordinary items on every core. Any other, such as one with a fault, is left to [`add`].
fn add_items(
    dump: &mut Dump,
    source: &mut Source<'_>,
    items: &[&RawValue],
    implied: &Header,
) -> Result<(), Fault> {
    let is_linted = dump.documents.is_some();
    let decode_ordinary = |item: &&RawValue| -> Option<Object> {
        if is_linted || !item.get().starts_with('{') {
            return None;
        }
        let header: Header = serde_json::from_str(item.get()).ok()?;
        contents::decode(header.or(implied).stored_kind()?, item.get()).ok()
    };
    let decoded: Vec<_> = items.par_iter().map(decode_ordinary).collect();
    for (item, object) in items.iter().zip(decoded) {
        match object {
            Some(object) => dump.store(object),
            None => add(dump, source, item.get(), implied)?,
        }
    }
    Ok(())
}
