// The first definition of a link counts, so in rustdoc these replace the README's links to files.
//! [`Context`]: crate::Context
//! [`Election`]: crate::Election
//! [`Failure`]: crate::Failure
//! [`Operator`]: crate::Operator
//! [guide]: crate::manual::guide
//! [recipes]: crate::recipes
//!
#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(all(doc, not(doctest)))]
pub mod manual;
#[cfg(doc)]
#[doc = include_str!("../recipes.md")]
pub mod recipes {}

mod context;
mod error;
mod events;
mod lease;
mod lifecycle;
mod memory;
#[cfg(feature = "prometheus")]
mod monitor;
mod names;
mod operator;
mod parents;
mod pass;
mod requeue;
mod results;
mod run;
mod status;
mod vitals;
mod watched;

pub use becalm_apply;
pub use becalm_conditions;
pub use context::Context;
pub use error::{Error, Failure};
pub use k8s_openapi;
pub use kube;
pub use lease::Election;
#[cfg(feature = "prometheus")]
pub use monitor::Monitor;
pub use operator::{NoCleanUp, Operator};
pub use watched::{Parent, Watched};
