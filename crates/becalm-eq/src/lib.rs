// The first definition of a link counts, so in rustdoc these replace the README's links to files.
//! [recipes]: crate::recipes
//!
#![doc = include_str!("../README.md")]

#[cfg(doc)]
#[doc = include_str!("../recipes.md")]
pub mod recipes {}

mod comparer;
mod engine;
mod error;
mod fieldpath;
mod kubernetes;
mod ownership;
mod report;
mod schema;
mod value;

pub use comparer::Comparer;
pub use error::{Error, Side};
pub use fieldpath::FieldPath;
pub use kubernetes::version::Kubernetes;
pub use report::{
    diff::{Change, ChangeKind, Diff, Verdict},
    doubt::Doubt,
};
pub use schema::scalar::compare_quantities;
use serde::Serialize;

/// What would a forced server-side apply of `desired` by `manager` do to `live`?
///
/// Each side may be a typed object, a `DynamicObject` or JSON. `live` must come from the server,
/// with its managedFields. [`Comparer`] takes CRDs and paths to ignore.
///
/// ```
/// use becalm_eq::{Verdict, compare};
/// use serde_json::json;
///
/// let map = |value: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": value}});
/// assert_eq!(compare(&map("2"), &map("1"), "my-operator")?.verdict(), Verdict::Drift);
/// // Without managedFields, there is no telling what an apply would remove.
/// assert_eq!(compare(&map("1"), &map("1"), "my-operator")?.verdict(), Verdict::Unknown);
/// # Ok::<(), becalm_eq::Error>(())
/// ```
///
/// # Errors
/// If the input is bad; see [`Error`].
pub fn compare(
    desired: &(impl Serialize + ?Sized),
    live: &(impl Serialize + ?Sized),
    manager: &str,
) -> Result<Diff, Error> {
    Comparer::new().compare(desired, live, manager)
}

/// Are these objects equal once both are defaulted and normalised, leaving aside the status and what
/// the server assigns? That is: would replacing `live` with `desired` change nothing?
///
/// This needs no managedFields, and neither side need come from a server. Whatever another writer
/// has added to `live` is a difference, since a replace would remove it; see
/// [`Comparer::ignore_extra_metadata`].
///
/// ```
/// use serde_json::json;
///
/// let secret = json!({"apiVersion": "v1", "kind": "Secret"});
/// let stored = json!({"apiVersion": "v1", "kind": "Secret", "type": "Opaque"});
/// assert!(!becalm_eq::equivalent(&secret, &stored)?.needs_apply());
/// # Ok::<(), becalm_eq::Error>(())
/// ```
///
/// # Errors
/// If the input is bad; see [`Error`].
pub fn equivalent(
    desired: &(impl Serialize + ?Sized),
    live: &(impl Serialize + ?Sized),
) -> Result<Diff, Error> {
    Comparer::new().equivalent(desired, live)
}

/// [`equivalent`] for two bare `PodTemplateSpec`s: would swapping them roll the pods?
///
/// ```
/// use serde_json::json;
///
/// let (desired, live) = (json!({"spec": {}}), json!({"spec": {"dnsPolicy": "ClusterFirst"}}));
/// assert!(!becalm_eq::equivalent_pod_templates(&desired, &live)?.needs_apply());
/// # Ok::<(), becalm_eq::Error>(())
/// ```
///
/// # Errors
/// If the input is bad; see [`Error`].
pub fn equivalent_pod_templates(
    desired: &(impl Serialize + ?Sized),
    live: &(impl Serialize + ?Sized),
) -> Result<Diff, Error> {
    Comparer::new().equivalent_pod_templates(desired, live)
}
