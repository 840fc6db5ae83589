// The first definition of a link counts, so in rustdoc these replace the README's links to files.
//! [recipes]: crate::recipes
//!
#![doc = include_str!("../README.md")]

#[cfg(doc)]
#[doc = include_str!("../recipes.md")]
pub mod recipes {}

mod applied_status;
mod arguments;
mod attempts;
mod edit;
mod error;
mod finalizers;
mod object_url;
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
