//! Paths to fields.

mod json;
mod path;
mod text;
mod trail;

pub use path::FieldPath;
pub(crate) use text::{Segment, parse};
pub(crate) use trail::Trail;
