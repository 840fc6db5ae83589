//! Checks that each layer of becalm-eq imports only those before it.

use std::{fs, path::Path};

use anyhow::{Result, ensure};

const LAYERS: [&str; 9] = [
    "error",
    "value",
    "fieldpath",
    "ownership",
    "schema",
    "kubernetes",
    "report",
    "engine",
    "comparer",
];

pub(crate) fn check(workspace: &Path) -> Result<()> {
    let source = workspace.join("crates/becalm-eq/src");
    for entry in fs::read_dir(source)? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        match LAYERS.iter().position(|layer| *layer == name) {
            Some(index) => check_path(&path, &LAYERS[..=index])?,
            None => ensure!(name == "lib", "{} is in no layer", path.display()),
        }
    }
    Ok(())
}

fn check_path(path: &Path, allowed: &[&str]) -> Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| check_path(&entry?.path(), allowed));
    }
    for name in imports(&fs::read_to_string(path)?) {
        ensure!(allowed.contains(&&*name), "{} must not import crate::{name}", path.display());
    }
    Ok(())
}

/// The first name of each path that starts with `crate::`, outside comments.
fn imports(source: &str) -> Vec<String> {
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let word = |text: &str| {
        text.trim_start()
            .chars()
            .take_while(|c| c.is_alphanumeric() || *c == '_')
            .collect::<String>()
    };
    let mut names = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let mut depth = 0;
        names.push(word(rest));
        for (index, character) in rest.char_indices().filter(|_| rest.starts_with('{')) {
            depth += i32::from(character == '{') - i32::from(character == '}');
            if depth == 0 {
                break;
            } else if depth == 1 && matches!(character, '{' | ',') {
                names.push(word(&rest[index + 1..]));
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn imports_are_found_in_groups_and_in_code_but_not_in_comments() {
    let source =
        "use crate::{a::{x, y},\n b::Z,\n};\n/// [crate::Doc]\nfn f() { crate::c::g(1, 2) }";
    assert_eq!(imports(source), ["a", "b", "c"]);
    let engine = crate::shell::root().join("crates/becalm-eq/src/engine");
    assert!(check_path(&engine, &LAYERS[..3]).is_err());
}
