//! The architecture page lists the folders of each crate, lowest layer first, and the sources agree.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const ENTRIES_MAX: usize = 14;
const CRATES: [&str; 2] = ["sinks/src", "engine/src"];

fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

fn entries(dir: &Path) -> BTreeSet<PathBuf> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The entries of `src` in the order of the page, where each has a row that starts with its path.
fn layers(src: &str) -> Vec<String> {
    let page = fs::read_to_string(root().join("docs/internals/architecture.md")).unwrap();
    let rows = page.lines().filter_map(|line| line.strip_prefix(&format!("| `{src}/")));
    rows.map(|row| row.split('`').next().unwrap().to_owned()).collect()
}

/// The code of every module under `path`, without comments and tests.
fn modules(path: &Path, name: &str, found: &mut Vec<(String, String)>) {
    if path.is_dir() {
        for entry in entries(path) {
            match entry.file_stem().unwrap().to_str().unwrap() {
                "tests" => {}
                "mod" => modules(&entry, name, found),
                stem => modules(&entry, &format!("{name}::{stem}"), found),
            }
        }
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        let text = fs::read_to_string(path).unwrap();
        let code = text.lines().take_while(|line| *line != "mod tests {");
        let code = Vec::from_iter(code.filter(|line| !line.trim_start().starts_with("//")));
        found.push((name.into(), code.join("\n")));
    }
}

/// Spells out the path at the start of `text`, which may end in a list such as `a::{b, c::D}`.
fn expand(text: &str) -> Vec<String> {
    let end = text.find(|it: char| !it.is_alphanumeric() && !"_:".contains(it));
    let (path, rest) = text.split_at(end.unwrap_or(text.len()));
    let Some(list) = rest.strip_prefix('{').filter(|_| path.ends_with("::")) else {
        return vec![path.into()];
    };
    let items = list.split('}').next().unwrap().split(',').map(str::trim);
    items.filter(|item| !item.is_empty()).map(|item| format!("{path}{item}")).collect()
}

/// Each module of a crate, with the full path of something of that crate that it uses.
fn uses(src: &str) -> BTreeSet<(String, String)> {
    let lib = fs::read_to_string(root().join(src).join("lib.rs")).unwrap();
    let exported = Vec::from_iter(lib.split("\npub use ").skip(1).flat_map(expand));
    let (mut found, mut uses) = (Vec::new(), BTreeSet::new());
    modules(&root().join(src), "crate", &mut found);
    found.retain(|(module, _)| !module.starts_with("crate::bin") && module != "crate::lib");
    for (module, code) in found {
        let starts = code.match_indices("crate::").chain(code.match_indices("super::"));
        let starts = starts.filter(|(start, _)| !code[..*start].ends_with("::"));
        for path in starts.flat_map(|(start, _)| expand(&code[start..])) {
            let (mut base, mut rest) = (module.as_str(), path.as_str());
            while let Some(below) = rest.strip_prefix("super::") {
                (base, rest) = (base.rsplit_once("::").unwrap().0, below);
            }
            let path = if rest == path { path.clone() } else { format!("{base}::{rest}") };
            let path = path.strip_prefix("crate::").unwrap();
            let first = format!("::{}", path.split("::").next().unwrap());
            let is_module = |it: &str| root().join(src).join(it).exists();
            let export = exported.iter().find(|it| it.ends_with(&first) && !is_module(&first[2..]));
            uses.insert((module["crate::".len()..].into(), export.map_or(path, |it| it).into()));
        }
    }
    assert!(uses.len() > 100, "only {} uses were found in {src}", uses.len());
    uses
}

#[test]
fn the_architecture_page_lists_each_entry() {
    for src in CRATES {
        let listed = BTreeSet::from_iter(layers(src).iter().map(|it| root().join(src).join(it)));
        assert_eq!(listed, entries(&root().join(src)));
        assert!(listed.len() <= ENTRIES_MAX, "{src} has {} entries", listed.len());
    }
}

#[test]
fn a_folder_uses_only_those_that_are_listed_before_it() {
    let mut wrong = Vec::new();
    for src in CRATES {
        let layers = layers(src);
        let rank = |path: &str| {
            let top = path.split("::").next();
            layers.iter().position(|layer| layer.split(['/', '.']).next() == top)
        };
        for (module, used) in uses(src) {
            if rank(&used) > rank(&module) {
                wrong.push(format!("{src}: {module} uses {used}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn no_source_or_sink_uses_another() {
    let mut wrong = Vec::new();
    for (src, kind) in CRATES.into_iter().zip(["sink", "source"]) {
        let folder = |path: &str| {
            let name = path.strip_prefix(&format!("{kind}::"))?.split("::").next()?;
            root().join(src).join(kind).join(name).is_dir().then(|| name.to_owned())
        };
        for (module, used) in uses(src) {
            if let (Some(user), Some(used_folder)) = (folder(&module), folder(&used))
                && used_folder != user
                && used_folder != "shared"
                // The Iceberg sink is the file sink with another last step.
                && (user.as_str(), used_folder.as_str()) != ("iceberg", "files")
            {
                wrong.push(format!("{src}: {module} uses {used}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
