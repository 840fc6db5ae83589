//! The values that every other layer speaks of.

pub(crate) mod conflicts;
pub(crate) mod error;
pub(crate) mod field_set;
pub(crate) mod object;
pub(crate) mod outcome;
pub(crate) mod owner;
pub(crate) mod recreate;
pub(crate) mod refusal;
pub(crate) mod target;
