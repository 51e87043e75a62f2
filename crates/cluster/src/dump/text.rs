//! Gets from a path to clean UTF-8, however the file was saved.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Fault, MOST_BYTES, Position};

/// The path itself, or the JSON and YAML files below it in order.
pub(super) fn files_in(path: &Path) -> Result<Vec<PathBuf>, Fault> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path).map_err(Fault::new)? {
        let entry = entry.map_err(Fault::new)?;
        let extension =
            entry.path().extension().map(|it| it.to_string_lossy().to_lowercase()).unwrap_or_default();
        // Hidden files include the `._` companions that macOS puts in archives.
        if entry.file_name().to_string_lossy().starts_with('.') {
            continue;
        }
        // The entry's own type, so that a link to a folder cannot make a loop.
        if entry.file_type().map_err(Fault::new)?.is_dir() {
            files.extend(files_in(&entry.path())?);
        } else if matches!(extension.as_str(), "json" | "yaml" | "yml") && entry.path().is_file() {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

pub(super) fn load(path: &Path) -> Result<String, Fault> {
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
    if bytes.len() as u64 > MOST_BYTES { Err(too_large()) } else { decode(bytes) }
}

pub(super) fn decode(bytes: Vec<u8>) -> Result<String, Fault> {
    let mut bytes = match bytes[..] {
        [0x1f, 0x8b, ..] => return Err(Fault::new("is compressed; pipe it through gunzip into `-f -`")),
        [0xff, 0xfe, ..] | [1..=255, 0, _, 0, ..] => utf16(&bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=255, 0, _, ..] => utf16(&bytes, u16::from_be_bytes)?,
        _ => bytes,
    };
    blank_logs(&mut bytes);
    let mut text = String::from_utf8(bytes).map_err(|error| {
        Fault::new("is not UTF-8 or UTF-16 text")
            .at(Position::of(error.as_bytes(), error.utf8_error().valid_up_to()))
    })?;
    // Files joined with `cat` keep a byte order mark each.
    if text.contains('\u{feff}') {
        text.retain(|c| c != '\u{feff}');
    }
    Ok(text)
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Vec<u8>, Fault> {
    let (pairs, rest) = bytes.as_chunks();
    let text: String =
        char::decode_utf16(pairs.iter().copied().map(unit)).map(|c| c.unwrap_or('\u{fffd}')).collect();
    match rest {
        [] => Ok(text.into_bytes()),
        _ => Err(Fault::new("ends in the middle of a UTF-16 character")
            .at(Position::of(text.as_bytes(), text.len()))),
    }
}

/// Blanks the container logs that `kubectl cluster-info dump` puts between its lists, keeping line numbers.
fn blank_logs(bytes: &mut [u8]) {
    const START: &[u8] = b"==== START logs for ";
    const END: &[u8] = b"==== END logs for ";
    let mut in_log = false;
    for line in bytes.split_mut(|byte| *byte == b'\n') {
        if in_log || line.starts_with(START) {
            // A log that does not end its last line has the closing marker follow on.
            in_log = !line.windows(END.len()).any(|window| window == END);
            line.fill(b' ');
        }
    }
}
