//! Removes a parent's children, for its finalizer.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::batch::v1::Job;
use kube::core::ApiResource;

use super::{Children, Pruned, survey::distinct};
use crate::{
    model::{Error, Skip, Target},
    plan::set::prune::{Sweep, Wants},
};

const BETWEEN_CLEAN_UPS: Duration = Duration::from_secs(60);

impl Children<'_> {
    /// Deletes the children of all the parent's sets, in the reverse of the order in which they were
    /// first applied. It is for a finalizer, which may let go once this [is finished](Pruned::is_finished).
    ///
    /// It returns at the first child that does not go at once, and says so in
    /// [`waiting_for`](Pruned::waiting_for). What a prune would spare is spared, and outlives the parent.
    /// It asks the server, not the caches. A deletion in the foreground sets the collector on the
    /// children at once, unless the set is [`without_owner_references`](Self::without_owner_references).
    ///
    /// ```
    /// use becalm_apply::Applier;
    /// use k8s_openapi::api::{batch::v1::Job, core::v1::ConfigMap};
    ///
    /// async fn may_remove_finalizer(applier: &Applier, parent: &ConfigMap, backup: Option<&Job>) -> bool {
    ///     let left = match backup {
    ///         Some(job) => applier.children(parent).take_down_after(job).await,
    ///         None => applier.children(parent).take_down().await,
    ///     };
    ///     println!("waiting for {:?}; again in {:?}", left.waiting_for(), left.call_again_in());
    ///     left.is_finished()
    /// }
    /// ```
    pub async fn take_down(self) -> Pruned {
        self.remove_all(Sweep::All).await
    }

    /// As [`take_down`](Self::take_down), once this Job has succeeded. It runs once, while all the
    /// children are still there, and is then deleted too.
    ///
    /// If it fails, nothing is deleted, the error is [`Error::CleanUpFailed`], and it is run again after a
    /// minute. If its namespace is being deleted it cannot run, and is left out with a warning.
    pub async fn take_down_after(self, clean_up: &Job) -> Pruned {
        let job = Target::of(&clean_up.metadata, ApiResource::erase::<Job>(&()), true);
        let mut set = self.without_owner_references();
        Arc::make_mut(&mut set.pass).named.push(job.place());
        let parent = &set.pass.parent;
        // A parent that stays may be taken down again, for a later generation.
        let generation = parent.revision.generation.filter(|_| !parent.is_terminating);
        let value = format!("{}/{}", parent.revision.uid, generation.unwrap_or_default());
        let has_succeeded =
            |job: &Job| job.status.as_ref().is_some_and(|it| it.completion_time.is_some());
        let mut apply =
            set.apply(clean_up).once(&value, has_succeeded).repeat_failed_after(BETWEEN_CLEAN_UPS);
        apply.mode.only_looks = set.pass.only_looks;
        let pruned = match apply.await {
            Ok(run) if matches!(run.skipped(), Some(Skip::RanAlready | Skip::OnlyLooked)) => {
                return set.take_down().await;
            }
            Ok(run) if run.skipped() == Some(Skip::ParentChanged) => {
                return Pruned::default().parent_changed();
            }
            Ok(run) if run.has_failed() => {
                Pruned::failure(Error::CleanUpFailed { object: job.to_string() })
            }
            Ok(_) => Pruned::default(),
            Err(error) if error.is_namespace_going() => {
                tracing::warn!("the clean-up of {} is left out: {error}", parent.target);
                return set.take_down().await;
            }
            Err(error) => Pruned::failure(error),
        };
        Pruned { waiting_for: vec![job], needs_polling: true, ..pruned }
    }

    /// Deletes every child that has no reference to the parent, and leaves the others to the garbage
    /// collector. A [named](Self::named) set deletes its own, and the default set those of all sets. It
    /// asks the server, not the caches, and spares what a prune would.
    ///
    /// [`take_down`](Self::take_down) keeps an order too, and takes the references off what it spares.
    ///
    /// ```
    /// # use k8s_openapi::api::{core::v1::ConfigMap, rbac::v1::ClusterRole};
    /// async fn may_remove_finalizer(applier: &becalm_apply::Applier, parent: &ConfigMap) -> bool {
    ///     applier.children(parent).kind::<ClusterRole>().remove_unowned().await.is_finished()
    /// }
    /// ```
    pub async fn remove_unowned(self) -> Pruned {
        self.remove_all(Sweep::Unowned).await
    }

    async fn remove_all(&self, sweep: Sweep) -> Pruned {
        if self.pass.only_looks {
            return Pruned::skip("the pass only looked");
        }
        let record = match self.read_record().await {
            Ok(Some(record)) => record,
            Ok(None) => return Pruned::default().parent_changed(),
            Err(error) => return Pruned::failure(error),
        };
        let places = distinct(self.pass.named.iter().chain(record.places.values().flatten()));
        let mut survey = self.survey(&places, &record, false).await;
        self.sweep(sweep, &Wants::default(), &mut survey, &record).await
    }
}
