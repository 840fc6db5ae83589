//! Who owns which fields, and what an apply removes because of it.

mod managers;
mod owners;
mod prune;
mod set;

pub(crate) use managers::Managers;
pub(crate) use owners::{Owners, OwnersBelow};
pub(crate) use prune::prune;
pub(crate) use set::{Set, Step};
