// The first definition of a link counts, so in rustdoc these replace the README's links to files.
//! [`Proxy`]: crate::Proxy
//! [recipes]: crate::recipes
//!
#![doc = include_str!("../README.md")]

#[cfg(doc)]
#[doc = include_str!("../recipes.md")]
pub mod recipes {}

mod audit;
mod background;
mod binaries;
mod builder;
mod controllers;
mod crd;
mod error;
mod flags;
#[cfg(feature = "install")]
mod install;
mod kubelet;
mod packages;
mod plane;
mod probe;
mod process;
#[cfg(feature = "proxy")]
mod proxy;
mod quiet;
mod role;
mod server;
mod start;
mod user;
mod wait;

pub use audit::{Audit, Request, Requests};
pub use binaries::locate;
pub use builder::Builder;
pub use error::Error;
pub use k8s_openapi;
pub use kube;
pub use kubelet::{Behaviour, Kubelet, Pods};
pub use packages::{Program, installable_versions};
#[cfg(feature = "proxy")]
pub use proxy::{Call, Fault, Held, Proxy};
pub use server::TestServer;
pub use user::User;
pub use wait::Wait;

/// The cause of a failure in a library whose types are not part of this crate's API.
type Cause = Box<dyn std::error::Error + Send + Sync>;
