//! Tells observers, the log and the cluster what a call did.

#[cfg(feature = "events")]
pub(crate) mod events;
pub(crate) mod loops;
#[cfg(feature = "prometheus")]
pub(crate) mod metrics;
pub(crate) mod observer;
