#![doc = include_str!("../README.md")]

mod audit;
mod binaries;
mod builder;
mod error;
mod events;
#[cfg(feature = "install")]
mod install;
mod launch;
mod process;
mod server;
mod user;

pub use audit::{Audit, Request, Requests};
pub use binaries::{Program, locate};
pub use builder::Builder;
pub use error::Error;
pub use server::TestServer;
pub use user::User;

/// The cause of a failure in a library whose types are not part of this crate's API.
type Cause = Box<dyn std::error::Error + Send + Sync>;
