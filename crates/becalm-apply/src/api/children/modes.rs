//! The modes in which an apply may do nothing.

use std::{fmt, sync::Arc, time::Duration};

use super::pass::Pass;
use crate::{
    api::apply::{Always, Apply},
    formats::{membership, runs},
    kinds::data,
};

/// The mode of an [`Apply`] that may be skipped, which gives a [`Reconciled`](crate::Reconciled).
pub struct Conditional<K> {
    pub(super) only_looks: bool,
    pub(super) replaces_stuck_pods: bool,
    /// The pass of a set's child, and the child's number in it.
    pub(super) in_set: Option<(Arc<Pass>, usize)>,
    /// The digest of the value to run for, and the test of whether a run has succeeded.
    pub(super) once: Option<(String, Test<K>)>,
}

type Test<K> = Box<dyn Fn(&K) -> bool + Send + Sync>;

impl<K> From<Always> for Conditional<K> {
    fn from(_: Always) -> Self {
        Self { only_looks: false, replaces_stuck_pods: false, in_set: None, once: None }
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

    /// Only finds the live object, and the [diff](crate::Reconciled::diff) that the apply would make, with all
    /// its options. Nothing is written or counted. If more than labels, annotations or
    /// data would change, the server is asked by dry run.
    pub fn look_only(self) -> Apply<'a, K, Conditional<K>> {
        let mut apply = self.conditional();
        apply.mode.only_looks = true;
        apply
    }

    /// Applies only if `condition` holds now, such as that another child is ready. If not, the result is
    /// [`Waiting`](crate::Skip::Waiting) at once, and a set does not prune the object. Let a watch bring the next pass.
    pub fn when(mut self, condition: impl FnOnce() -> bool) -> Apply<'a, K, Conditional<K>> {
        self.options.is_waiting |= !condition();
        self.conditional()
    }

    /// Skips the apply if the server does not have the kind. That is remembered for 15 seconds.
    pub fn if_served(mut self) -> Apply<'a, K, Conditional<K>> {
        self.options.skips_if_not_served = true;
        self.conditional()
    }

    /// Runs a Job, or the like, once for `value`. When `has_succeeded` says so of the object, that is
    /// recorded on the [owner](Self::owner), and it is never created for that value again, though its TTL
    /// removes it and the operator restarts. A Job gets its TTL only then, so that no end goes unseen.
    /// This needs `get` and `patch` on the owner.
    ///
    /// A Job or a Pod that fails is recorded too. It [has failed](crate::Reconciled::has_failed) from then
    /// on, and is not run again unless you [ask](Self::repeat_failed_after). An object of this name that
    /// was made for another value is replaced once it has ended. Before that, this call waits for it,
    /// unless it has [`recreate`](Self::recreate). The record has the values that are still wanted, and
    /// the last 512 others.
    ///
    /// ```
    /// use k8s_openapi::api::batch::v1::Job;
    /// use std::time::Duration;
    ///
    /// async fn migrate(children: &becalm_apply::Children<'_>, job: &Job, image: &str) -> Result<bool, becalm_apply::Error> {
    ///     let has_succeeded = |job: &Job| job.status.as_ref().is_some_and(|it| it.completion_time.is_some());
    ///     let run = children.apply(job).once(image, has_succeeded).repeat_failed_after(Duration::from_secs(600));
    ///     Ok(run.await?.has_failed())
    /// }
    /// ```
    pub fn once(
        self,
        value: &str,
        has_succeeded: impl Fn(&K) -> bool + Send + Sync + 'static,
    ) -> Apply<'a, K, Conditional<K>> {
        let mut apply = self.conditional();
        apply.mode.once = Some((runs::digest_of(value), Box::new(has_succeeded)));
        apply
    }

    /// Repeats a failed [run](Self::once), no sooner than `pause` after its failure was seen.
    pub fn repeat_failed_after(mut self, pause: Duration) -> Apply<'a, K, Conditional<K>> {
        self.options.repeats_failed_after = Some(pause);
        self.conditional()
    }

    /// Lets a StatefulSet's pod be deleted if it is not ready and has an earlier template. Kubernetes
    /// waits for such a pod to become ready, so without this a bad setting stays though you correct it.
    ///
    /// One pod goes at a time, and none while a pod of the new template is unready. It needs `list` and
    /// `delete` on pods.
    ///
    /// ```
    /// use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::ConfigMap};
    ///
    /// async fn roll(children: &becalm_apply::Children<'_>, set: &StatefulSet, settings: &ConfigMap) -> bool {
    ///     children.apply(set).roll_with(settings).replace_stuck_pods().await.is_ok()
    /// }
    /// ```
    pub fn replace_stuck_pods(mut self) -> Apply<'a, K, Conditional<K>> {
        if !data::is_stateful_set(&self.target) {
            self.desired = Err(self.target.misuse("only a StatefulSet's pods can be stuck"));
        }
        let mut apply = self.conditional();
        apply.mode.replaces_stuck_pods = true;
        apply
    }
}

impl<'a, K> Apply<'a, K, Conditional<K>> {
    /// Lets a [set](crate::Children)'s child outlive its parent, as a generated password should outlive
    /// the volumes that it opens. A new parent of that name takes it back.
    ///
    /// The child gets the annotation `becalm.rs/keep` and no owner reference. So neither the collector
    /// nor a prune nor a take-down deletes it.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::Secret;
    ///
    /// async fn login(children: &becalm_apply::Children<'_>, secret: &Secret) -> bool {
    ///     children.apply(secret).fill("data.password").outlive_parent().await.is_ok()
    /// }
    /// ```
    pub fn outlive_parent(mut self) -> Self {
        let kept = match &mut self.desired {
            Ok(_) if self.mode.in_set.is_none() => {
                Err(self.target.misuse("only a set's child has a parent to outlive"))
            }
            Ok(desired) => membership::keep(desired, &self.target),
            Err(_) => Ok(()),
        };
        self.desired = kept.and(self.desired);
        self
    }

    pub(super) fn split(self) -> (Apply<'a, K>, Conditional<K>) {
        let Self { applier, target, desired, cached, options, mode } = self;
        (Apply { applier, target, desired, cached, options, mode: Always }, mode)
    }
}
