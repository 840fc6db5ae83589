//! Follows the server's steps through an apply or a replace.

mod claim;
mod doubts;
pub(crate) mod ignore;
mod merge;
mod normalise;
pub(crate) mod pair;
mod predict;
mod prune;
mod settled;
mod validate;
mod versions;
