#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod applier;
mod apply;
mod call;
mod desired;
mod error;
#[cfg(feature = "events")]
mod events;
mod immutable;
mod leftovers;
mod loops;
mod managed_fields;
mod memory;
#[cfg(feature = "prometheus")]
mod metrics;
mod observer;
mod outcome;
mod recreate;
mod refusal;
mod target;
mod wire;

pub use applier::{Applier, Conflicts};
pub use apply::Apply;
pub use becalm_eq;
pub use error::Error;
#[cfg(feature = "prometheus")]
pub use metrics::Metrics;
pub use observer::{Cause, Observation, Observer};
pub use outcome::{Applied, Outcome};
pub use recreate::Recreate;
pub use target::Target;
