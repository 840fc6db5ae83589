//! Checks that programs written against a released commit still build, and that what it stored is read.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use toml_edit::DocumentMut;

use crate::{
    members::{self, Member},
    shell,
};

const TOOL: &str = "cargo-semver-checks";
const TOOL_VERSION: &str = "0.51.0";
/// What the tool itself would pass to rustdoc.
const RUSTDOC_FLAGS: &str = "-Z unstable-options --output-format=json --document-private-items \
                             --document-hidden-items --cap-lints=allow";

/// The commit that the workspace's manifest records as released, if it records one.
pub(crate) fn released_commit(root: &Path) -> Result<Option<String>> {
    let manifest: DocumentMut = fs::read_to_string(root.join("Cargo.toml"))?.parse()?;
    let path = ["workspace", "metadata", "released-commit"];
    let commit = path.iter().try_fold(manifest.as_item(), |item, key| item.get(key));
    Ok(commit.and_then(|commit| commit.as_str()).map(Into::into))
}

pub(crate) fn run(root: &Path) -> Result<()> {
    check(root, &released_commit(root)?.context("Cargo.toml records no released commit")?)?;
    check_upgrade(root)
}

/// Lets the released example-database fill a cluster, and today's take it over. [`check`] has left the
/// released source in place.
fn check_upgrade(root: &Path) -> Result<()> {
    let work = root.join("target/compat");
    // With the whole workspace's features, most dependencies are built already.
    let mut build = shell::cargo(
        &work.join("released"),
        "build --workspace --all-features --locked --bin example-database",
    );
    // Cargo would give the released crates the file names of today's, and then take them for those. A
    // profile of their own keeps the two apart.
    for Member { name, .. } in members::libraries(&work.join("released"))? {
        build.arg("--config").arg(format!("profile.dev.package.{name}.codegen-units=17"));
    }
    shell::run(build.env("CARGO_TARGET_DIR", root.join("target")))?;
    let program = work.join("example-database");
    fs::copy(root.join("target/debug/example-database"), &program)?;
    let mut test = shell::cargo(
        root,
        "test --workspace --all-features --test server -- --ignored an_upgrade_from",
    );
    shell::run(test.env("BECALM_RELEASED_DATABASE", program))
}

pub(crate) fn check(root: &Path, released: &str) -> Result<()> {
    let (tool, work) = (install_tool()?, root.join("target/compat"));
    let source = work.join("released");
    if source.exists() {
        fs::remove_dir_all(&source)?;
    }
    shell::git(root, &["clone", "--quiet", "--no-checkout", ".", &source.to_string_lossy()])?;
    shell::git(&source, &["checkout", "--quiet", "--detach", released])
        .with_context(|| format!("the released commit {released} is not in this clone"))?;

    let (before, after) = (members::libraries(&source)?, members::libraries(root)?);
    check_features(&before, &after)?;
    let baselines = describe(&source, &before, &work, "released")?;
    let currents = describe(root, &before, &work, "current")?;
    let mut broken = Vec::new();
    for ((member, baseline), current) in before.iter().zip(baselines).zip(currents) {
        let mut command = Command::new(&tool);
        // Always as a minor release: programs keep working, whatever the number says.
        command.args(["semver-checks", "--release-type", "minor"]);
        command.arg("--baseline-rustdoc").arg(baseline).arg("--current-rustdoc").arg(current);
        eprintln!("{} against {released}:", member.name);
        if !command.status().with_context(|| format!("cannot run {TOOL}"))?.success() {
            broken.push(member.name.as_str());
        }
    }
    ensure!(broken.is_empty(), "programs written for {released} break on {}", broken.join(", "));
    Ok(())
}

/// The tool is given no manifests, so this is the part of its work that needs them.
fn check_features(before: &[Member], after: &[Member]) -> Result<()> {
    for Member { name, features, .. } in before {
        let now = after.iter().find(|member| member.name == *name);
        let now = &now.with_context(|| format!("{name} is no longer published"))?.features;
        for (feature, enabled) in features {
            let still = now.get(feature);
            let still = still.with_context(|| format!("{name} has lost its feature {feature}"))?;
            let lost = enabled.iter().find(|it| features.contains_key(*it) && !still.contains(it));
            ensure!(lost.is_none(), "{name}'s feature {feature} no longer enables {lost:?}");
        }
    }
    Ok(())
}

/// Writes each crate's API as rustdoc JSON. Left to itself, the tool would build the dependencies
/// anew for each crate and side, and without the lock file.
fn describe(workspace: &Path, members: &[Member], work: &Path, side: &str) -> Result<Vec<PathBuf>> {
    let mut doc = shell::cargo(workspace, "doc --quiet --locked --lib --no-deps --all-features");
    doc.args(members::select(members)).env("CARGO_TARGET_DIR", work);
    shell::run(doc.env("RUSTC_BOOTSTRAP", "1").env("RUSTDOCFLAGS", RUSTDOC_FLAGS))?;
    // Both sides write the same files. Once those are moved away, cargo cannot take them for fresh.
    let keep = |member: &Member| {
        let file = format!("{}.json", member.name.replace('-', "_"));
        let kept = work.join(format!("{side}-{file}"));
        fs::rename(work.join("doc").join(file), &kept)?;
        Ok(kept)
    };
    members.iter().map(keep).collect()
}

fn install_tool() -> Result<PathBuf> {
    let cache = dirs::cache_dir().context("there is no cache folder")?;
    let folder = cache.join(format!("becalm/{TOOL}-{TOOL_VERSION}"));
    let tool = folder.join("bin").join(TOOL);
    if !tool.is_file() {
        // Optimising it would take far longer than it ever runs.
        let arguments = format!("install {TOOL} --version {TOOL_VERSION} --locked --debug --root");
        let mut install = shell::cargo(shell::root(), &arguments);
        shell::run(install.arg(&folder).env("CARGO_PROFILE_DEV_DEBUG", "false"))?;
    }
    Ok(tool)
}

#[test]
fn a_lost_crate_or_feature_is_a_break() {
    let crates = |features: &str| -> Vec<Member> {
        let text = format!(r#"[{{"name": "a", "version": "0.1.0", "features": {features}}}]"#);
        serde_json::from_str(&text).unwrap()
    };
    let before = crates(r#"{"default": ["tls"], "tls": ["dep:ring"]}"#);
    let refusal = |after: &[Member]| check_features(&before, after).unwrap_err().to_string();
    check_features(&before, &crates(r#"{"default": ["tls"], "tls": [], "new": []}"#)).unwrap();
    assert_eq!(refusal(&[]), "a is no longer published");
    assert_eq!(refusal(&crates(r#"{"default": ["tls"]}"#)), "a has lost its feature tls");
    assert!(refusal(&crates(r#"{"default": [], "tls": []}"#)).contains("no longer enables"));
}
