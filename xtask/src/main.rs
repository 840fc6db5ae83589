//! The project's commands: `cargo xtask --help`.

mod api;
mod check;
mod codegen;
mod compat;
mod demo;
mod layers;
mod majors;
mod members;
mod readmes;
mod release;
mod shell;
mod test;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use becalm_testenv::{Program, locate};
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Apply manifests to a fresh API server, and set becalm's verdicts beside the server's
    Demo {
        /// YAML or JSON files; without any, a built-in set
        files: Vec<PathBuf>,
    },
    /// Run every test and doctest, installing the API server if it is missing
    Test(test::Test),
    /// Measure each cost beside its baseline, against a fresh API server
    Bench {
        /// Print the figures that have targets, as one JSON object
        #[arg(long)]
        json: bool,
        /// Measure only these parts
        #[arg(value_parser = [
            "chaos", "cluster", "compare", "contention", "fights", "growth", "operator",
            "operator-growth", "resync", "sets",
        ])]
        parts: Vec<String>,
    },
    /// Write becalm-eq's tables from a real server's schema and behaviour
    Codegen {
        /// Write nothing, and fail if the tables are stale
        #[arg(long)]
        check: bool,
    },
    /// Check each published crate alone: its features, dependencies, docs and k8s-openapi versions
    Check {
        /// Check the crates together, and leave out the ends of k8s-openapi and the READMEs' manifests
        #[arg(long)]
        quick: bool,
    },
    /// Check that programs written against the released commit still build, and what it stored is read
    Compat {
        /// Leave out cargo-semver-checks
        #[arg(long)]
        quick: bool,
    },
    /// Write the listings of the public API in api/
    Api,
    /// Write the workspaces for older majors of kube in majors/
    Majors,
    /// Check and package the crates, then commit and tag their new version
    Release(release::Release),
    /// The example operator, which the demo runs as a process of its own
    #[command(hide = true)]
    Operator(example_operator::Arguments),
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo { files } => demo::run(&files).await,
        Task::Test(test) => test.run(),
        Task::Compat { quick } => compat::run(shell::root(), quick),
        Task::Api => api::write(shell::root()),
        Task::Majors => majors::write(shell::root()),
        Task::Bench { json, parts } => bench(json, &parts),
        Task::Check { quick } => check::run(quick),
        Task::Release(release) => release.run(shell::root()),
        Task::Operator(arguments) => example_operator::run(arguments).await,
        Task::Codegen { check: false } => codegen::write().await,
        Task::Codegen { check: true } => codegen::check().await,
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// The benchmarks are a package of their own, so that the installer is not built optimised too.
fn bench(json: bool, parts: &[String]) -> Result<()> {
    locate(Program::Etcd).and(locate(Program::ControllerManager))?;
    shell::run(&mut shell::cargo(shell::root(), "build --release --package becalm-bench"))?;
    let mut cargo = shell::cargo(shell::root(), "run --quiet --release --package becalm-bench --");
    shell::run(cargo.args(json.then_some("--json")).args(parts))
}
