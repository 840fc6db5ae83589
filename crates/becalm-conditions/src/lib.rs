// The first definition of a link counts, so in rustdoc these replace the README's links to files.
//! [recipes]: crate::recipes
//!
#![doc = include_str!("../README.md")]

#[cfg(doc)]
#[doc = include_str!("../recipes.md")]
pub mod recipes {}

mod condition;
mod conditions;
mod error;
mod fold;
mod keeping;
mod kstatus;
mod pass;
mod readiness;
mod report;
mod rollout;
mod rule;
mod source;
mod text;
mod workload;

pub use condition::{ConditionLike, Entry, Status, get, status_of};
pub use conditions::Conditions;
pub use error::Error;
pub use fold::Folded;
pub use k8s_openapi;
pub use kstatus::Failure;
pub use pass::Pass;
pub use readiness::{Judge, Readiness, State, readiness};
pub use report::Report;
pub use rule::{Polarity, Rule};
pub use source::Source;
