pub(super) mod admission;
pub(super) mod create;
pub(super) mod refused;
pub(super) mod stamping;
pub(super) mod update;
