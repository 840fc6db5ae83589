//! A test driver, by which scripts reach the crate. The crate's README has the examples to learn from.
//!
//! `verdicts [--kubernetes VERSION [--dual-stack]] CASES [CRDS]`: compares many pairs of objects.
//!
//! Each line of CASES is `{"id", "manager", "desired", "live", "crd"}`, where `crd` is null or a key
//! of the JSON object in CRDS. Each line of output is `{"id", "verdict", "changed"}`, with JSON
//! pointers, or `{"id", "verdict": "error", "error"}`.

use std::{
    collections::HashMap,
    env,
    error::Error,
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    process::ExitCode,
    thread,
};

use becalm_eq::{Change, Comparer, Kubernetes, Verdict};
use serde::Deserialize;
use serde_json::{Value, json};

type Failure = Box<dyn Error + Send + Sync>;

/// The parser recurses without a limit here, so that the comparison's own limit is what shows.
const STACK_BYTES: usize = 1 << 30;

fn main() -> ExitCode {
    let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn(run);
    match worker
        .map_err(Failure::from)
        .and_then(|worker| worker.join().unwrap_or_else(|_| Err("panicked".into())))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("verdicts: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Failure> {
    const USAGE: &str = "usage: verdicts [--kubernetes VERSION [--dual-stack]] CASES [CRDS]";
    let mut arguments = env::args().skip(1).peekable();
    let mut plain = Comparer::new();
    if arguments.next_if_eq("--kubernetes").is_some() {
        let mut kubernetes = Kubernetes::from_git_version(&arguments.next().ok_or(USAGE)?)?;
        if arguments.next_if_eq("--dual-stack").is_some() {
            kubernetes = kubernetes.dual_stack();
        }
        plain = plain.kubernetes(kubernetes);
    }
    let cases = arguments.next().ok_or(USAGE)?;
    let mut comparers = HashMap::new();
    if let Some(path) = arguments.next() {
        let text = fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?;
        let crds: HashMap<String, Value> =
            parse(&text).map_err(|error| format!("{path}: {error}"))?;
        comparers.extend(crds.into_iter().map(|(name, crd)| (name, plain.clone().crd(&crd))));
    }
    let plain = Ok(plain);
    let mut out = io::BufWriter::new(io::stdout().lock());
    for (line, number) in
        BufReader::new(File::open(&cases).map_err(|error| format!("{cases}: {error}"))?)
            .lines()
            .zip(1..)
    {
        let line = line?;
        if line.trim().is_empty() {
            continue;
        }
        let case: Value = parse(&line).map_err(|error| format!("{cases}:{number}: {error}"))?;
        let comparer = case["crd"].as_str().and_then(|name| comparers.get(name)).unwrap_or(&plain);
        let mut answer = comparer
            .clone()
            .and_then(|comparer| answer(&comparer, &case))
            .unwrap_or_else(|error| json!({"verdict": "error", "error": error.to_string()}));
        answer["id"] = case["id"].clone();
        writeln!(out, "{answer}")?;
    }
    Ok(out.flush()?)
}

fn parse<'t, T: Deserialize<'t>>(text: &'t str) -> serde_json::Result<T> {
    let mut parser = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    parser.disable_recursion_limit();
    let value = T::deserialize(&mut parser)?;
    parser.end().map(|()| value)
}

fn answer(comparer: &Comparer, case: &Value) -> Result<Value, becalm_eq::Error> {
    let diff = comparer.compare(
        &case["desired"],
        &case["live"],
        case["manager"].as_str().unwrap_or_default(),
    )?;
    let verdict = match diff.verdict() {
        Verdict::Same => "same",
        Verdict::OwnershipOnly => "ownership",
        Verdict::Drift => "drift",
        _ => "unknown",
    };
    let changed: Vec<&str> = diff.changes().iter().map(Change::pointer).collect();
    Ok(json!({"verdict": verdict, "changed": changed}))
}
