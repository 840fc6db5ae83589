//! Makes a release. Everything that can fail is tried on a clone before the checkout changes.

#[cfg(test)]
mod tests;

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use semver::Version;
use toml_edit::value;

use crate::{
    compat,
    majors::{self, MAJORS, Major, SUFFIX},
    members::{self, Member},
    shell::{self, git},
};

#[derive(clap::Args)]
pub(crate) struct Release {
    /// The version that every crate gets [default: the workspace's]
    version: Option<Version>,
    /// Run the checks and package the crates, but neither commit nor tag
    #[arg(long, conflicts_with = "publish")]
    dry_run: bool,
    /// Upload the crates, once the release is tagged
    #[arg(long)]
    publish: bool,
}

impl Release {
    pub(crate) fn run(&self, root: &Path) -> Result<()> {
        let members = members::published(root)?;
        let last = last_release(root)?;
        let present = members.first().map(|member| &member.version);
        let version = self.version.as_ref().or(present).context("no crate is published")?;
        check_ready(root, version, &members, last.as_ref())?;

        let clone = tempfile::tempdir()?;
        let clone = clone.path();
        git(root, &["clone", "--quiet", ".", &clone.to_string_lossy()])?;
        set_version(clone, &members, version)?;
        shell::run(&mut shell::cargo(clone, "update --workspace"))?;
        let majors: &[Major] = if root.join("majors").exists() { &MAJORS } else { &[] };
        if !majors.is_empty() {
            majors::write(clone)?;
        }
        let changed = git(clone, &["diff", "--name-only"])?;
        let read = |file: &str| anyhow::Ok((root.join(file), fs::read(clone.join(file))?));
        let versioned_files = changed.lines().map(read).collect::<Result<Vec<_>>>()?;

        // The tests of this command release a workspace that has none of our crates.
        if root == shell::root() {
            crate::check::run(false)?;
        }
        match last.map(|last| format!("v{last}")).or(compat::released_commit(root)?) {
            Some(released) => compat::check(root, &released)?,
            None => eprintln!("There is no earlier release to check the API against."),
        }
        let packages = root.join("target/package");
        package(clone, clone, |_| true, &packages)?;
        for major in majors {
            major.take_in_shared(clone)?;
            package(clone, &major.workspace(clone), |name| name.contains(SUFFIX), &packages)?;
        }
        if self.dry_run {
            println!("{version} is ready to release. The packages are in target/package.");
            return Ok(());
        }

        for (file, content) in versioned_files {
            fs::write(file, content)?;
        }
        let message = format!("Release {version}");
        let tag = format!("v{version}");
        git(root, &["commit", "--all", "--allow-empty", "--message", &message])?;
        git(root, &["tag", "--annotate", "--message", &message, &tag])?;
        println!("Committed, and tagged as {tag}. Nothing is pushed.");
        if self.publish {
            let older = majors.iter().map(|major| major.workspace(root));
            for workspace in [root.to_owned()].into_iter().chain(older) {
                let selection = members::select(&members::published(&workspace)?);
                shell::run(shell::cargo(&workspace, "publish").args(selection))?;
            }
        }
        Ok(())
    }
}

/// Packages a workspace of the clone, and copies the packages to keep. Cargo builds each against the
/// packages of the others.
fn package(clone: &Path, workspace: &Path, keep: fn(&str) -> bool, to: &Path) -> Result<()> {
    // A fresh one: in a target folder that it has seen, cargo reuses the last try's packages.
    let target = clone.join("target");
    let members = members::published(workspace)?;
    let mut cargo = shell::cargo(workspace, "package --allow-dirty");
    shell::quietly(cargo.args(members::select(&members)).env("CARGO_TARGET_DIR", &target))?;
    fs::create_dir_all(to)?;
    for Member { name, version, .. } in members.iter().filter(|member| keep(&member.name)) {
        let file = format!("{name}-{version}.crate");
        fs::copy(target.join("package").join(&file), to.join(file))?;
    }
    Ok(())
}

fn check_ready(
    root: &Path,
    version: &Version,
    members: &[Member],
    last: Option<&Version>,
) -> Result<()> {
    let changes = git(root, &["status", "--porcelain"])?;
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

fn last_release(root: &Path) -> Result<Option<Version>> {
    let tags = git(root, &["tag", "--list"])?;
    Ok(tags.lines().filter_map(|tag| tag.strip_prefix('v')?.parse().ok()).max())
}

/// Sets the workspace's version, and that by which the crates ask for each other.
fn set_version(root: &Path, members: &[Member], version: &Version) -> Result<()> {
    let mut manifest = members::manifest(root)?;
    let workspace = &mut manifest["workspace"];
    workspace["package"]["version"] = value(version.to_string());
    for member in members.iter().filter(|member| member.is_library()) {
        workspace["dependencies"][&member.name]["version"] = value(version.to_string());
    }
    Ok(fs::write(root.join("Cargo.toml"), manifest.to_string())?)
}
