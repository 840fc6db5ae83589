//! The guide, from an empty folder to two replicas in a cluster.

// Each page is a link to a file in the project's `docs`, whose code is tested from there. The first
// definition of a link counts, so those here replace a page's links to files.

/// [operator]: crate
///
#[doc = include_str!("../manual/guide.md")]
pub mod guide {}
