//! The long pages: sets, adopting becalm, troubleshooting, and what is stored in a cluster.

// Each page is a link to a file in the project's `docs`, whose code is tested from there. The first
// definition of a link counts, so those here replace a page's links to files.

#[doc = include_str!("../manual/adopting.md")]
pub mod adopting {}

/// [server-side-apply]: crate::manual::server_side_apply
/// [sets]: crate::manual::sets
///
#[doc = include_str!("../manual/glossary.md")]
pub mod glossary {}

/// [adopting]: crate::manual::adopting
///
#[doc = include_str!("../manual/server-side-apply.md")]
pub mod server_side_apply {}

#[doc = include_str!("../manual/sets.md")]
pub mod sets {}

#[doc = include_str!("../manual/stored-formats.md")]
pub mod stored_formats {}

/// [sets]: crate::manual::sets
///
#[doc = include_str!("../manual/troubleshooting.md")]
pub mod troubleshooting {}
