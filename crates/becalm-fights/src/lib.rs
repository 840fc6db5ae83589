// The first definition of a link counts, so in rustdoc these replace the README's links to files.
//! [`AuditLog`]: crate::AuditLog
//! [`Detector`]: crate::Detector
//!
#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod audit;
mod detector;
mod diff;
mod explain;
mod fight;
mod history;
mod nature;
mod owners;
mod recent;
mod rules;
mod text;
#[cfg(feature = "watch")]
mod watch;

pub use audit::AuditLog;
pub use detector::Detector;
pub use diff::changed_fields;
pub use fight::{Fight, FightKind, Report, Requester};
#[cfg(feature = "watch")]
pub use watch::{Error, Watch, Watching};
