//! Medians, with the sides of a ratio taking turns so that all meet the same noise.

use std::{
    array,
    hint::black_box,
    time::{Duration, Instant},
};

use anyhow::Result;

const RUNS: usize = 5;
const ROUNDS: usize = 15;
const ROUND: Duration = Duration::from_millis(20);

/// For each run, the time of one call of each, dropping its result included.
pub(crate) fn both<A, B>(first: impl Fn() -> A, second: impl Fn() -> B) -> Vec<[Duration; 2]> {
    in_turn([&|| drop(black_box(first())), &|| drop(black_box(second()))])
}

/// As [`both`], for any number of calls.
pub(crate) fn in_turn<const N: usize>(calls: [&dyn Fn(); N]) -> Vec<[Duration; N]> {
    let run = |_| {
        let rounds: Vec<[Duration; N]> = (0..ROUNDS).map(|_| calls.map(round)).collect();
        array::from_fn(|call| median(rounds.iter().map(|times| times[call]).collect()))
    };
    (0..RUNS).map(run).collect()
}

fn round(work: &dyn Fn()) -> Duration {
    let began = Instant::now();
    let mut calls = 0;
    while began.elapsed() < ROUND {
        black_box(work)();
        calls += 1;
    }
    began.elapsed() / calls
}

/// The time of one request, out of `count` that are sent one after the other.
pub(crate) async fn request<T>(
    count: usize,
    send: impl AsyncFn(usize) -> Result<T>,
) -> Result<Duration> {
    let mut times = Vec::new();
    for index in 0..count {
        let began = Instant::now();
        send(index).await?;
        times.push(began.elapsed());
    }
    Ok(median(times))
}

pub(crate) fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
