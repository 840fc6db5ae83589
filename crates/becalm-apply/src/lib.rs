// The first definition of a link counts, so in rustdoc these replace the README's links to files.
//! [The life of a child]: crate::manual::sets
//! [recipes]: crate::recipes
//!
#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(all(doc, not(doctest)))]
pub mod manual;
#[cfg(doc)]
#[doc = include_str!("../recipes.md")]
pub mod recipes {}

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
