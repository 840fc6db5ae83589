//! Medians, with the two sides taking turns so that both meet the same noise.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use anyhow::Result;

const ROUNDS: usize = 31;
const ROUND: Duration = Duration::from_millis(20);

/// The time of one call of each, dropping its result included.
pub(crate) fn both<A, B>(first: impl Fn() -> A, second: impl Fn() -> B) -> [Duration; 2] {
    let (firsts, seconds) = (0..ROUNDS).map(|_| (round(&first), round(&second))).unzip();
    [median(firsts), median(seconds)]
}

fn round<T>(work: impl Fn() -> T) -> Duration {
    let began = Instant::now();
    let mut calls = 0;
    while began.elapsed() < ROUND {
        black_box(black_box(&work)());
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
