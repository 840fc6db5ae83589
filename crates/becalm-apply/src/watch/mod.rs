//! What the watches of a `Controller` keep for its parents' sets. Parents are known by the text of their
//! children's annotation.
#![cfg_attr(not(feature = "controller"), allow(dead_code))]

pub(crate) mod cache;
pub(crate) mod feed;
pub(crate) mod item;
pub(crate) mod reads;
pub(crate) mod registry;
