#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod applier;
mod apply;
mod call;
mod desired;
mod error;
mod kinds;
mod leftovers;
mod managed_fields;
mod memory;
mod outcome;
mod recreate;
mod refusal;
mod report;
mod run;
mod target;

pub use applier::{Applier, Conflicts};
pub use apply::Apply;
pub use becalm_eq;
pub use error::Error;
pub use outcome::{Applied, Outcome};
pub use recreate::Recreate;
#[cfg(feature = "prometheus")]
pub use report::metrics::Metrics;
pub use report::observer::{Cause, Observation, Observer};
pub use target::Target;
