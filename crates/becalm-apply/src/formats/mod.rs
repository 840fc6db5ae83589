//! All that is stored in a cluster.

pub(crate) mod config;
pub(crate) mod digest;
pub(crate) mod membership;
pub(crate) mod stamp;
