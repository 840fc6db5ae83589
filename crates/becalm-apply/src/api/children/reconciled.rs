use std::{fmt, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use becalm_eq::Diff;
use serde_json::Value;

use crate::{
    api::applied::Applied,
    model::{
        Error, Skip, Target,
        object::{Object, downcast},
    },
    plan::{Call, Finished, Preview, once},
};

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
/// assert!(!looked.would_recreate() && looked.would_fail().is_none());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Reconciled<K> {
    target: Target,
    inner: Inner<K>,
    /// This is set if the run has failed. It holds the pause before a repeat, if the run is to be
    /// repeated.
    failed_run: Option<Option<Duration>>,
    pub(super) has_sent_object: bool,
    pub(super) patched_parent: Option<Arc<Value>>,
}

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub(super) enum Inner<K> {
    Applied(Applied<K>),
    Skipped(Skipped<K>),
}

#[derive(Clone)]
pub(super) struct Skipped<K> {
    why: Skip,
    object: Option<Arc<K>>,
    call_again_in: Option<Duration>,
    /// The preview's object has been moved to `object`. Nothing changes a preview, so no panic can
    /// leave it half changed.
    preview: Option<Arc<AssertUnwindSafe<Preview>>>,
}

impl<K: Object> Inner<K> {
    fn new(call: Arc<Call>, finished: Finished) -> Self {
        match finished {
            Finished::Applied { object, applied } => Applied::new(call, object, applied)
                .map_or(Self::skip(Skip::Waiting, None, None), Self::Applied),
            // The controller may filter out the event of the parent's change.
            Finished::Skipped { why: Skip::ParentChanged, object } => {
                Self::skip(Skip::ParentChanged, object, Some(Duration::from_secs(1)))
            }
            Finished::Skipped { why, object } => Self::skip(why, object, None),
            Finished::Previewed(mut preview) => Self::Skipped(Skipped {
                why: Skip::OnlyLooked,
                object: preview.object.take().and_then(downcast),
                call_again_in: None,
                preview: Some(Arc::new(AssertUnwindSafe(preview))),
            }),
            Finished::Deleted(_) | Finished::IsKept(_) => Self::skip(Skip::Waiting, None, None),
        }
    }

    pub(super) fn skip(
        why: Skip,
        object: Option<Arc<dyn Object>>,
        call_again_in: Option<Duration>,
    ) -> Self {
        Self::Skipped(Skipped {
            why,
            object: object.and_then(downcast),
            call_again_in,
            preview: None,
        })
    }
}

impl<K> Reconciled<K> {
    pub(super) fn new(target: Target, inner: Inner<K>) -> Self {
        Self { target, inner, failed_run: None, has_sent_object: false, patched_parent: None }
    }

    pub(super) fn of(call: &Arc<Call>, mut finished: Finished) -> Self
    where
        K: Object,
    {
        let (has_sent_object, patched_parent) = match &mut finished {
            Finished::Applied { applied, .. } => {
                (applied.has_sent_object, applied.patched_parent.take())
            }
            _ => (false, None),
        };
        let result = Self::new(call.target.clone(), Inner::new(call.clone(), finished));
        let has_failed = result.skipped() == Some(Skip::Failed)
            || result.object().is_some_and(|it| once::has_failed(call, it));
        Self {
            failed_run: has_failed.then_some(call.options.repeats_failed_after),
            has_sent_object,
            patched_parent,
            ..result
        }
    }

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
        if let Inner::Skipped(skipped) = &self.inner { Some(skipped.why) } else { None }
    }

    /// The live object, if there is one and it is known. After a skip it may not be as desired.
    pub fn object(&self) -> Option<&K> {
        self.shared_object().map(|object| &**object)
    }

    pub(super) fn shared_object(&self) -> Option<&Arc<K>> {
        match &self.inner {
            Inner::Applied(applied) => Some(applied.object()),
            Inner::Skipped(skipped) => skipped.object.as_ref(),
        }
    }

    /// Whether the [run](crate::Apply::once) for this value has failed, be its object still there or not.
    pub fn has_failed(&self) -> bool {
        self.failed_run.is_some()
    }

    /// What an apply would change, if the call only looked and the object exists.
    pub fn diff(&self) -> Option<&Diff> {
        self.preview()?.diff.as_ref()
    }

    /// Whether the apply would delete the object and create it anew, if the call only looked.
    pub fn would_recreate(&self) -> bool {
        self.preview().is_some_and(|preview| preview.recreates)
    }

    /// Why the apply would fail, if the call only looked. The [diff](Self::diff) is then what it asks for.
    pub fn would_fail(&self) -> Option<&Error> {
        self.preview()?.failure.as_ref()
    }

    fn preview(&self) -> Option<&Preview> {
        if let Inner::Skipped(skipped) = &self.inner {
            Some(skipped.preview.as_deref()?)
        } else {
            None
        }
    }

    /// When to call again though no watch event comes. See [`Applied::call_again_in`].
    pub fn call_again_in(&self) -> Option<Duration> {
        let time = match &self.inner {
            Inner::Applied(applied) => applied.call_again_in(),
            Inner::Skipped(skipped) => skipped.call_again_in,
        };
        time.into_iter().chain(self.failed_run.flatten()).min()
    }
}

/// Leaves the object out, since it may be a Secret.
impl<K> fmt::Debug for Reconciled<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.inner {
            Inner::Applied(applied) => applied.fmt(f),
            Inner::Skipped(Skipped { why, .. }) => {
                f.debug_struct("Skipped").field("why", why).field("diff", &self.diff()).finish()
            }
        }
    }
}
