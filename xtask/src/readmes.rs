//! Builds the first `toml` and `rust` blocks of each README, and the files of the guide, as projects
//! outside the workspace.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result};

use crate::{members::Member, shell};

/// Where the READMEs suppose that the user has a checkout.
const CHECKOUT: &str = "../becalm";

pub(crate) fn check(workspace: &Path, members: &[Member]) -> Result<()> {
    let crates = members.iter().map(|member| format!("crates/{}/README.md", member.name));
    for readme in crates.chain(["README.md".into()]) {
        eprintln!("building the example of {readme}");
        build(workspace, &fs::read_to_string(workspace.join(&readme))?).context(readme)?;
    }
    eprintln!("following the guide");
    follow(workspace, &fs::read_to_string(workspace.join("docs/guide.md"))?)
}

/// The blocks whose first line is a comment that names a file.
fn files(guide: &str) -> impl Iterator<Item = (&str, &str)> {
    guide.split("```").skip(1).step_by(2).filter_map(|block| {
        let (comment, content) = block.split_once('\n')?.1.split_once('\n')?;
        Some((comment.strip_prefix("// ").or(comment.strip_prefix("# "))?, content))
    })
}

fn follow(workspace: &Path, guide: &str) -> Result<()> {
    let project = tempfile::tempdir()?;
    for (name, content) in files(guide) {
        let path = project.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(project.path()))?;
        fs::write(path, content.replace(CHECKOUT, &workspace.to_string_lossy()))?;
    }
    let mut test = cargo(workspace, project.path(), "test")?;
    shell::run(test.env("CARGO_PROFILE_DEV_DEBUG", "false"))
}

/// The workspace's versions and build folder save compiling the dependencies again.
fn cargo(workspace: &Path, project: &Path, task: &str) -> Result<Command> {
    fs::copy(workspace.join("Cargo.lock"), project.join("Cargo.lock"))?;
    let mut cargo = shell::cargo(project, &format!("{task} --quiet --target-dir"));
    cargo.arg(workspace.join("target")).env_remove("K8S_OPENAPI_ENABLED_VERSION");
    Ok(cargo)
}

fn block<'t>(text: &'t str, language: &str) -> Result<&'t str> {
    let rest =
        text.split_once(&format!("```{language}")).and_then(|(_, rest)| rest.split_once('\n'));
    let found = rest.and_then(|(_, rest)| rest.split_once("```"));
    Ok(found.with_context(|| format!("it has no {language} block"))?.0)
}

fn build(workspace: &Path, readme: &str) -> Result<()> {
    let project = tempfile::tempdir()?;
    let dependencies = block(readme, "toml")?.replace(CHECKOUT, &workspace.to_string_lossy());
    let package =
        "[package]\nname = \"pasted\"\nedition = \"2024\"\n\n[profile.dev]\ndebug = false\n";
    fs::write(project.path().join("Cargo.toml"), format!("{package}\n{dependencies}"))?;
    fs::create_dir(project.path().join("src"))?;
    fs::write(project.path().join("src/main.rs"), block(readme, "rust")?)?;
    shell::run(&mut cargo(workspace, project.path(), "check")?)
}
