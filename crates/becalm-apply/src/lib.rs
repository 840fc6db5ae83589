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
//! [`Summary`]: crate::Summary
//! [`WatchChildren`]: trait.WatchChildren.html
//!
#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod api;
mod formats;
mod kinds;
mod memory;
mod model;
mod plan;
mod report;
mod run;
mod watch;

#[cfg(feature = "controller")]
pub use api::children::WatchChildren;
pub use api::{
    applied::Applied,
    applier::Applier,
    apply::{Always, Apply},
    children::{Child, Children, Conditional, Pruned, Reconciled, Summary},
    delete::Delete,
};
pub use becalm_eq;
pub use k8s_openapi;
pub use kube;
pub use model::{
    Cause, Conflicts, Deletion, Error, Fight, Observation, Outcome, Reason, Recreate, Remainder,
    Skip, Target,
};
#[cfg(feature = "prometheus")]
pub use report::metrics::Metrics;
pub use report::observer::Observer;
