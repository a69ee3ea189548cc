//! The source keeps to the layout in docs/internals/architecture.md.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// These declare or test the modules, or are another crate.
const NOT_MODULES: [&str; 5] = ["Cargo", "core", "lib", "main", "tests"];

#[test]
fn each_module_imports_only_from_those_above_it() {
    // Besides `crate::name`, this finds a path that climbs out of its module with `super`.
    let path = Regex::new(r"\b(crate::|(?:super::)+)(\{|\w+)").unwrap();
    let mut faults = Vec::new();
    for folder in ["src/", "src/core/"] {
        let (root, order) = (Path::new(ROOT).join(folder), documented_modules(folder));
        for (rank, module) in order.iter().enumerate() {
            for file in source_files(&root, module) {
                let depth = file.strip_prefix(&root).unwrap().components().count()
                    - usize::from(file.ends_with("mod.rs"));
                let text = fs::read_to_string(&file).unwrap();
                let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
                let lines = code.lines().filter(|line| !line.trim().starts_with("//"));
                for import in lines.flat_map(|line| path.captures_iter(line)) {
                    let leaves_module =
                        &import[1] == "crate::" || import[1].matches("super").count() >= depth;
                    if leaves_module && !order[..=rank].iter().any(|name| *name == import[2]) {
                        faults.push(format!("{}: {}", file.display(), &import[0]));
                    }
                }
            }
        }
    }
    assert!(faults.is_empty(), "out of order: {faults:#?}");
}

#[test]
fn the_architecture_lists_every_module() {
    for folder in ["src/", "src/core/"] {
        let entries = fs::read_dir(Path::new(ROOT).join(folder)).unwrap();
        let paths = entries.map(|entry| entry.unwrap().path());
        let on_disk: BTreeSet<_> = paths
            .map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned())
            .filter(|name| !name.starts_with('.') && !NOT_MODULES.contains(&name.as_str()))
            .collect();

        assert_eq!(BTreeSet::from_iter(documented_modules(folder)), on_disk);
    }
}

#[test]
fn the_core_does_not_depend_on_tokio() {
    let arguments = "tree --locked --package fencepost-core --edges normal --prefix none";
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo.args(arguments.split(' ')).output().unwrap();

    let crates = String::from_utf8(output.stdout).unwrap();
    assert!(crates.contains("\nserde v"), "no crates were listed");
    assert!(!crates.contains("\ntokio"), "{crates}");
}

/// The modules in the first column of the folder's table, from top to bottom.
fn documented_modules(folder: &str) -> Vec<String> {
    let page = fs::read_to_string(format!("{ROOT}/docs/internals/architecture.md")).unwrap();
    let (_, table) = page.split_once(&format!("| In `{folder}` |")).unwrap();
    let rows = table.lines().skip(2).take_while(|row| row.starts_with('|'));
    let names = rows.flat_map(|row| row.split('|').nth(1).unwrap().split(','));
    let bare = names.map(|name| name.trim_matches([' ', '`', '/']).trim_end_matches(".rs"));
    bare.map(str::to_owned).collect()
}

fn source_files(folder: &Path, name: &str) -> Vec<PathBuf> {
    let path = folder.join(name);
    if !path.is_dir() {
        let file = path.with_extension("rs");
        return Vec::from_iter(file.exists().then_some(file));
    }
    let entries = fs::read_dir(&path).unwrap().map(Result::unwrap);
    entries
        .flat_map(|entry| source_files(&path, entry.file_name().to_str().unwrap()))
        .collect()
}
