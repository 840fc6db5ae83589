pub(super) mod leftovers;
pub(super) mod managers;
pub(super) mod takeover;
