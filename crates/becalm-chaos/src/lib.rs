// The first definition of a link counts, so in rustdoc these replace the README's links to files.
//! [`Chaos`]: crate::Chaos
//! [`Scenario`]: crate::Scenario
//! [`Report`]: crate::Report
//!
#![doc = include_str!("../README.md")]

mod chaos;
mod cluster;
mod disturbance;
mod error;
mod finding;
mod judge;
pub mod manifests;
mod operator;
mod report;
mod run;
mod scenario;
mod search;
mod secrets;
mod settings;
mod state;

pub use chaos::Chaos;
pub use error::Error;
pub use finding::{Finding, FindingKind};
pub use report::Report;
pub use scenario::Scenario;
pub use state::State;
