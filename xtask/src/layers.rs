//! Checks that each layer of becalm-eq and becalm-apply imports only those before it.

use std::{fs, path::Path};

use anyhow::{Result, ensure};

const LAYERS: [(&str, &[&str]); 2] = [
    (
        "becalm-eq",
        &[
            "error",
            "value",
            "fieldpath",
            "ownership",
            "schema",
            "kubernetes",
            "report",
            "engine",
            "comparer",
        ],
    ),
    (
        "becalm-apply",
        &["model", "formats", "kinds", "memory", "plan", "watch", "report", "run", "api"],
    ),
];

/// The planner decides, so it may neither wait for anything nor read a clock.
const PURE: &str = "crates/becalm-apply/src/plan";
const IMPURE: [&str; 5] = ["async ", ".await", "::now()", ".elapsed()", "Client"];

pub(crate) fn check(workspace: &Path) -> Result<()> {
    for (name, layers) in LAYERS {
        for entry in fs::read_dir(workspace.join("crates").join(name).join("src"))? {
            let path = entry?.path();
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            match layers.iter().position(|layer| *layer == name) {
                Some(index) => check_path(&path, &layers[..=index])?,
                None => ensure!(name == "lib", "{} is in no layer", path.display()),
            }
        }
    }
    check_purity(&workspace.join(PURE))
}

fn check_purity(path: &Path) -> Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| check_purity(&entry?.path()));
    }
    let source = fs::read_to_string(path)?;
    let found = IMPURE.iter().find(|word| source.contains(**word) && !path.ends_with("tests.rs"));
    ensure!(found.is_none(), "{} must do no I/O and read no clock: {found:?}", path.display());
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
    assert!(check_path(&engine, &LAYERS[0].1[..3]).is_err());
}
