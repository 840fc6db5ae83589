//! A test driver, by which scripts reach the crate. The crate's README has the examples to learn from.
//!
//! Reads one JSON object a line from standard input, and prints the readiness of each.

use std::{
    io::{self, BufRead, Write},
    process::ExitCode,
};

use becalm_conditions::readiness;
use serde_json::Value;

fn judge_lines() -> io::Result<()> {
    let mut output = io::stdout().lock();
    for line in io::stdin().lock().lines() {
        let line = line?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            continue;
        }
        let answer = match serde_json::from_str::<Value>(line) {
            Ok(object) => readiness(&object),
            Err(error) => {
                writeln!(output, "unknown NotJson: the line is not JSON: {error}")?;
                continue;
            }
        };
        let message = answer.message().replace(['\n', '\r'], " ");
        writeln!(output, "{} {}: {message}", answer.state(), answer.reason())?;
    }
    Ok(())
}

fn main() -> ExitCode {
    judge_lines().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
