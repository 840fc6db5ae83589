//! Paths to fields, and sets of them.

mod failure;
mod json;
mod path;
mod set;
mod text;
mod trail;

pub use path::FieldPath;
pub(crate) use set::{Set, Step};
pub(crate) use text::{Segment, parse};
pub(crate) use trail::Trail;
