//! The crates that are published, as Cargo sees them.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result};
use semver::Version;
use serde::Deserialize;
use toml_edit::DocumentMut;

use crate::shell;

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Member>,
}

#[derive(Deserialize)]
pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) version: Version,
    pub(crate) features: BTreeMap<String, Vec<String>>,
    /// The registries that it may go to; any if unset.
    publish: Option<Vec<String>>,
    #[serde(default)]
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    kind: Vec<String>,
}

impl Member {
    pub(crate) fn is_library(&self) -> bool {
        self.targets.iter().any(|target| target.kind == ["lib"])
    }
}

/// The published crates that have an API, and so not the program.
pub(crate) fn libraries(workspace: &Path) -> Result<Vec<Member>> {
    Ok(published(workspace)?.into_iter().filter(Member::is_library).collect())
}

pub(crate) fn published(workspace: &Path) -> Result<Vec<Member>> {
    let mut command = shell::cargo(workspace, "metadata --no-deps --format-version 1");
    let Metadata { mut packages } = serde_json::from_str(&shell::output(&mut command)?)?;
    packages.retain(|package| package.publish.is_none());
    Ok(packages)
}

/// The arguments that make Cargo work on these.
pub(crate) fn select(members: &[Member]) -> Vec<String> {
    members.iter().map(|member| format!("--package={}", member.name)).collect()
}

/// The `Cargo.toml` in a folder.
pub(crate) fn manifest(folder: &Path) -> Result<DocumentMut> {
    let path = folder.join("Cargo.toml");
    let text =
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.parse()?)
}
