//! Facts about kinds.

pub(crate) mod immutable;
