//! What is known of Kubernetes itself: its kinds, their defaults, and its feature gates.

pub(crate) mod catalog;
pub(crate) mod gated_defaults;
pub(crate) mod gates;
mod older;
pub(crate) mod rules;
#[rustfmt::skip]
pub(crate) mod tables;
pub(crate) mod version;
