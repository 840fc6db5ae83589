//! Deletes the children that a set no longer wants.

use std::sync::atomic::Ordering;

use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::{Children, set::Place};
use crate::{
    formats::membership::SET_LABEL,
    model::{Deletion, Error, Target, object::items},
    plan::{
        Options, Start,
        remove::{
            Removal,
            prune::{self, Member, Verdict},
        },
    },
    run::wire,
    watch::cache::Health,
};

/// What a [prune](Children::prune) did. One child's failure does not stop the others, and is tried again
/// by the next pass. [`Children`] has an example.
#[derive(Debug, Default)]
#[must_use = "a prune may have failed"]
pub struct Pruned {
    skipped: Option<&'static str>,
    deleted: Vec<Target>,
    terminating: Vec<Target>,
    spared: Vec<Target>,
    errors: Vec<Error>,
}

impl Pruned {
    /// Why nothing was pruned at all, if so.
    pub fn skipped(&self) -> Option<&str> {
        self.skipped
    }

    /// The children that this call deleted.
    pub fn deleted(&self) -> &[Target] {
        &self.deleted
    }

    /// The unwanted children that stay, since they hold data or have the annotation `becalm.rs/keep`.
    pub fn spared(&self) -> &[Target] {
        &self.spared
    }

    /// The lists and deletes that failed.
    pub fn errors(&self) -> &[Error] {
        &self.errors
    }

    /// Whether all that had to go has gone. A finalizer waits for this.
    pub fn is_finished(&self) -> bool {
        self.skipped.is_none() && self.terminating.is_empty() && self.errors.is_empty()
    }

    fn skip(reason: &'static str) -> Self {
        Self { skipped: Some(reason), ..Self::default() }
    }
}

