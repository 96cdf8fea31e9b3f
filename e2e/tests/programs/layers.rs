//! The top-level modules of the engine, the evaluator and the server depend on each other one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

type Imports = BTreeMap<String, BTreeSet<String>>;

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        _ if path.file_stem().is_some_and(|stem| stem == "tests") => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then(|| path.to_owned())),
    }
}

/// A file without its comments and its unit tests.
fn code(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    let lines = text.split("\n#[cfg(test)]\nmod tests {").next().unwrap().lines();
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// The names that follow `prefix`: one, or all of a group in braces.
fn names_after<'a>(code: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    code.split(prefix).skip(1).flat_map(|rest| match rest.starts_with('{') {
        true => Vec::from_iter(words(rest.split(';').next().unwrap())),
        false => Vec::from_iter(words(rest).next()),
    })
}

fn imports(src: &Path) -> Imports {
    let module_of = |file: &Path| {
        Path::new(file.strip_prefix(src).unwrap().iter().next().unwrap())
            .file_stem()
            .unwrap()
            .to_str()
            .unwrap()
            .to_owned()
    };
    let files = Vec::from_iter(sources(src).into_iter().filter(|file| !["lib", "main"].contains(&&*module_of(file))));
    let mut owners = BTreeMap::from_iter(files.iter().map(|file| (module_of(file), module_of(file))));
    // What the root exports again counts for the module that it comes from.
    for export in code(&src.join("lib.rs")).split("use ").skip(1) {
        let mut path = words(export.split(';').next().unwrap()).filter(|word| *word != "crate");
        if let Some(module) = path.next().and_then(|first| owners.get(first).cloned()) {
            path.for_each(|name| _ = owners.entry(name.to_owned()).or_insert(module.clone()));
        }
    }
    let mut imports = Imports::new();
    for file in files {
        let (code, module) = (code(&file), module_of(&file));
        let depth = file.strip_prefix(src).unwrap().iter().count() - usize::from(file.ends_with("mod.rs"));
        let root = "super::".repeat(depth);
        let used = names_after(&code, "crate::").chain(names_after(&code, &root)).filter_map(|name| owners.get(name));
        imports.entry(module.clone()).or_default().extend(used.filter(|other| **other != module).cloned());
    }
    imports
}

/// The modules that lie on a cycle or between two.
fn tangle(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        imports.values_mut().for_each(|used| used.retain(|other| before.contains_key(other)));
        imports.retain(|module, used| !used.is_empty() && before.values().any(|used| used.contains(module)));
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_top_level_modules_import_each_other() {
    for name in ["engine", "promql", "server"] {
        let imports = imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../sidecar").join(name).join("src"));
        assert!(imports.values().map(BTreeSet::len).sum::<usize>() > 20, "{name}: {imports:#?}");
        assert_eq!(tangle(imports), Imports::new(), "{name}");
    }
}

#[test]
fn a_cycle_is_found_through_an_export_of_the_root_and_through_super() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("b")).unwrap();
    let files = [
        ("lib.rs", "pub use a::Thing;"),
        ("a.rs", "use crate::{b, d};"),
        ("b/inner.rs", "use super::super::c::Other;"),
        ("c.rs", "use crate::Thing;"),
        ("d.rs", "// crate::a"),
    ];
    files.into_iter().for_each(|(name, text)| fs::write(dir.path().join(name), text).unwrap());
    assert_eq!(Vec::from_iter(tangle(imports(dir.path())).into_keys()), ["a", "b", "c"]);
}
