//! The modes in which an apply may do nothing.

use std::{
    any::Any,
    fmt,
    panic::AssertUnwindSafe,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use kube::Resource;
use serde::{Serialize, de::DeserializeOwned};

use super::{Reconciled, reconciled::Inner};
use crate::{
    api::apply::{Always, Apply},
    formats::runs,
    model::{Error, Skip, object::Object},
    plan::{Goal, Once},
    watch::cache::{Cache, Health},
};

/// The mode of an [`Apply`] that may be skipped, which gives a [`Reconciled`].
pub struct Conditional<K> {
    pub(super) only_looks: bool,
    pub(super) in_set: Option<InSet>,
    /// The digest of the value to run for, and the test of whether a run has finished.
    once: Option<(String, Test<K>)>,
}

type Test<K> = Box<dyn Fn(&K) -> bool + Send + Sync>;

/// What a child's apply shares with its set.
pub(super) struct InSet {
    /// The set's count of the applies that have not succeeded, this one among them.
    pub(super) unfinished: Arc<AtomicUsize>,
    pub(super) cache: Option<Arc<Cache>>,
}

impl<K> From<Always> for Conditional<K> {
    fn from(_: Always) -> Self {
        Self { only_looks: false, in_set: None, once: None }
    }
}

impl<K> fmt::Debug for Conditional<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conditional").finish_non_exhaustive()
    }
}

impl<'a, K, M: Into<Conditional<K>>> Apply<'a, K, M> {
    pub(super) fn conditional(self) -> Apply<'a, K, Conditional<K>> {
        let Self { applier, target, desired, cached, options, mode } = self;
        Apply { applier, target, desired, cached, options, mode: mode.into() }
    }

    /// Only finds the live object, and the [diff](Reconciled::diff) that the apply would make, with all
    /// its options. Nothing is written, remembered or counted. If more than labels, annotations or
    /// data would change, the server is asked by dry run.
    pub fn look_only(self) -> Apply<'a, K, Conditional<K>> {
        let mut apply = self.conditional();
        apply.mode.only_looks = true;
        apply
    }

    /// Applies only if `condition` holds now, such as that another child is ready. If not, the result is
    /// [`Skip::Waiting`] at once, and a set does not prune the object. Let a watch bring the next pass.
    pub fn when(mut self, condition: impl FnOnce() -> bool) -> Apply<'a, K, Conditional<K>> {
        self.options.is_waiting |= !condition();
        self.conditional()
    }

    /// Skips the apply if the server does not have the kind. That is remembered for 15 seconds.
    pub fn if_served(mut self) -> Apply<'a, K, Conditional<K>> {
        self.options.skips_if_not_served = true;
        self.conditional()
    }

    /// Runs a Job, or the like, once for `value`. When `has_finished` says so of the object, that is
    /// recorded on the [owner](Self::owner), and it is never created for that value again, though its TTL
    /// removes it and the operator restarts. This needs `get` and `patch` on the owner.
    ///
    /// An object of this name that was made for another value is replaced once it has finished. Before
    /// that, this call waits for it, unless it has [`recreate`](Self::recreate). The last 64 values are
    /// kept. Give a Job a TTL that outlasts a restart of the operator, or its end may go unseen.
    ///
    /// ```
    /// use k8s_openapi::api::batch::v1::Job;
    ///
    /// async fn migrate(children: &becalm_apply::Children<'_>, job: &Job, image: &str) -> Result<(), becalm_apply::Error> {
    ///     let has_succeeded = |job: &Job| job.status.as_ref().is_some_and(|it| it.completion_time.is_some());
    ///     children.apply(job).once(image, has_succeeded).await.map(drop)
    /// }
    /// ```
    pub fn once(
        self,
        value: &str,
        has_finished: impl Fn(&K) -> bool + Send + Sync + 'static,
    ) -> Apply<'a, K, Conditional<K>> {
        let mut apply = self.conditional();
        apply.mode.once = Some((runs::digest_of(value), Box::new(has_finished)));
        apply
    }
}

impl<'a, K> IntoFuture for Apply<'a, K, Conditional<K>>
where
    K: Resource + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    type Output = Result<Reconciled<K>, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { applier, target, desired, mut cached, mut options, mode } = self;
        options.once = mode.once.map(|(digest, test)| {
            let has_finished =
                move |it: &dyn Object| (it as &dyn Any).downcast_ref().is_some_and(&test);
            Once { digest, has_finished: AssertUnwindSafe(Box::new(has_finished)) }
        });
        let goal = if mode.only_looks { Goal::Look } else { Goal::Apply };
        Box::pin(async move {
            let cache = mode.in_set.as_ref().and_then(|set| set.cache.as_ref());
            let mut health = None;
            if let Some(cache) = cache {
                health = Some(cache.started().await);
                cached = cached.or_else(|| {
                    typed(cache.get(&target).filter(|_| health == Some(Health::Synced))?)
                });
            }
            let (families, may_skip) = (applier.families.clone(), options.skips_if_not_served);
            let absence = families.absence(&target).filter(|_| health != Some(Health::Synced));
            let inner = if may_skip && (health == Some(Health::NotServed) || absence.is_some()) {
                Inner::skip(Skip::NotServed, None, absence)
            } else {
                let apply = Apply {
                    applier,
                    target: target.clone(),
                    desired,
                    cached,
                    options,
                    mode: Always,
                };
                match apply.run(goal).await {
                    Err(error) if may_skip && error.is_kind_not_served() => {
                        Inner::skip(Skip::NotServed, None, Some(families.note_absent(&target)))
                    }
                    result => Inner::new(result?),
                }
            };
            if let Some(set) = mode.in_set {
                set.unfinished.fetch_sub(1, Ordering::SeqCst);
            }
            Ok(Reconciled { target, inner })
        })
    }
}

/// A cache may have been made for another Rust type of the same kind.
fn typed<K: Object + DeserializeOwned>(object: Arc<dyn Object>) -> Option<Arc<K>> {
    let converted = || K::deserialize(object.to_json()).ok().map(Arc::new);
    crate::model::object::downcast(object.clone()).or_else(converted)
}
