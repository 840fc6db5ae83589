// The first definition of a link counts, so in rustdoc these replace the README's links to files.
//! [recipes]: crate::recipes
//!
#![doc = include_str!("../README.md")]

#[cfg(doc)]
#[doc = include_str!("../recipes.md")]
pub mod recipes {}

mod defaults;
mod error;
mod existing;
mod nodes;
mod peers;
mod placement;
mod requirement;
mod selector;
mod spread;
mod syntax;
mod terms;

pub use error::Error;
pub use k8s_openapi;
use k8s_openapi::api::core::v1::Affinity;
pub use nodes::Nodes;
pub use peers::Peers;
pub use placement::Placement;
pub use requirement::{Label, Requirement, label};
pub use selector::Selector;
pub use spread::Spread;

const HOSTNAME: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";

/// Checks and sorts an existing affinity, and leaves out what is empty. See [`Placement::and`].
///
/// ```
/// use k8s_openapi::api::core::v1::{Affinity, NodeAffinity};
///
/// let hollow = Affinity { node_affinity: Some(NodeAffinity::default()), ..Default::default() };
/// assert_eq!(becalm_affinity::tidy(&hollow), Ok(None));
/// ```
///
/// # Errors
/// If it is invalid, or a requirement can match nothing.
pub fn tidy(affinity: &Affinity) -> Result<Option<Affinity>, Error> {
    Placement::new().and(affinity).affinity()
}

/// The items as a list, or `None` if there are none.
fn non_empty<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

/// The value, or `None` if nothing is set in it.
fn non_default<T: Default + PartialEq>(value: T) -> Option<T> {
    Some(value).filter(|value| *value != T::default())
}

fn strings(
    values: impl IntoIterator<Item = impl AsRef<str>>,
) -> std::collections::BTreeSet<String> {
    values.into_iter().map(|value| value.as_ref().to_owned()).collect()
}
