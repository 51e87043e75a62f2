//! Gets from a path to text.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::fault::{Fault, MOST_BYTES, Position};

const LOG_START: &str = "==== START logs for ";
const LOG_END: &str = "==== END logs for ";
const BYTE_ORDER_MARK: char = '\u{feff}';

/// The path itself, or the JSON and YAML files below it in order.
pub(super) fn files_in(path: &Path) -> Result<Vec<PathBuf>, Fault> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    // Hidden files include the `._` companions that macOS puts in archives.
    let is_visible = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in WalkDir::new(path).min_depth(1).sort_by_file_name().into_iter().filter_entry(is_visible) {
        let path = entry.map_err(Fault::new)?.into_path();
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        if path.is_file() && matches!(extension.to_str(), Some("json" | "yaml" | "yml")) {
            files.push(path);
        }
    }
    Ok(files)
}

pub(super) fn load(path: &Path) -> Result<Vec<u8>, Fault> {
    let too_large = || Fault::new(format!("is larger than the limit of {} GiB", MOST_BYTES >> 30));
    let mut bytes = Vec::new();
    if path == "-" {
        std::io::stdin().take(MOST_BYTES + 1).read_to_end(&mut bytes).map_err(Fault::new)?;
    } else {
        let file = File::open(path).map_err(Fault::new)?;
        let size = file.metadata().map_err(Fault::new)?.len();
        if size > MOST_BYTES {
            return Err(too_large());
        }
        bytes.try_reserve_exact(size.try_into().unwrap_or(0)).map_err(Fault::new)?;
        file.take(MOST_BYTES + 1).read_to_end(&mut bytes).map_err(Fault::new)?;
    }
    if bytes.len() as u64 > MOST_BYTES { Err(too_large()) } else { Ok(bytes) }
}

pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Fault> {
    let (mut text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if text.contains(LOG_START) {
        text = without_logs(&text).into();
    }
    if is_malformed && let Some(offset) = text.find(char::REPLACEMENT_CHARACTER) {
        let fault = Fault::new("is not UTF-8 text, or UTF-16 with a byte order mark");
        return Err(fault.at(Position::of(text.as_bytes(), offset)));
    }
    // Files joined with `cat` keep a mark each.
    if text.contains(BYTE_ORDER_MARK) {
        text = text.replace(BYTE_ORDER_MARK, "").into();
    }
    Ok(text)
}

/// Empties the lines of the container logs that `kubectl cluster-info dump` puts between its lists.
fn without_logs(text: &str) -> String {
    let mut kept = String::new();
    let mut is_in_log = false;
    for line in text.split_inclusive('\n') {
        if is_in_log || line.starts_with(LOG_START) {
            // A log that does not end its last line has the closing marker follow on.
            is_in_log = !line.contains(LOG_END);
            kept.push('\n');
        } else {
            kept.push_str(line);
        }
    }
    kept
}
