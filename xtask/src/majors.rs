//! Writes the workspaces in `majors/`, which build the same sources on older majors of kube.
//!
//! Each mirrors this workspace. A crate's folder there has a manifest with other names, and links to all else.

use std::{
    collections::BTreeMap,
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use toml_edit::{Array, DocumentMut, Item, TableLike, value};

use crate::{members::manifest, shell};

/// The requirements for kube and for its k8s-openapi, and the oldest Rust that builds the libraries.
pub(crate) const MAJORS: [Major; 2] = [
    Major { kube: "4.2", k8s_openapi: "0.28", rust: "1.89" },
    Major { kube: "3.1", k8s_openapi: "0.27", rust: "1.89" },
];
/// These have no kube in their API, so the one package serves all majors.
const SHARED: [&str; 2] = ["becalm-cli", "becalm-eq"];
/// The name by which a user of an older major asks for a crate ends so, and then in the major's number.
pub(crate) const SUFFIX: &str = "-kube";
const HEADER: &str = "# Written by `cargo xtask majors`. Do not edit.\n\n";

pub(crate) struct Major {
    kube: &'static str,
    k8s_openapi: &'static str,
    rust: &'static str,
}

#[derive(PartialEq)]
enum Entry {
    File(String),
    Link(PathBuf),
}

impl Major {
    pub(crate) fn number(&self) -> &'static str {
        self.kube.split('.').next().unwrap_or(self.kube)
    }

    pub(crate) fn workspace(&self, root: &Path) -> PathBuf {
        root.join(format!("majors/kube{}", self.number()))
    }

    /// A cargo command in its workspace. It shares the build folder, so that only kube's part is built anew.
    pub(crate) fn cargo(&self, root: &Path, arguments: &str) -> Command {
        let mut command = shell::cargo(&self.workspace(root), arguments);
        command.env(
            "CARGO_TARGET_DIR",
            env::var_os("CARGO_TARGET_DIR").unwrap_or(root.join("target").into()),
        );
        command
    }

    /// Makes becalm-eq a member of its workspace, in a throwaway clone. Cargo can verify a package only
    /// against those of the same workspace, or against published ones.
    pub(crate) fn take_in_shared(&self, clone: &Path) -> Result<()> {
        let workspace = self.workspace(clone);
        let eq = "crates/becalm-eq";
        fs::create_dir(workspace.join(eq))?;
        for name in names(&clone.join(eq))? {
            symlink(clone.join(eq).join(&name), workspace.join(eq).join(name))?;
        }
        let mut manifest = manifest(&workspace)?;
        manifest["workspace"]["dependencies"]["becalm-eq"]["path"] = value(eq);
        Ok(fs::write(workspace.join("Cargo.toml"), manifest.to_string())?)
    }

    fn package(&self, name: &str) -> String {
        format!("{name}{SUFFIX}{}", self.number())
    }

    /// All that its workspace should hold but the lock file, by the path within it.
    fn entries(&self, root: &Path) -> Result<BTreeMap<PathBuf, Entry>> {
        let mut entries = BTreeMap::new();
        let file = |manifest: DocumentMut| Entry::File(format!("{HEADER}{manifest}"));
        entries.insert("Cargo.toml".into(), file(self.of_workspace(manifest(root)?)));
        let link = |path: PathBuf| {
            let up = "../".repeat(path.components().count() + 1);
            (path.clone(), Entry::Link(Path::new(&up).join(path)))
        };
        let crates = names(&root.join("crates"))?.into_iter().filter(|it| !SHARED.contains(&&**it));
        for folder in crates.map(|name| Path::new("crates").join(name)).chain(["tests".into()]) {
            let others = names(&root.join(&folder))?.into_iter().filter(|it| it != "Cargo.toml");
            entries.extend(others.map(|name| link(folder.join(name))));
            let member = self.of_member(manifest(&root.join(&folder))?)?;
            entries.insert(folder.join("Cargo.toml"), file(member));
        }
        // The tests build the program too.
        entries.extend([link("crates/becalm-cli/src".into())]);
        Ok(entries)
    }

    fn of_workspace(&self, mut manifest: DocumentMut) -> DocumentMut {
        let workspace = &mut manifest["workspace"];
        workspace["members"] = value(Array::from_iter(["crates/*", "tests"]));
        workspace["exclude"] = value(Array::from_iter(["crates/becalm-cli"]));
        workspace["package"]["rust-version"] = value(self.rust);
        workspace.as_table_mut().and_then(|table| table.remove("metadata"));
        let dependencies = &mut workspace["dependencies"];
        dependencies["kube"]["version"] = value(self.kube);
        dependencies["k8s-openapi"] = value(self.k8s_openapi);
        self.rename_paths(dependencies);
        manifest
    }

    fn of_member(&self, mut manifest: DocumentMut) -> Result<DocumentMut> {
        let text = |key: &str| manifest["package"][key].as_str().map(String::from);
        let (name, description) = text("name")
            .zip(text("description"))
            .context("a crate has no name or no description")?;
        manifest["package"]["name"] = value(self.package(&name));
        manifest["package"]["description"] =
            value(format!("{description} (for kube {})", self.number()));
        manifest.entry("lib").or_insert(toml_edit::table())["name"] = value(name.replace('-', "_"));
        for table in ["dependencies", "dev-dependencies"] {
            manifest.get_mut(table).into_iter().for_each(|it| self.rename_paths(it));
        }
        Ok(manifest)
    }

    /// Points the dependencies on our own crates at this major's packages, under their usual names.
    fn rename_paths(&self, dependencies: &mut Item) {
        for (name, item) in
            dependencies.as_table_like_mut().into_iter().flat_map(TableLike::iter_mut)
        {
            let Some(table) = item.as_inline_table_mut().filter(|it| it.contains_key("path"))
            else {
                continue;
            };
            match SHARED.contains(&name.get()) {
                true => table.insert("path", format!("../../crates/{name}").into()),
                false => table.insert("package", self.package(name.get()).into()),
            };
            table.fmt();
        }
    }
}