impl Children<'_> {
    /// Deletes the children that this set has applied before, also before a restart, and that this pass
    /// has neither applied nor kept.
    ///
    /// It does nothing if an apply of this pass failed, was dropped or never awaited, if the pass only
    /// looked, or if the parent has changed since this copy of it. It spares what holds data, and
    /// whatever another owner controls or this manager never applied, whatever its labels. It needs
    /// `delete` on the children, and reads the parent first if it may.
    pub async fn prune(self) -> Pruned {
        if self.is_read_only() {
            return Pruned::skip("the pass only looked");
        } else if self.unfinished.load(Ordering::SeqCst) > 0 {
            return Pruned::skip("a child was not applied");
        } else if self.is_outdated {
            return Pruned::skip("the parent has changed");
        }
        let mut pruned = Pruned::default();
        let is_unwanted = |target: &Target| !self.wanted().contains(&target.identity().to_string());
        let doomed = self.members(true, &is_unwanted, &mut pruned).await;
        self.delete_all(doomed, true, pruned).await
    }

    /// Deletes every child that has no reference to the parent, for the parent's finalizer. The garbage
    /// collector sees to the others. It asks the server, not the caches, and spares what a prune would.
    ///
    /// ```
    /// # use k8s_openapi::api::{core::v1::ConfigMap, rbac::v1::ClusterRole};
    /// async fn may_remove_finalizer(applier: &becalm_apply::Applier, parent: &ConfigMap) -> bool {
    ///     applier.children(parent).kind::<ClusterRole>().remove_unowned().await.is_finished()
    /// }
    /// ```
    pub async fn remove_unowned(self) -> Pruned {
        if self.only_looks {
            return Pruned::skip("the pass only looked");
        }
        let mut pruned = Pruned::default();
        let is_unowned = |target: &Target| self.parent.reference_for(target).is_err();
        let doomed = self.members(false, &is_unowned, &mut pruned).await;
        self.delete_all(doomed, false, pruned).await
    }

    /// The chosen members that are to be deleted. The others go into `pruned`.
    async fn members(
        &self,
        uses_caches: bool,
        is_chosen: &(dyn Fn(&Target) -> bool + Sync),
        pruned: &mut Pruned,
    ) -> Vec<Member> {
        let mut found = Vec::new();
        for place in &self.kinds {
            match self.members_in(place, uses_caches, is_chosen).await {
                Ok(members) => found.extend(members),
                Err(error) if error.is_kind_not_served() => {}
                Err(error) => pruned.errors.push(error),
            }
        }
        found.retain(|member| match prune::verdict(member, self.allows_data_loss) {
            Verdict::Delete => true,
            Verdict::IsTerminating => {
                pruned.terminating.push(member.target.clone());
                false
            }
            Verdict::Spare => {
                pruned.spared.push(member.target.clone());
                false
            }
        });
        found
    }

    async fn members_in(
        &self,
        place: &Place,
        uses_caches: bool,
        is_chosen: &(dyn Fn(&Target) -> bool + Sync),
    ) -> Result<Vec<Member>, Error> {
        let member = |metadata: &ObjectMeta, object: &dyn Fn() -> Value| {
            let target = Target::of(metadata, place.resource.clone(), metadata.namespace.is_some());
            (is_chosen(&target)
                && self.membership.includes(metadata, &self.applier.engine.settings.manager))
            .then(|| Member { target, metadata: metadata.clone(), object: object() })
        };
        if let Some(cache) = place.cache.as_ref().filter(|_| uses_caches)
            && matches!(cache.started().await, Health::Synced | Health::NotServed)
        {
            let cached = cache.labelled(&self.membership.label);
            return Ok(cached
                .iter()
                .filter_map(|object| member(object.metadata(), &|| object.to_json()))
                .collect());
        }
        let all = Target {
            resource: place.resource.clone(),
            namespace: place.namespace.clone(),
            name: String::new(),
        };
        if self.applier.families.absence(&all).is_some() && uses_caches {
            return Ok(Vec::new());
        }
        let selector = format!("{SET_LABEL}={}", self.membership.label);
        let list = wire::list(&self.applier.engine.client, &all, &selector).await?;
        let listed = |object: &Value| {
            member(&ObjectMeta::deserialize(&object["metadata"]).ok()?, &|| object.clone())
        };
        Ok(items(&list["items"]).filter_map(listed).collect())
    }

    async fn delete_all(
        &self,
        doomed: Vec<Member>,
        needs_current_parent: bool,
        mut pruned: Pruned,
    ) -> Pruned {
        let (families, parent) = (&self.applier.families, &self.membership.parent);
        // A child whose delete was not answered is in no list if that landed. Without its uid, the call
        // deletes nothing, and only finds out what observers have yet to hear.
        let mut unanswered = families.being_pruned(parent);
        unanswered.retain(|target| doomed.iter().all(|member| member.target != *target));
        let unanswered = unanswered.into_iter().map(|target| (target, None, Start::Unknown));
        let doomed =
            doomed.into_iter().map(|it| (it.target, it.metadata.uid, Start::Listed(it.object)));

        for (target, member_uid, start) in unanswered.chain(doomed) {
            let removal = Removal {
                allows_data_loss: self.allows_data_loss,
                member_uid,
                needs_current_parent,
                ..Removal::default()
            };
            let options = Options {
                parent: Some(self.parent.clone()),
                membership: Some(self.membership.clone()),
                ..Options::default()
            };
            families.begin_prune(parent, &target);
            let result = self.applier.remove(target.clone(), removal, options, start).await;
            if !matches!(result, Err(Error::Request { .. })) {
                families.end_prune(parent, &target);
            }
            match result {
                Ok(None) => return Pruned { skipped: Some("the parent has changed"), ..pruned },
                Ok(Some(Deletion::Absent)) | Err(Error::NotOurs { .. }) => {}
                Ok(Some(deletion)) => {
                    families.remove_child(parent, &target);
                    pruned
                        .terminating
                        .extend((deletion == Deletion::Terminating).then(|| target.clone()));
                    pruned.deleted.push(target);
                }
                Err(Error::HoldsData { .. }) => pruned.spared.push(target),
                Err(error) => pruned.errors.push(error),
            }
        }
        pruned
    }
}
