use std::{fmt, sync::Arc};

use serde::Serialize;
use serde_json::Value;

use crate::{
    engine::{
        ignore::{Ignored, Keep},
        pair::{Pair, Storage, capture_object},
    },
    error::{Error, Side},
    kubernetes::{catalog::Catalog, version::Kubernetes},
    report::diff::Diff,
    value::{Capture, Origin},
};

/// A comparison with options: CRDs, and paths to ignore. Build it once; clones share the CRDs.
///
/// ```
/// # use serde_json::json;
/// let comparer = becalm_eq::Comparer::new().ignore("spec.replicas")?;
///
/// let desired = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 2}});
/// let live = json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 9}});
/// assert!(!comparer.equivalent(&desired, &live)?.needs_apply());
/// # Ok::<(), becalm_eq::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Comparer {
    catalog: Arc<Catalog>,
    ignored: Vec<Ignored>,
    ignore_extra_metadata: bool,
}

impl Comparer {
    /// Knows the built-in kinds, and ignores nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the schemas of an `apiextensions.k8s.io/v1` CustomResourceDefinition, typed or JSON.
    /// It replaces an earlier one for the same kind.
    ///
    /// # Errors
    /// If the CRD has no usable schema.
    pub fn crd(mut self, crd: &(impl Serialize + ?Sized)) -> Result<Self, Error> {
        Arc::make_mut(&mut self.catalog).add_crd(crd)?;
        Ok(self)
    }

    /// Names the server's version and gates, in place of a default 1.34. See [`Kubernetes`].
    pub fn kubernetes(mut self, kubernetes: Kubernetes) -> Self {
        Arc::make_mut(&mut self.catalog).version = Some(kubernetes);
        self
    }

    /// Learns the kinds of one of the server's OpenAPI v3 documents, in place of any earlier document
    /// of that API version. A [CRD](Self::crd) tells more, and goes first.
    ///
    /// Custom resources are then known with their defaults. Other kinds and fields that the tables lack
    /// merge exactly, but where the answer depends on a default of theirs, it is a doubt.
    ///
    /// ```
    /// use becalm_eq::{Comparer, Error};
    ///
    /// /// `document` is the answer to `GET /openapi/v3/apis/example.com/v1`.
    /// fn for_widgets(document: &serde_json::Value) -> Result<Comparer, Error> {
    ///     Comparer::new().openapi(document)
    /// }
    /// ```
    ///
    /// # Errors
    /// If it is no such document, or is too large.
    pub fn openapi(mut self, document: &(impl Serialize + ?Sized)) -> Result<Self, Error> {
        Arc::make_mut(&mut self.catalog).add_openapi(document)?;
        Ok(self)
    }

    /// Leaves a path, and all below it, to another writer: neither its value nor its owner counts.
    ///
    /// [`FieldPath`](crate::FieldPath) has the syntax.
    /// Every [`Change::path`](crate::Change::path) is such a path. A list item that live lacks is
    /// still added whole. To write without touching ignored paths, send [`to_apply`](Self::to_apply).
    ///
    /// # Errors
    /// If the path cannot be parsed. If the kind has no such path, each comparison fails with
    /// [`Error::UnknownPath`]. A field that is newer than the tables counts as there if desired or live
    /// has it, or the [server's schema](Self::openapi).
    pub fn ignore(mut self, path: &str) -> Result<Self, Error> {
        self.ignored.push(Ignored::parse(path)?);
        Ok(self)
    }

    /// Makes [`equivalent`](Self::equivalent) pass over the labels and annotations that only live
    /// has, in templates too. It then cannot see that you have dropped one of your own.
    /// [`compare`](Self::compare) needs no such option: it knows whose they are.
    pub fn ignore_extra_metadata(mut self) -> Self {
        self.ignore_extra_metadata = true;
        self
    }

