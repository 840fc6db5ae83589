// The first definition of a link counts, so in rustdoc these replace the README's links to files.
//! [`Applied`]: crate::Applied
//! [`Applier`]: crate::Applier
//! [`Apply`]: crate::Apply
//! [`Children`]: crate::Children
//! [`Delete`]: crate::Delete
//! [`Error`]: crate::Error
//! [`Observation`]: crate::Observation
//! [`Reconciled`]: crate::Reconciled
//! [`Recreate`]: crate::Recreate
//! [`WatchChildren`]: trait.WatchChildren.html
//!
#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod applied;
mod applier;
mod apply;
mod children;
mod conflicts;
mod delete;
mod error;
mod kinds;
mod memory;
mod object;
mod outcome;
mod owner;
mod plan;
mod recreate;
mod refusal;
mod remainder;
mod report;
mod run;
mod target;

pub use applied::Applied;
pub use applier::Applier;
pub use apply::{Always, Apply};
pub use becalm_eq;
#[cfg(feature = "controller")]
pub use children::WatchChildren;
pub use children::{Children, Conditional, Pruned, Reconciled, Skip};
pub use conflicts::Conflicts;
pub use delete::{Delete, Deletion};
pub use error::Error;
pub use k8s_openapi;
pub use kube;
pub use outcome::Outcome;
pub use recreate::Recreate;
pub use remainder::{Reason, Remainder};
#[cfg(feature = "prometheus")]
pub use report::metrics::Metrics;
pub use report::observer::{Cause, Observation, Observer};
pub use target::Target;
