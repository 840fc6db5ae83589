//! A parent's children as one set, and the modes in which an apply may do nothing.

#[cfg(feature = "controller")]
mod controller;
mod modes;
mod pass;
mod prune;
mod pruned;
mod reading;
mod reconciled;
mod running;
mod set;
mod summary;
mod survey;
mod sweep;
mod take_down;

#[cfg(feature = "controller")]
pub use controller::WatchChildren;
pub use modes::Conditional;
pub use pruned::Pruned;
pub use reconciled::Reconciled;
pub use set::Children;
pub use summary::{Child, Summary};
