//! What users call.

pub(crate) mod applied;
pub(crate) mod applier;
pub(crate) mod apply;
pub(crate) mod children;
pub(crate) mod delete;
