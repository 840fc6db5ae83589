//! Releases of a tiny workspace, in a repository of its own.

use tempfile::TempDir;

use super::*;

const MANIFEST: &str = r#"[workspace]
resolver = "3"
members = ["above", "base", "tool"]

[workspace.package]
version = "0.1.0"

[workspace.dependencies]
becalm-above = { path = "above", version = "0.1.0" }
becalm-base = { path = "base", version = "0.1.0" }
"#;

fn repository(code_above: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let write = |path: &str, text: &str| fs::write(folder.path().join(path), text).unwrap();
    for (name, more, code) in [
        ("above", "[dependencies]\nbecalm-base.workspace = true", code_above),
        ("base", "", "pub struct Base;"),
        ("tool", "publish = false", ""),
    ] {
        fs::create_dir_all(folder.path().join(name).join("src")).unwrap();
        let common = "version.workspace = true\nedition = '2024'\nlicense = 'MIT'";
        write(
            &format!("{name}/Cargo.toml"),
            &format!("[package]\nname = 'becalm-{name}'\n{common}\n{more}"),
        );
        write(&format!("{name}/src/lib.rs"), code);
    }
    write("Cargo.toml", MANIFEST);
    write(".gitignore", "/target");
    write("CHANGELOG.md", "## 0.2.0 (soon)\r\n\r\n## 0.3.01\r\n");
    shell::run(&mut shell::cargo(folder.path(), "generate-lockfile")).unwrap();
    for command in [
        "init --quiet",
        "config user.name test",
        "config user.email test@becalm.example",
        "config commit.gpgSign false",
        "config tag.gpgSign false",
        "add .",
        "commit --message Start",
    ] {
        git(folder.path(), &command.split(' ').collect::<Vec<_>>()).unwrap();
    }
    folder
}

fn release(folder: &TempDir, version: &str, dry_run: bool) -> Result<()> {
    Release { version: Some(version.parse()?), dry_run, publish: false }.run(folder.path())
}

/// The uncommitted changes, then the commits with their tags.
fn state(folder: &TempDir) -> String {
    let log = git(folder.path(), &["log", "--format=%s%d", "--decorate-refs=refs/tags"]).unwrap();
    git(folder.path(), &["status", "--porcelain"]).unwrap() + &log
}

#[test]
fn a_dry_run_changes_nothing_and_a_release_commits_and_tags() {
    let folder = repository("pub use becalm_base::Base;");
    release(&folder, "0.2.0", true).unwrap();
    assert_eq!(state(&folder), "Start\n");
    let packaged =
        |name| folder.path().join(format!("target/package/becalm-{name}-0.2.0.crate")).exists();
    assert_eq!(["above", "base", "tool"].map(packaged), [true, true, false]);

    release(&folder, "0.2.0", false).unwrap();
    assert_eq!(state(&folder), "Release 0.2.0 (tag: v0.2.0)\nStart\n");
    let read = |file| fs::read_to_string(folder.path().join(file)).unwrap();
    assert_eq!(read("Cargo.toml"), MANIFEST.replace("0.1.0", "0.2.0"));
    assert!(!read("Cargo.lock").contains("0.1.0"));

    let again = release(&folder, "0.2.0", false).unwrap_err();
    assert_eq!(again.to_string(), "0.2.0 is not newer than the last release, 0.2.0");
}

#[test]
fn a_second_try_is_verified_against_the_new_packages() {
    let folder = repository("pub use becalm_base::Base;");
    release(&folder, "0.2.0", true).unwrap();
    fs::write(folder.path().join("base/src/lib.rs"), "pub struct Newer;").unwrap();
    fs::write(folder.path().join("above/src/lib.rs"), "pub use becalm_base::Newer;").unwrap();
    git(folder.path(), &["commit", "--all", "--message", "Rename"]).unwrap();
    release(&folder, "0.2.0", true).unwrap();
}

#[test]
fn a_refused_release_changes_nothing() {
    let folder = repository("pub use becalm_base::Missing;");
    let refusal = |version| release(&folder, version, false).unwrap_err().to_string();
    assert_eq!(refusal("0.3.0"), "CHANGELOG.md has no entry `## 0.3.0`");
    assert_eq!(refusal("0.0.9"), "becalm-above is at 0.1.0 already");
    let failure = refusal("0.2.0");
    assert!(failure.contains("package --allow-dirty") && failure.contains("unresolved import"));
    assert_eq!(state(&folder), "Start\n");

    fs::write(folder.path().join("notes"), "").unwrap();
    assert_eq!(refusal("0.2.0"), "the tree is not clean:\n?? notes");
}
