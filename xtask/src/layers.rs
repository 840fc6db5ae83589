//! Checks that each layer of becalm-eq and becalm-apply imports only those before it.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use syn::{
    UseName, UsePath, UseRename, UseTree,
    visit::{self, Visit},
};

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
                None => ensure!(
                    ["lib", "manual"].contains(&&*name),
                    "{} is in no layer",
                    path.display()
                ),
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
    if path.extension().is_none_or(|extension| extension != "rs") {
        return Ok(());
    }
    let names = imports(&fs::read_to_string(path)?);
    for name in names.with_context(|| format!("cannot parse {}", path.display()))? {
        ensure!(allowed.contains(&&*name), "{} must not import crate::{name}", path.display());
    }
    Ok(())
}

/// The first name of each path that starts with `crate::`.
fn imports(source: &str) -> Result<Vec<String>> {
    let mut imports = Imports::default();
    imports.visit_file(&syn::parse_file(source)?);
    Ok(imports.0)
}

#[derive(Default)]
struct Imports(Vec<String>);

impl Imports {
    fn add_first_names(&mut self, tree: &UseTree) {
        match tree {
            UseTree::Path(UsePath { ident, .. })
            | UseTree::Name(UseName { ident })
            | UseTree::Rename(UseRename { ident, .. }) => self.0.push(ident.to_string()),
            UseTree::Group(group) => group.items.iter().for_each(|it| self.add_first_names(it)),
            UseTree::Glob(_) => self.0.push("*".into()),
        }
    }
}

impl Visit<'_> for Imports {
    fn visit_use_path(&mut self, path: &UsePath) {
        if path.ident == "crate" {
            self.add_first_names(&path.tree);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let mut names = path.segments.iter().map(|segment| segment.ident.to_string());
        if names.next().is_some_and(|first| first == "crate") {
            self.0.extend(names.next());
        }
        visit::visit_path(self, path);
    }
}

#[test]
fn imports_are_found_in_groups_and_in_code_but_not_in_comments() {
    let source =
        "use crate::{a::{x, y},\n b::Z,\n};\n/// [crate::Doc]\nfn f() { crate::c::g(1, 2) }";
    assert_eq!(imports(source).unwrap(), ["a", "b", "c"]);
    let engine = crate::shell::root().join("crates/becalm-eq/src/engine");
    assert!(check_path(&engine, &LAYERS[0].1[..3]).is_err());
}
