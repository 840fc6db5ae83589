//! Checks that programs written against a released commit still build, and that what it stored is read.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use toml_edit::{Array, value};

use crate::{
    members::{self, Member},
    shell,
};

const EXAMPLES: [&str; 2] = ["example-database", "example-operator"];
const TOOL: &str = "cargo-semver-checks";
const TOOL_VERSION: &str = "0.51.0";
/// What the tool itself would pass to rustdoc.
const RUSTDOC_FLAGS: &str = "-Z unstable-options --output-format=json --document-private-items \
                             --document-hidden-items --cap-lints=allow";

/// The commit that the workspace's manifest records as released, if it records one.
pub(crate) fn released_commit(root: &Path) -> Result<Option<String>> {
    let manifest = members::manifest(root)?;
    let path = ["workspace", "metadata", "released-commit"];
    let commit = path.iter().try_fold(manifest.as_item(), |item, key| item.get(key));
    Ok(commit.and_then(|commit| commit.as_str()).map(Into::into))
}

pub(crate) fn run(root: &Path, is_quick: bool) -> Result<()> {
    let released = released_commit(root)?.context("Cargo.toml records no released commit")?;
    if !is_quick {
        check(root, &released)?;
    }
    check_examples(root, &check_out(root, &released)?)?;
    check_upgrade(root, &check_out(root, &released)?)
}

/// A fresh copy of a commit.
fn check_out(root: &Path, released: &str) -> Result<PathBuf> {
    let source = root.join("target/compat/released");
    if source.exists() {
        fs::remove_dir_all(&source)?;
    }
    shell::git(root, &["clone", "--quiet", "--no-checkout", ".", &source.to_string_lossy()])?;
    shell::git(&source, &["checkout", "--quiet", "--detach", released])
        .with_context(|| format!("the released commit {released} is not in this clone"))?;
    Ok(source)
}

/// A command for a released workspace. It gets today's lock file and today's features of the dependencies,
/// so that those are not built again.
fn cargo_with_todays_dependencies(root: &Path, source: &Path, arguments: &str) -> Result<Command> {
    let manifest = format!(
        "[package]\nname = 'features'\nedition = '2024'\n[dependencies]\nbecalm-tests = {{ path = {:?} }}\n",
        root.join("tests")
    );
    fs::create_dir_all(source.join("crates/features/src"))?;
    fs::write(source.join("crates/features/src/lib.rs"), "")?;
    fs::write(source.join("crates/features/Cargo.toml"), manifest)?;
    fs::copy(root.join("Cargo.lock"), source.join("Cargo.lock"))?;
    let mut command = shell::cargo(source, arguments);
    command.arg("--package=features").env("CARGO_TARGET_DIR", root.join("target"));
    Ok(command)
}

/// Builds the released examples, with their sources unchanged, against today's crates.
fn check_examples(root: &Path, source: &Path) -> Result<()> {
    let mut manifest = members::manifest(source)?;
    for Member { name, .. } in members::libraries(source)? {
        let dependency = manifest["workspace"]["dependencies"][&name].as_table_like_mut();
        let dependency =
            dependency.with_context(|| format!("the workspace does not name {name}"))?;
        dependency.insert("path", value(&*root.join("crates").join(&name).to_string_lossy()));
        dependency.remove("version");
        fs::remove_dir_all(source.join("crates").join(name))?;
    }
    manifest["workspace"]["members"] = value(Array::from_iter(["crates/*"]));
    fs::write(source.join("Cargo.toml"), manifest.to_string())?;
    let mut build = cargo_with_todays_dependencies(root, source, "build --bins")?;
    build.args(EXAMPLES.map(|name| format!("--package={}", released_id(source, name))));
    shell::run(&mut build)
}

/// Today's examples are in the same graph, under the same names.
fn released_id(source: &Path, name: &str) -> String {
    format!("path+file://{}", source.join("crates").join(name).display())
}

/// Lets the released example-database fill a cluster, and today's take it over.
fn check_upgrade(root: &Path, source: &Path) -> Result<()> {
    let work = root.join("target/compat");
    let mut build = cargo_with_todays_dependencies(root, source, "build --bin example-database")?;
    shell::run(build.arg("--package").arg(released_id(source, "example-database")))?;
    let program = work.join("example-database");
    fs::copy(root.join("target/debug/example-database"), &program)?;
    let mut test = shell::cargo(
        root,
        "test --workspace --all-features --test server -- --ignored an_upgrade_from",
    );
    shell::run(test.env("BECALM_RELEASED_DATABASE", program))
}

pub(crate) fn check(root: &Path, released: &str) -> Result<()> {
    let tool = install_tool()?;
    let work = root.join("target/compat");
    let source = check_out(root, released)?;
    let before = members::libraries(&source)?;
    let after = members::libraries(root)?;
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
