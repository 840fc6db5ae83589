//! Sends requests.

pub(crate) mod wire;
