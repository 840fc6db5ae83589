//! Paths to fields, and sets of them.

mod failure;
mod json;
mod path;
mod path_set;
mod set;
mod text;
mod trail;

pub use path::FieldPath;
pub(crate) use path_set::PathSet;
pub(crate) use set::{Set, Step};
pub(crate) use text::{Segment, parse};
pub(crate) use trail::{Paths, Trail};
