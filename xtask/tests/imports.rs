//! Cargo keeps the crates in layers. This keeps the modules inside each crate so: none imports another
//! that leads back to it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree, Visibility};
use walkdir::WalkDir;

/// A path from the crate's root, such as `["moves", "handover"]`.
type ItemPath = Vec<String>;

/// What one file names in its own crate.
#[derive(Default)]
struct Module {
    path: ItemPath,
    source: String,
    imports: Vec<ItemPath>,
    /// A re-export is no import: it only gives an item a shorter name.
    reexports: Vec<ItemPath>,
}

impl Module {
    fn parse(path: ItemPath, source: &str) -> Self {
        let mut module = Self { path, source: source.to_owned(), ..Self::default() };
        module.visit_file(&syn::parse_file(source).unwrap());
        module
    }

    fn absolute(&self, relative: &[String]) -> ItemPath {
        let mut path = self.path.clone();
        for segment in relative {
            match segment.as_str() {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "self" => {}
                _ => path.push(segment.clone()),
            }
        }
        path
    }

    fn defines(&self, name: &str) -> bool {
        let words: Vec<_> = self.source.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let keywords = ["struct", "enum", "trait", "fn", "const", "type"];
        words.windows(2).any(|pair| keywords.contains(&pair[0]) && pair[1] == name)
    }
}

fn flatten(tree: &UseTree, prefix: &[String]) -> Vec<ItemPath> {
    let with = |name: &dyn ToString| [prefix, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &with(&path.ident)),
        UseTree::Name(name) => vec![with(&name.ident)],
        UseTree::Rename(rename) => vec![with(&rename.ident)],
        UseTree::Glob(_) => vec![with(&"*")],
        UseTree::Group(group) => group.items.iter().flat_map(|item| flatten(item, prefix)).collect(),
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &ItemUse) {
        let paths = flatten(&item.tree, &[]);
        let own = paths.iter().filter(|path| ["crate", "super", "self"].contains(&path[0].as_str()));
        let own: Vec<_> = own.map(|path| self.absolute(path)).collect();
        match item.vis {
            Visibility::Inherited => self.imports.extend(own),
            _ => self.reexports.extend(own),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let segments: Vec<_> = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        let starts_at_child = self.source.contains(&format!("mod {};", segments[0]));
        if segments.len() > 1 && (starts_at_child || ["crate", "super"].contains(&segments[0].as_str())) {
            self.imports.push(self.absolute(&segments));
        }
        visit::visit_path(self, path);
    }

    /// The only inline modules are tests.
    fn visit_item_mod(&mut self, _: &ItemMod) {}

    fn visit_visibility(&mut self, _: &Visibility) {}
}

struct Crate(BTreeMap<ItemPath, Module>);

impl Crate {
    fn read(source_folder: &Path) -> Self {
        let mut modules = BTreeMap::new();
        for entry in WalkDir::new(source_folder) {
            let file = entry.unwrap().into_path();
            let relative = file.strip_prefix(source_folder).unwrap().with_extension("");
            let mut path: ItemPath =
                relative.iter().map(|part| part.to_string_lossy().into_owned()).collect();
            path.pop_if(|last| last == "mod" || last == "lib");
            if file.extension() == Some("rs".as_ref()) && !path.contains(&"tests".to_owned()) {
                let source = std::fs::read_to_string(&file).unwrap();
                modules.insert(path.clone(), Module::parse(path, &source));
            }
        }
        Self(modules)
    }

    /// The module that defines an item, through any re-exports.
    fn home_of(&self, item: &[String]) -> Option<&ItemPath> {
        let module = (0..=item.len()).rev().find_map(|length| self.0.get(&item[..length]))?;
        let Some(name) = item.get(module.path.len()) else { return Some(&module.path) };
        for reexport in &module.reexports {
            let (last, from) = reexport.split_last()?;
            let is_source =
                last == name || last == "*" && self.0.get(from).is_some_and(|from| from.defines(name));
            if is_source && from != module.path {
                return self.home_of(&[from, std::slice::from_ref(name)].concat());
            }
        }
        Some(&module.path)
    }

    /// Each module whose imports lead back to it.
    fn modules_in_circles(&self) -> Vec<String> {
        let imported_by = |path: &ItemPath| -> BTreeSet<&ItemPath> {
            let homes = self.0[path].imports.iter().filter_map(|item| self.home_of(item));
            homes.filter(|home| *home != path).collect()
        };
        let imports: BTreeMap<_, _> = self.0.keys().map(|path| (path, imported_by(path))).collect();
        let leads_back = |start: &&ItemPath| {
            let mut reached = BTreeSet::new();
            let mut pending = Vec::from_iter(&imports[start]);
            while let Some(next) = pending.pop() {
                if reached.insert(*next) {
                    pending.extend(&imports[next]);
                }
            }
            reached.contains(start)
        };
        self.0.keys().filter(leads_back).map(|path| path.join("::")).collect()
    }
}

#[test]
fn a_circle_is_found_through_a_reexport() {
    let files = [
        ("", "mod a; mod b; mod c; pub use self::a::A;"),
        ("a", "pub struct A(crate::b::B);"),
        ("b", "use crate::A; pub struct B;"),
        ("c", "use crate::A;"),
    ];
    let modules = files.map(|(name, source)| {
        let path: ItemPath = name.split_whitespace().map(str::to_owned).collect();
        (path.clone(), Module::parse(path, source))
    });
    assert_eq!(Crate(modules.into()).modules_in_circles(), ["a", "b"]);
}

#[test]
fn no_modules_import_each_other() {
    let mut circles = BTreeMap::new();
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates").read_dir().unwrap() {
        let entry = entry.unwrap();
        let modules = Crate::read(&entry.path().join("src")).modules_in_circles();
        if !modules.is_empty() {
            circles.insert(entry.file_name(), modules);
        }
    }
    assert_eq!(circles, BTreeMap::new());
}
