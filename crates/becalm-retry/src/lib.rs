// The first definition of a link counts, so in rustdoc these replace the README's links to files.
//! [`Error`]: crate::Error
//! [`Retry`]: crate::Retry
//!
#![doc = include_str!("../README.md")]

mod applied_status;
mod arguments;
mod attempts;
mod edit;
mod error;
mod finalizers;
mod refusal;
mod retry;
mod schedule;
mod single_use;
mod status;
mod successor;
mod turns;
mod update;
mod wire;

pub use arguments::{AnyError, ChangeResult, Start};
pub use error::Error;
pub use k8s_openapi;
pub use kube;
pub use retry::Retry;
pub use update::Updated;
