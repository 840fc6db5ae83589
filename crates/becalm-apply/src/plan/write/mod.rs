//! Creates and updates an object.

pub(super) mod admission;
pub(super) mod create;
mod refused;
pub(super) mod rehearsal;
pub(super) mod stamping;
pub(super) mod update;
