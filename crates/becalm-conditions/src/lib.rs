// The first definition of a link counts, so in rustdoc these replace the README's links to files.
//! [`ConditionLike`]: crate::ConditionLike
//! [`Conditions`]: crate::Conditions
//! [`Judge`]: crate::Judge
//! [`Pass`]: crate::Pass
//! [`Report`]: crate::Report
//! [`Rule`]: crate::Rule
//! [`Source`]: crate::Source
//!
#![doc = include_str!("../README.md")]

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
