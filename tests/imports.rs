//! Checks that imports under `src` point one way.
//!
//! A top-level module may use only those before it in [`ORDER`]. Inside a folder, the files must
//! not import each other in a circle. Unit tests are left out, and so is what `mod.rs` defines.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The top-level modules, lowest first. Those in one entry must not use each other.
const ORDER: &[&str] = &[
    "schema message clock cpu_share mounts testing thread_pool",
    "event",
    "procfs process_memory",
    "machine launcher",
    "spool",
    "symbols",
    "source trace",
    "analysis output",
    "index recent",
    "report export control",
    "record",
    "job",
    "snapshot live topology",
    "doctor",
    "cli",
    "harness",
];

/// The segments of a path from the crate's root.
type Segments = Vec<String>;

/// The code of each module in and below `directory`, without comments and unit tests.
fn read_modules(directory: &Path, parent: &[String], modules: &mut BTreeMap<Segments, String>) {
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let own = [parent, &[name.to_owned()]].concat();
        if path.is_dir() {
            read_modules(&path, &own, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs")
            && !["lib", "main", "tests"].contains(&name)
        {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("\nmod tests {").next().unwrap().lines();
            let code = code.filter(|line| !line.trim_start().starts_with("//"));
            let module = if name == "mod" { parent.to_vec() } else { own };
            modules.insert(module, Vec::from_iter(code).join("\n"));
        }
    }
}

/// Every path in `code` that has more than one segment. `a::{b, c}` gives `a::b` and `a::c`.
fn paths(code: &str) -> Vec<Segments> {
    let mut spaced = code.replace("::{", " ::{ ");
    for separator in ["::", "}", ","] {
        spaced = spaced.replace(separator, &format!(" {separator} "));
    }
    let is_gap = |c: char| !c.is_alphanumeric() && !"_:{},".contains(c);
    let (mut found, mut prefixes, mut path) = (Vec::new(), Vec::new(), Segments::new());
    let mut is_open = false;
    for word in spaced.split(is_gap).filter(|word| !word.is_empty()) {
        match word {
            "::" => is_open = true,
            "{" if is_open => prefixes.push(path.clone()),
            "," | "}" if !prefixes.is_empty() => {
                found.extend((!is_open).then_some(path));
                is_open = word == ",";
                path = if is_open { prefixes.last().cloned() } else { prefixes.pop().and(None) }
                    .unwrap_or_default();
            }
            _ if std::mem::take(&mut is_open) => path.push(word.into()),
            _ => found.push(std::mem::replace(&mut path, vec![word.into()])),
        }
    }
    found.into_iter().chain([path]).filter(|path| path.len() > 1).collect()
}

/// For each folder, the pairs of its files or subfolders of which the first uses the second.
fn imports() -> BTreeMap<Segments, BTreeSet<(String, String)>> {
    let mut modules = BTreeMap::new();
    read_modules(Path::new("src"), &[], &mut modules);
    // The child of `folder` that `name` is, or from which its `mod.rs` re-exports `name`.
    let child = |folder: &[String], name: &String| {
        let is_child =
            |name: &String| modules.contains_key(&[folder, std::slice::from_ref(name)].concat());
        let uses = modules.get(folder).into_iter().flat_map(|code| code.split(';'));
        let uses = uses.filter(|statement| statement.contains("use ")).flat_map(paths);
        let origins = uses.filter(|path| path.last() == Some(name));
        let origins = origins.map(|path| path[usize::from(path[0] == "self")].clone());
        [name.clone()].into_iter().chain(origins).find(is_child)
    };
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for (module, code) in &modules {
        for path in paths(code) {
            let target = match path.iter().take_while(|segment| *segment == "super").count() {
                0 if path[0] == "crate" => path[1..].to_vec(),
                0 => continue,
                ups => [&module[..module.len() - ups], &path[ups..]].concat(),
            };
            let depth = module.iter().zip(&target).take_while(|(a, b)| a == b).count();
            let folder = &module[..depth];
            let used = target.get(depth).and_then(|name| child(folder, name));
            if let Some(pair) = module.get(depth).cloned().zip(used).filter(|(a, b)| a != b) {
                imports.entry(folder.to_vec()).or_default().insert(pair);
            }
        }
    }
    imports
}

/// The pairs that lie on a circle, or between two circles.
fn circles(mut pairs: BTreeSet<(String, String)>) -> BTreeSet<(String, String)> {
    loop {
        let before = pairs.clone();
        pairs.retain(|(user, used)| {
            before.iter().any(|pair| pair.1 == *user) && before.iter().any(|pair| pair.0 == *used)
        });
        if pairs == before {
            return pairs;
        }
    }
}

#[test]
fn a_top_level_module_uses_only_lower_ones() {
    let level = |name: &str| {
        let level = ORDER.iter().position(|entry| entry.split(' ').any(|known| known == name));
        level.unwrap_or_else(|| panic!("add {name} to ORDER"))
    };
    let mut pairs = imports().remove(&Segments::new()).unwrap();
    assert!(pairs.contains(&("cli".into(), "record".into())));
    pairs.retain(|(user, used)| level(user) <= level(used));
    assert!(pairs.is_empty(), "the first of each pair uses the second: {pairs:?}");
}

#[test]
fn the_files_of_a_folder_form_no_circle() {
    let folders = imports().into_iter().map(|(folder, pairs)| (folder.join("/"), circles(pairs)));
    let found = folders.filter(|(_, pairs)| !pairs.is_empty());
    let found = Vec::from_iter(found.map(|(folder, pairs)| format!("src/{folder}: {pairs:?}")));
    assert!(found.is_empty(), "the first of each pair uses the second:\n{}", found.join("\n"));
}

#[test]
fn nested_imports_and_paths_in_code_are_found() {
    let code = "use crate::{a::{self, B}, c,\n};\nfn f() { g(super::d::e(), 1) }";
    let found = Vec::from_iter(paths(code).iter().map(|path| path.join("::")));
    assert_eq!(found, ["crate::a::self", "crate::a::B", "crate::c", "super::d::e"]);
}

#[test]
fn only_what_lies_on_a_circle_is_reported() {
    let pairs = |text: &str| {
        BTreeSet::from_iter(text.split(' ').map(|pair| (pair[..1].into(), pair[1..].into())))
    };
    assert_eq!(circles(pairs("ab bc cd db de")), pairs("bc cd db"));
    assert!(circles(pairs("ab bc ac")).is_empty());
}
