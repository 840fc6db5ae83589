//! Builds the first `toml` and `rust` blocks of each README as a project outside the workspace.

use std::{fs, path::Path};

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
    Ok(())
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
    // The workspace's versions and build folder save compiling the dependencies again.
    fs::copy(workspace.join("Cargo.lock"), project.path().join("Cargo.lock"))?;
    let mut cargo = shell::cargo(project.path(), "check --quiet --target-dir");
    shell::run(cargo.arg(workspace.join("target")).env_remove("K8S_OPENAPI_ENABLED_VERSION"))
}
