//! A test driver, by which scripts reach the crate. The crate's README has the examples to learn from.
//!
//! `combine [--omit-empty]`
//!
//! Reads a JSON array of `Affinity` values on standard input, and prints their tidied AND.

use std::{env, error::Error, io, process::ExitCode};

use becalm_affinity::Placement;
use k8s_openapi::api::core::v1::Affinity;

fn combine() -> Result<String, Box<dyn Error>> {
    let omit_empty = match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => false,
        [flag] if flag == "--omit-empty" => true,
        _ => return Err("usage: combine [--omit-empty] < affinities.json".into()),
    };
    let input = io::read_to_string(io::stdin())?;
    let affinities: Vec<Option<Affinity>> =
        serde_json::from_str(input.trim_start_matches('\u{feff}')).map_err(|error| {
            format!("standard input is not a JSON array of affinities: {error}")
        })?;
    let and = if omit_empty { Placement::and_omitting_empty } else { Placement::and };
    let placement = affinities.iter().fold(Placement::new(), and);
    Ok(serde_json::to_string_pretty(&placement.affinity()?)?)
}

fn main() -> ExitCode {
    match combine() {
        Ok(affinity) => println!("{affinity}"),
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
