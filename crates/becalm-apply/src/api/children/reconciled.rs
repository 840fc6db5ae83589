use std::{fmt, sync::Arc, time::Duration};

use becalm_eq::Diff;

use crate::{Applied, Target};

/// Why nothing was applied. [`Reconciled`] has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Skip {
    /// The call was to [look only](crate::Apply::look_only), or the set's parent is being deleted.
    OnlyLooked,
    /// Its [condition](crate::Apply::when) does not hold yet, or an earlier run is still under way.
    Waiting,
    /// The server [does not have the kind](crate::Apply::if_served).
    NotServed,
    /// It has [finished once](crate::Apply::once) for this value.
    RanAlready,
}

/// The result of an apply that may do nothing: that of a set's child, or one in a mode.
///
/// ```
/// use becalm_apply::{Applier, Conflicts, Skip};
/// use k8s_openapi::api::core::v1::ConfigMap;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let server = becalm_testenv::TestServer::start().await?;
/// # let applier = Applier::new(server.client(), "my-operator", Conflicts::Force);
/// # let mut settings: ConfigMap = serde_json::from_str(r#"{"metadata": {"name": "a", "namespace": "default"}, "data": {"a": "1"}}"#)?;
/// let waiting = applier.apply(&settings).when(|| false).await?;
/// assert_eq!((waiting.skipped(), waiting.object()), (Some(Skip::Waiting), None));
/// assert!(applier.apply(&settings).if_served().await?.applied().is_some());
///
/// settings.data = None;
/// let looked = applier.apply(&settings).look_only().await?;
/// assert!(looked.diff().unwrap().to_string().starts_with("data"));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Reconciled<K> {
    pub(super) target: Target,
    pub(super) inner: Inner<K>,
}

#[derive(Clone)]
pub(super) enum Inner<K> {
    Applied(Applied<K>),
    Skipped {
        why: Skip,
        object: Option<Arc<K>>,
        diff: Option<Diff>,
        call_again_in: Option<Duration>,
    },
}

impl<K> Inner<K> {
    pub(super) fn skip(why: Skip, object: Option<Arc<K>>) -> Self {
        Self::Skipped { why, object, diff: None, call_again_in: None }
    }
}

impl<K> Reconciled<K> {
    /// The object that the call was about.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The result of the apply, unless that was skipped.
    pub fn applied(&self) -> Option<&Applied<K>> {
        if let Inner::Applied(applied) = &self.inner { Some(applied) } else { None }
    }

    /// Why the apply was skipped, if it was.
    pub fn skipped(&self) -> Option<Skip> {
        if let Inner::Skipped { why, .. } = self.inner { Some(why) } else { None }
    }

    /// The live object, if there is one and it is known. After a skip it may not be as desired.
    pub fn object(&self) -> Option<&K> {
        match &self.inner {
            Inner::Applied(applied) => Some(applied.object()),
            Inner::Skipped { object, .. } => object.as_deref(),
        }
    }

    /// What an apply would change, if the call only looked and the object exists.
    pub fn diff(&self) -> Option<&Diff> {
        if let Inner::Skipped { diff, .. } = &self.inner { diff.as_ref() } else { None }
    }

    /// When to call again though no watch event comes. See [`Applied::call_again_in`].
    pub fn call_again_in(&self) -> Option<Duration> {
        match &self.inner {
            Inner::Applied(applied) => applied.call_again_in(),
            Inner::Skipped { call_again_in, .. } => *call_again_in,
        }
    }
}

/// Leaves the object out, since it may be a Secret.
impl<K> fmt::Debug for Reconciled<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.inner {
            Inner::Applied(applied) => applied.fmt(f),
            Inner::Skipped { why, diff, .. } => {
                f.debug_struct("Skipped").field("why", why).field("diff", diff).finish()
            }
        }
    }
}