    /// Whether this comparer has the schema of a kind, from its tables, a CRD or OpenAPI.
    ///
    /// ```
    /// let comparer = becalm_eq::Comparer::new();
    /// assert!(comparer.has_schema("apps/v1", "Deployment"));
    /// assert!(!comparer.has_schema("example.com/v1", "Widget"));
    /// ```
    pub fn has_schema(&self, api_version: &str, kind: &str) -> bool {
        self.catalog.find(api_version, kind).is_some()
    }

    /// As [`compare`](crate::compare), with these options.
    ///
    /// # Errors
    /// If the input is bad; see [`Error`].
    pub fn compare(
        &self,
        desired: &(impl Serialize + ?Sized),
        live: &(impl Serialize + ?Sized),
        manager: &str,
    ) -> Result<Diff, Error> {
        Pair::capture(&Storage::new(), &self.catalog, desired, live, Origin::Stored)?
            .apply(manager, &self.ignored)
    }

    /// As [`equivalent`](crate::equivalent), with these options.
    ///
    /// # Errors
    /// If the input is bad; see [`Error`].
    pub fn equivalent(
        &self,
        desired: &(impl Serialize + ?Sized),
        live: &(impl Serialize + ?Sized),
    ) -> Result<Diff, Error> {
        Pair::capture(&Storage::new(), &self.catalog, desired, live, Origin::Fresh)?
            .replace(&self.ignored, self.ignore_extra_metadata)
    }

    /// As [`equivalent_pod_templates`](crate::equivalent_pod_templates), with these options. Paths
    /// start at the template: `spec.containers[*].image`.
    ///
    /// # Errors
    /// If the input is bad; see [`Error`].
    pub fn equivalent_pod_templates(
        &self,
        desired: &(impl Serialize + ?Sized),
        live: &(impl Serialize + ?Sized),
    ) -> Result<Diff, Error> {
        Pair::pod_templates(&Storage::new(), &self.catalog, desired, live)?
            .replace(&self.ignored, self.ignore_extra_metadata)
    }

    /// The body to apply so that the ignored paths keep their live values.
    ///
    /// An ignored field is left out, unless `manager` is its only owner: leaving it out would then
    /// reset it, so it is sent with its live value. As that value may be stale, send the live
    /// `resourceVersion` along. With no live object, the body is `desired`, initial values and all.
    ///
    /// # Errors
    /// If the input is bad or the kind lacks an ignored path; see [`Error`].
    pub fn to_apply<L: Serialize + ?Sized>(
        &self,
        desired: &(impl Serialize + ?Sized),
        live: Option<&L>,
        manager: &str,
    ) -> Result<Value, Error> {
        let storage = Storage::new();
        let Some(live) = live else {
            let desired = capture_object(
                Capture::new(&storage.arena, Origin::Fresh),
                desired,
                Side::Desired,
            )?;
            let kind = desired.at("kind").text();
            if let Some(known) = self.catalog.find(desired.at("apiVersion").text(), kind) {
                self.ignored.iter().try_for_each(|path| path.check(known.ty, kind, &[desired]))?;
            }
            return Ok(desired.to_json());
        };
        let pair = Pair::capture(&storage, &self.catalog, desired, live, Origin::Stored)?;
        let keep = if pair.managers.is_empty() {
            // With the owners unknown, only sending the live values is sure to keep them.
            Keep::All
        } else {
            Keep::Only(
                pair.managers
                    .owned_by(manager)
                    .difference(pair.arena, pair.managers.owned_by_others(pair.arena, manager)),
            )
        };
        Ok(pair.graft(&self.ignored, keep, None)?.to_json())
    }
}

impl fmt::Debug for Comparer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comparer")
            .field("crds", &self.catalog.crds.iter().map(|crd| &crd.kind).collect::<Vec<_>>())
            .field("kubernetes", self.catalog.kubernetes())
            .field("ignored", &self.ignored)
            .field("ignore_extra_metadata", &self.ignore_extra_metadata)
            .finish()
    }
}
