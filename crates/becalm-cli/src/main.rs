//! The `becalm` program. It reads arguments and prints reports; the libraries do the work.

mod chaos;
mod fights;
mod progress;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;

/// The program could not do what it was asked. clap exits so on bad arguments too.
const COULD_NOT_RUN: u8 = 2;

/// Finds bugs in Kubernetes operators, whatever language they are written in.
#[derive(Parser)]
#[command(name = "becalm", version)]
enum Arguments {
    Fights(fights::Arguments),
    Chaos(chaos::Arguments),
    /// Prints the completions for a shell.
    Completions {
        shell: Shell,
    },
}

#[tokio::main]
pub(crate) async fn main() -> ExitCode {
    let result = match Arguments::parse() {
        Arguments::Fights(arguments) => fights::run(arguments).await,
        Arguments::Chaos(arguments) => chaos::run(arguments).await,
        Arguments::Completions { shell } => print_completions(shell),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(COULD_NOT_RUN)
    })
}

fn print_completions(shell: Shell) -> Result<ExitCode> {
    // clap panics if it cannot write, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "becalm", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
