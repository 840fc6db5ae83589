//! The `becalm` program. It reads arguments and prints reports; the libraries do the work.

mod chaos;
mod progress;

use std::process::ExitCode;

use clap::Parser;

/// The program could not do what it was asked. clap exits so on bad arguments too.
const COULD_NOT_RUN: u8 = 2;

/// Finds bugs in Kubernetes operators, whatever language they are written in.
#[derive(Parser)]
#[command(name = "becalm", version)]
enum Arguments {
    Chaos(chaos::Arguments),
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = match Arguments::parse() {
        Arguments::Chaos(arguments) => chaos::run(arguments).await,
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(COULD_NOT_RUN)
    })
}
