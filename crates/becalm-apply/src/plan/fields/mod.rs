//! Finds the fields that have to go although they are not ours, and makes them ours. An apply removes
//! only what its manager owns.

pub(super) mod difference;
mod edit;
pub(super) mod leftovers;
pub(super) mod managers;
pub(super) mod stale;
pub(super) mod takeover;
pub(super) mod trial;
