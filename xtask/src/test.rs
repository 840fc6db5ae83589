//! Runs the tests against a chosen version of Kubernetes.

use std::{env, path::Path, process::Command};

use anyhow::Result;
use becalm_testenv::installable_versions;
use clap::builder::PossibleValuesParser;

use crate::{majors::MAJORS, shell};

const ASSETS: &str = "KUBEBUILDER_ASSETS";

#[derive(clap::Args)]
pub(crate) struct Test {
    /// The server to test against. Supplied binaries of another version are passed over
    #[arg(long, value_parser = PossibleValuesParser::new(installable_versions()))]
    kubernetes: Option<String>,
    /// Build on this older major of kube
    #[arg(long, value_parser = PossibleValuesParser::new(MAJORS.iter().map(|it| it.number())))]
    kube: Option<String>,
    /// Run only the tests in tests/tests/server
    #[arg(long)]
    server_only: bool,
    /// Passed to the test binaries, such as a name to filter by
    #[arg(last = true)]
    arguments: Vec<String>,
}

impl Test {
    pub(crate) fn run(&self) -> Result<()> {
        let assets = env::var_os(ASSETS).filter(|folder| !folder.is_empty());
        shell::run(&mut self.command(assets.as_deref().map(Path::new)))
    }

    fn command(&self, assets: Option<&Path>) -> Command {
        let test = "test --workspace --all-features --no-fail-fast";
        let mut cargo = match MAJORS.iter().find(|it| Some(it.number()) == self.kube.as_deref()) {
            Some(major) => major.cargo(shell::root(), test),
            None => shell::cargo(shell::root(), test),
        };
        cargo.args(self.server_only.then_some("--test=server")).arg("--").args(&self.arguments);
        if let Some(version) = &self.kubernetes {
            cargo.env("BECALM_KUBERNETES", version);
            if assets.is_some_and(|folder| !holds(folder, version)) {
                eprintln!("{ASSETS} does not hold Kubernetes {version}, so it is not used.");
                cargo.env_remove(ASSETS);
            }
        }
        cargo
    }
}

fn holds(folder: &Path, version: &str) -> bool {
    let printed = shell::output(Command::new(folder.join("kube-apiserver")).arg("--version"));
    printed.is_ok_and(|text| text.contains(&format!("v{version}.")))
}

#[test]
fn the_version_that_was_asked_for_wins_over_supplied_binaries() {
    use std::{fs, os::unix::fs::PermissionsExt};

    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("kube-apiserver");
    fs::write(&program, "#!/bin/sh\necho Kubernetes v1.34.3\n").unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    let drops_assets = |version: Option<&str>| {
        let kubernetes = version.map(Into::into);
        let test = Test { kubernetes, kube: None, server_only: false, arguments: Vec::new() };
        test.command(Some(folder.path())).get_envs().any(|change| change == (ASSETS.as_ref(), None))
    };
    assert_eq!([None, Some("1.33")].map(drops_assets), [false, true]);
}
