//! Makes a release. Everything that can fail is tried on a clone before the checkout changes.

#[cfg(test)]
mod tests;

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use semver::Version;
use toml_edit::{DocumentMut, value};

use crate::{
    compat,
    members::{self, Member},
    shell::{self, git},
};

const VERSIONED_FILES: [&str; 2] = ["Cargo.toml", "Cargo.lock"];

#[derive(clap::Args)]
pub(crate) struct Release {
    /// The version that every crate gets
    version: Version,
    /// Run the checks and package the crates, but neither commit nor tag
    #[arg(long, conflicts_with = "publish")]
    dry_run: bool,
    /// Upload the crates, once the release is tagged
    #[arg(long)]
    publish: bool,
}

impl Release {
    pub(crate) fn run(&self, root: &Path) -> Result<()> {
        let (version, members) = (&self.version, members::published(root)?);
        let last = last_release(root)?;
        self.check_ready(root, &members, last.as_ref())?;

        let clone = tempfile::tempdir()?;
        git(root, &["clone", "--quiet", ".", &clone.path().to_string_lossy()])?;
        set_version(clone.path(), &members, version)?;
        // A fresh one: in a target folder that it has seen, cargo reuses the last try's packages.
        let target = clone.path().join("target");
        let cargo = |arguments: &str| {
            let mut command = shell::cargo(clone.path(), arguments);
            command.env("CARGO_TARGET_DIR", &target);
            command
        };
        shell::run(&mut cargo("update --workspace"))?;
        match last.map(|last| format!("v{last}")).or(compat::released_commit(root)?) {
            Some(released) => compat::check(root, &released)?,
            None => eprintln!("There is no earlier release to check the API against."),
        }
        // Cargo puts them in dependency order, and builds each against the packages of the others.
        shell::quietly(cargo("package --allow-dirty").args(members::select(&members)))?;
        let packages = root.join("target/package");
        fs::create_dir_all(&packages)?;
        for Member { name, .. } in &members {
            let file = format!("{name}-{version}.crate");
            fs::copy(target.join("package").join(&file), packages.join(file))?;
        }
        if self.dry_run {
            println!("{version} is ready to release. The packages are in target/package.");
            return Ok(());
        }

        for file in VERSIONED_FILES {
            fs::copy(clone.path().join(file), root.join(file))?;
        }
        let (message, tag) = (format!("Release {version}"), format!("v{version}"));
        git(root, &["commit", "--all", "--allow-empty", "--message", &message])?;
        git(root, &["tag", "--annotate", "--message", &message, &tag])?;
        println!("Committed, and tagged as {tag}. Nothing is pushed.");
        if self.publish {
            shell::run(shell::cargo(root, "publish").args(members::select(&members)))?;
        }
        Ok(())
    }

    fn check_ready(&self, root: &Path, members: &[Member], last: Option<&Version>) -> Result<()> {
        let (version, changes) = (&self.version, git(root, &["status", "--porcelain"])?);
        ensure!(changes.is_empty(), "the tree is not clean:\n{}", changes.trim_end());
        if let Some(last) = last {
            ensure!(version > last, "{version} is not newer than the last release, {last}");
        }
        for Member { name, version: now, .. } in members {
            ensure!(version >= now, "{name} is at {now} already");
        }
        let changelog = fs::read_to_string(root.join("CHANGELOG.md"));
        let changelog = changelog.context("cannot read CHANGELOG.md")?;
        let heading = ["##", &version.to_string()];
        let has_entry = changelog.lines().any(|line| line.split_whitespace().take(2).eq(heading));
        ensure!(has_entry, "CHANGELOG.md has no entry `## {version}`");
        Ok(())
    }
}

fn last_release(root: &Path) -> Result<Option<Version>> {
    let tags = git(root, &["tag", "--list"])?;
    Ok(tags.lines().filter_map(|tag| tag.strip_prefix('v')?.parse().ok()).max())
}

/// Sets the workspace's version, and that by which the crates ask for each other.
fn set_version(root: &Path, members: &[Member], version: &Version) -> Result<()> {
    let path = root.join("Cargo.toml");
    let mut manifest: DocumentMut = fs::read_to_string(&path)?.parse()?;
    let workspace = &mut manifest["workspace"];
    workspace["package"]["version"] = value(version.to_string());
    for member in members.iter().filter(|member| member.is_library()) {
        workspace["dependencies"][&member.name]["version"] = value(version.to_string());
    }
    Ok(fs::write(path, manifest.to_string())?)
}
