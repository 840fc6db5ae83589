//! A test driver, by which scripts reach the crate. The crate's README has the examples to learn from.
//!
//! Reads a JSON array of member conditions on standard input, and prints Available, Progressing and
//! Degraded.

use std::{error::Error, io, process::ExitCode};

use becalm_conditions::{Conditions, Rule, Source, get};
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use serde::Deserialize;

/// A condition as people write it: only the type and the status are sure to be there.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Member {
    #[serde(rename = "type")]
    type_: String,
    status: String,
    reason: Option<String>,
    message: Option<String>,
    last_transition_time: Option<Time>,
}

fn aggregate() -> Result<String, Box<dyn Error>> {
    let input = io::read_to_string(io::stdin())?;
    let members: Vec<Member> = serde_json::from_str(input.trim_start_matches('\u{feff}'))?;
    let now = Timestamp::now();
    let complete = |member: Member| Condition {
        type_: member.type_,
        status: member.status,
        reason: member.reason.unwrap_or_default(),
        message: member.message.unwrap_or_default(),
        last_transition_time: member.last_transition_time.unwrap_or(Time(now)),
        observed_generation: None,
    };
    let members = Source::new(&members.into_iter().map(complete).collect::<Vec<_>>(), None);

    let mut results = Vec::<Condition>::new();
    let mut conditions = Conditions::new(&mut results, None, now);
    for rule in [Rule::available(), Rule::progressing(), Rule::degraded()] {
        conditions.fold_with(&rule, [&members]);
    }
    let results = ["Available", "Progressing", "Degraded"].map(|type_| get(&results, type_));
    Ok(serde_json::to_string_pretty(&results)?)
}

fn main() -> ExitCode {
    match aggregate() {
        Ok(results) => println!("{results}"),
        Err(error) => {
            eprintln!("error: standard input is not a JSON array of conditions: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
