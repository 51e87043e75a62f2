//! The manual's links resolve, and the part that a newcomer reads stays short.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use walkdir::WalkDir;

const MOST_WORDS: usize = 9_000;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").canonicalize().unwrap()
}

fn files_in(places: &[&str]) -> Vec<PathBuf> {
    let entries = places.iter().flat_map(|place| WalkDir::new(root().join(place))).map(Result::unwrap);
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

fn pages() -> Vec<PathBuf> {
    let mut files = files_in(&["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs"]);
    files.retain(|file| file.extension().is_some_and(|it| it == "md"));
    files
}

fn links_in(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let target = |event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url.to_string()),
        _ => None,
    };
    Parser::new_ext(&text, Options::ENABLE_TABLES).filter_map(target).collect()
}

/// As GitHub makes them from the headings.
fn anchors_in(page: &Path) -> BTreeSet<String> {
    let (mut anchors, mut words) = (BTreeSet::new(), String::new());
    for event in Parser::new(&fs::read_to_string(page).unwrap()) {
        match event {
            Event::Start(Tag::Heading { .. }) => words.clear(),
            Event::Text(text) | Event::Code(text) => words += &text,
            Event::End(TagEnd::Heading(_)) => {
                let kept =
                    words.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
                anchors.insert(kept.replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

/// The file that a link leads to, if that exists and has the link's anchor.
fn resolve(page: &Path, link: &str) -> Option<PathBuf> {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let file =
        if path.is_empty() { page.to_owned() } else { page.parent()?.join(path).canonicalize().ok()? };
    (anchor.is_empty() || anchors_in(&file).contains(anchor)).then_some(file)
}

#[test]
fn every_link_in_the_manual_resolves() {
    let mut broken = Vec::new();
    for page in pages() {
        let links = links_in(&page).into_iter().filter(|link| resolve(&page, link).is_none());
        broken.extend(links.map(|link| format!("{}: {link}", page.display())));
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn a_link_to_a_missing_page_or_heading_does_not_resolve() {
    let readme = root().join("README.md");
    assert!(resolve(&readme, "docs/start.md#drain-a-node").is_some());
    assert!(resolve(&readme, "docs/start.md#drain-a-pod").is_none());
    assert!(resolve(&readme, "docs/begin.md").is_none());
}

/// All that the program and the chart can print is in these files.
#[test]
fn every_page_that_the_program_or_the_chart_names_exists() {
    let mut broken = Vec::new();
    for file in files_in(&["crates", "deploy"]) {
        let text = fs::read_to_string(&file).unwrap_or_default();
        for (start, _) in text.match_indices("docs/") {
            let link =
                text[start..].split(|c: char| !c.is_alphanumeric() && !"/#-_.".contains(c)).next().unwrap();
            if resolve(&root().join("README.md"), link.trim_end_matches('.')).is_none() {
                broken.push(format!("{}: {link}", file.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_index_lists_every_page() {
    let index = root().join("docs/README.md");
    let listed: BTreeSet<PathBuf> =
        links_in(&index).iter().filter_map(|link| resolve(&index, link)).collect();
    let is_missing =
        |page: &PathBuf| page.starts_with(root().join("docs")) && *page != index && !listed.contains(page);
    assert_eq!(pages().into_iter().filter(is_missing).collect::<Vec<_>>(), Vec::<PathBuf>::new());
}

#[test]
fn the_start_the_guides_and_the_concepts_are_short() {
    let files = files_in(&["docs/README.md", "docs/start.md", "docs/guides", "docs/concepts"]);
    let words: usize =
        files.iter().map(|file| fs::read_to_string(file).unwrap().split_whitespace().count()).sum();
    assert!(words <= MOST_WORDS, "{words}");
}