fn names(folder: &Path) -> Result<Vec<String>> {
    let name =
        |entry: std::io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    fs::read_dir(folder)?.map(name).collect()
}

/// What is in a workspace now, apart from what cargo has put there.
fn stored(workspace: &Path, within: &Path, entries: &mut BTreeMap<PathBuf, Entry>) -> Result<()> {
    for name in names(&workspace.join(within))?
        .iter()
        .filter(|it| !["Cargo.lock", "target"].contains(&&***it))
    {
        let path = within.join(name);
        let whole = workspace.join(within).join(name);
        if whole.is_symlink() {
            entries.insert(path, Entry::Link(whole.read_link()?));
        } else if whole.is_dir() {
            stored(workspace, &path, entries)?;
        } else {
            entries.insert(path, Entry::File(fs::read_to_string(whole)?));
        }
    }
    Ok(())
}

pub(crate) fn write(root: &Path) -> Result<()> {
    for major in &MAJORS {
        let workspace = major.workspace(root);
        let entries = major.entries(root)?;
        if workspace.exists() {
            fs::remove_dir_all(&workspace)?;
        }
        for (path, entry) in entries {
            let path = workspace.join(path);
            fs::create_dir_all(path.parent().unwrap_or(&workspace))?;
            match entry {
                Entry::File(text) => fs::write(path, text)?,
                Entry::Link(to) => symlink(to, path)?,
            }
        }
        // From the same lock file, all but kube is the same version, and is built once.
        fs::copy(root.join("Cargo.lock"), workspace.join("Cargo.lock"))?;
        shell::run(&mut shell::cargo(&workspace, "update --quiet --workspace"))?;
    }
    Ok(())
}

pub(crate) fn check(root: &Path) -> Result<()> {
    for major in &MAJORS {
        let workspace = major.workspace(root);
        let mut entries = BTreeMap::new();
        let stale = format!("majors/kube{} is stale; run `cargo xtask majors`", major.number());
        stored(&workspace, Path::new(""), &mut entries).context(stale.clone())?;
        ensure!(entries == major.entries(root)?, stale);
        shell::quietly(&mut shell::cargo(&workspace, "metadata --locked --format-version 1"))
            .context(stale)?;
    }
    Ok(())
}

#[test]
fn a_member_keeps_its_library_name_and_depends_on_its_own_major() {
    let manifest = "[package]\nname = \"becalm-a\"\ndescription = \"A\"\n[dependencies]\nbecalm-b = { path = \"../b\" }\n";
    let manifest = MAJORS[1].of_member(manifest.parse().unwrap()).unwrap();
    let names = [
        &manifest["package"]["name"],
        &manifest["lib"]["name"],
        &manifest["dependencies"]["becalm-b"]["package"],
    ];
    assert_eq!(
        names.map(|it| it.as_str().unwrap()),
        ["becalm-a-kube3", "becalm_a", "becalm-b-kube3"]
    );
}

#[test]
fn the_copies_of_a_shared_file_are_alike() {
    let are_alike = |file: &str, places: &[&str]| {
        let read = |it| fs::read(shell::root().join(format!("crates/becalm-{it}/{file}"))).unwrap();
        places.iter().all(|place| read(*place) == read(places[0]))
    };
    let places = ["apply/src/run", "retry/src", "fights/src/watch", "testenv/src/proxy"];
    assert!(are_alike("single_use.rs", &places));
    assert!(are_alike("object_url.rs", &places[..2]));
}
