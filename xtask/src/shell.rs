//! Runs other programs.

use std::{
    env,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// The workspace.
pub(crate) fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// A cargo command, with its arguments split at spaces.
pub(crate) fn cargo(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(folder).args(arguments.split_whitespace());
    // `cargo run` describes xtask in these. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            command.env_remove(name);
        }
    }
    command
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    output(command.stdout(Stdio::inherit())).map(drop)
}

/// Runs a command that must succeed, and returns what it printed.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    quietly(command.stderr(Stdio::inherit()))
}

/// As [`output`], but its diagnostics are shown only as part of the error.
pub(crate) fn quietly(command: &mut Command) -> Result<String> {
    let words = [command.get_program()]
        .into_iter()
        .chain(command.get_args())
        .map(|word| word.to_string_lossy());
    let line = words.collect::<Vec<_>>().join(" ");
    let output = command.output().with_context(|| format!("cannot run `{line}`"))?;
    let diagnostics = String::from_utf8_lossy(&output.stderr);
    let failure = format!("`{line}` ended with {}\n{diagnostics}", output.status);
    ensure!(output.status.success(), "{}", failure.trim_end());
    Ok(String::from_utf8(output.stdout)?)
}

pub(crate) fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    output(Command::new("git").current_dir(folder).args(arguments))
}
