//! Reads the files that a user names.

use std::path::{Path, PathBuf};

use decant_model::state::Scope;

use super::contents::Dump;
use super::fault::{DumpError, Fault};
use super::{json, text, yaml};
use crate::customs::CustomKind;
use crate::owners;

/// Each path is a file, a folder or `-`. Where an object comes twice, the later one counts.
pub fn read(paths: &[PathBuf], customs: &[CustomKind]) -> Result<Dump, DumpError> {
    let mut dump =
        Dump { customs: customs.iter().map(|kind| (kind.clone(), Vec::new())).collect(), ..Dump::default() };
    add_files(&mut dump, paths)?;
    dump.note_left_out_pods();
    let referenced = owners::referenced(&dump.cluster, &Scope::All);
    for owner in
        std::mem::take(&mut dump.scalable).into_iter().filter(|it| referenced.contains_key(&it.meta().uid))
    {
        dump.cluster.apply(owner);
    }
    Ok(dump)
}

pub(super) fn add_files(dump: &mut Dump, paths: &[PathBuf]) -> Result<(), DumpError> {
    for path in paths {
        let name =
            |path: &Path| if path == "-" { "standard input".to_owned() } else { path.display().to_string() };
        let in_file = |path: &Path, fault| DumpError { file: name(path), fault };
        let mut documents = 0;
        for file in text::files_in(path).map_err(|fault| in_file(path, fault))? {
            if let Some(documents) = &mut dump.documents {
                documents.file = name(&file);
            }
            documents += text::load(&file)
                .and_then(|bytes| add_text(dump, &text::decode(&bytes)?))
                .map_err(|fault| in_file(&file, fault))?;
        }
        if documents == 0 {
            return Err(in_file(path, Fault::new("holds no Kubernetes objects")));
        }
    }
    Ok(())
}

/// A text file, however an editor or a shell saved it.
pub fn read_text(path: &Path) -> Result<String, DumpError> {
    text::load(path)
        .and_then(|bytes| Ok(text::decode(&bytes)?.into_owned()))
        .map_err(|fault| DumpError { file: path.display().to_string(), fault })
}

/// Returns how many documents it held.
pub(super) fn add_text(dump: &mut Dump, text: &str) -> Result<usize, Fault> {
    let may_be_json = text.trim_start().starts_with(['{', '[']);
    may_be_json.then(|| json::read(dump, text)).flatten().unwrap_or_else(|| yaml::read(dump, text))
}
