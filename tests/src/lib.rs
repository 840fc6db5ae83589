//! What the server tests and `cargo xtask` share.

mod cluster;
pub mod database;
pub mod fixture;
pub mod judge;
pub mod manifests;
pub mod operator;
pub mod site;

use std::time::Duration;

use anyhow::{Result, bail};
pub use cluster::Cluster;
use tokio::time::{Instant, sleep};

/// Polls until `probe` gives a value, for a minute at most.
pub async fn eventually<T>(
    what: &str,
    mut probe: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(60);
    while Instant::now() < deadline {
        if let Some(found) = probe().await? {
            return Ok(found);
        }
        sleep(Duration::from_millis(25)).await;
    }
    bail!("timed out waiting until {what}")
}

/// Moves tokio's clock on, so that a test need not wait for a backoff. No request may be under way.
pub async fn skip_time(span: Duration) {
    tokio::time::pause();
    tokio::time::advance(span).await;
    tokio::time::resume();
}

/// A number from the environment, for a longer or another run of a random test.
pub fn setting(name: &str, default: u64) -> u64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name} must be a number"));
    std::env::var(name).map_or(default, parse)
}

/// Runs the examples of the README and the docs.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/from-go.md")]
#[doc = include_str!("../../docs/adopting.md")]
struct Manual;
