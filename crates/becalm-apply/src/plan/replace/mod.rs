//! Deletes an object in order to create it anew, when a change cannot be had in place.

pub(super) mod carried;
pub(super) mod growth;
pub(super) mod orphans;
pub(super) mod recreate;
