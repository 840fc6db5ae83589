//! The caches of sets.

pub(crate) mod cache;
