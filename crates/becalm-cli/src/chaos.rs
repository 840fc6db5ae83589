//! `becalm chaos`.

use std::{
    ffi::OsString,
    io::{self, Write},
    num::NonZeroUsize,
    path::PathBuf,
    process::{Command, ExitCode},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use becalm_chaos::{Chaos, Scenario};
use tokio::signal::ctrl_c;

use super::progress;

/// Runs an operator against a control plane of its own, disturbs it, and reports its bugs.
///
/// It exits with 0 if it finds nothing, 1 on findings, and 2 if it could not run.
#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Try only the run of this name, or those whose names begin so, such as kill/2
    #[arg(long, value_name = "RUN")]
    only: Option<String>,
    /// Try a sample of at most this many disturbances
    #[arg(long, value_name = "RUNS")]
    budget: Option<usize>,
    /// Choose another sample
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many runs go on at once, each with a control plane of its own
    #[arg(long, default_value = "4")]
    jobs: NonZeroUsize,
    /// How long the operator may be silent and still put things right
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=3600))]
    patience: u64,
    /// Do not compare this field, as in sites.example.com:status.attempts
    #[arg(long, value_name = "RESOURCE[:FIELD]")]
    ignore: Vec<String>,
    /// Its YAML files are the steps, in the order of their names; *.delete.yaml deletes its objects
    folder: PathBuf,
    /// The operator. It runs in the current folder, with KUBECONFIG set
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub(crate) async fn run(arguments: Arguments) -> Result<ExitCode> {
    let mut chaos = Chaos::new(Scenario::from_folder(&arguments.folder)?)
        .budget(arguments.budget.unwrap_or(usize::MAX))
        .seed(arguments.seed)
        .jobs(arguments.jobs.get())
        .patience(Duration::from_secs(arguments.patience))
        .on_progress(progress::show);
    if let Some(name) = arguments.only {
        chaos = chaos.only(name);
    }
    for ignored in &arguments.ignore {
        let (resource, field) = ignored.split_once(':').unwrap_or((ignored, ""));
        chaos = chaos.ignore(resource, field);
    }
    let (program, rest) = arguments.command.split_first().context("the command is empty")?;
    let mut command = Command::new(program);
    command.args(rest);

    // Dropping the search ends its processes and removes their files.
    let report = tokio::select! {
        report = chaos.run_command(command) => Some(report),
        Ok(()) = ctrl_c() => None,
    };
    progress::show("");
    let Some(report) = report.transpose()? else { bail!("interrupted") };
    let text =
        if arguments.json { serde_json::to_string_pretty(&report)? } else { report.to_string() };
    writeln!(io::stdout(), "{text}").context("cannot print the report")?;
    Ok(if report.is_clean() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
