//! Who owns which fields, as managedFields tell it.

mod managers;
mod owners;

pub(crate) use managers::Managers;
pub(crate) use owners::{Owners, OwnersBelow};
