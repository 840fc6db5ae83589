//! A parent's children as one set, and the modes in which an apply may do nothing.

#[cfg(feature = "controller")]
mod controller;
mod modes;
mod prune;
mod reconciled;
mod set;

#[cfg(feature = "controller")]
pub use controller::WatchChildren;
pub use modes::Conditional;
pub use prune::Pruned;
pub use reconciled::Reconciled;
pub use set::Children;
