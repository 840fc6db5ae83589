//! Deletes the children that a set no longer wants.

use std::sync::{Arc, atomic::Ordering};

use kube::{api::ListParams, core::ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Deletion, Error, Target,
    api::{
        children::{Children, set::Place},
        delete,
        delete::Guards,
    },
    formats::membership::SET_LABEL,
    kinds::data,
    model::object::items,
    run::side,
    watch::cache::Health,
};

/// An object with this annotation is never pruned, whatever its value.
const KEEP: &str = "becalm.rs/keep";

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

struct Member {
    target: Target,
    metadata: ObjectMeta,
    object: Value,
}

fn is_kept(live: &ObjectMeta) -> bool {
    live.annotations.as_ref().is_some_and(|annotations| annotations.contains_key(KEEP))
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
        if self.only_looks {
            return Pruned::skip("the pass only looked");
        } else if self.unfinished.load(Ordering::SeqCst) > 0 {
            return Pruned::skip("a child was not applied");
        } else if self.is_outdated {
            return Pruned::skip("the parent has changed");
        }
        let mut pruned = Pruned::default();
        let is_unwanted = |target: &Target| !self.wanted().contains(&target.identity().to_string());
        let doomed = self.members(true, &is_unwanted, &mut pruned).await;
        if !doomed.is_empty() {
            match side::read(self.applier, &self.parent.target).await {
                Ok(fresh) if fresh.as_ref().is_some_and(|fresh| self.parent.is_current(fresh)) => {}
                Ok(_) => return Pruned::skip("the parent has changed"),
                Err(error) if error.is_forbidden() => {}
                Err(error) => {
                    return Pruned {
                        errors: vec![error],
                        ..Pruned::skip("the parent cannot be read")
                    };
                }
            }
        }
        self.delete_all(doomed, pruned).await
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
        let mut pruned = Pruned::default();
        let is_unowned = |target: &Target| self.parent.reference_for(target).is_err();
        let doomed = self.members(false, &is_unowned, &mut pruned).await;
        self.delete_all(doomed, pruned).await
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
        let going = found.extract_if(.., |member| member.metadata.deletion_timestamp.is_some());
        pruned.terminating.extend(going.map(|member| member.target));
        // Seeing this here keeps a set with such a child from sending requests on every pass.
        let is_spared = |Member { target, metadata, object }: &mut Member| {
            is_kept(metadata)
                || (!self.allows_data_loss
                    && (data::is_data(target) || data::takes_claims_along(target, object)))
        };
        pruned.spared.extend(found.extract_if(.., is_spared).map(|member| member.target));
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
            (is_chosen(&target) && self.membership.includes(metadata, &self.applier.manager))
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
        let params =
            ListParams::default().labels(&format!("{SET_LABEL}={}", self.membership.label));
        let list = side::list(self.applier, &all, &all.collection(), &params).await?;
        let listed = |object: &Value| {
            member(&ObjectMeta::deserialize(&object["metadata"]).ok()?, &|| object.clone())
        };
        Ok(items(&list["items"]).filter_map(listed).collect())
    }

    async fn delete_all(&self, doomed: Vec<Member>, mut pruned: Pruned) -> Pruned {
        let guards = Guards { allows_data_loss: self.allows_data_loss, ..Guards::default() };
        for Member { target, metadata, object } in doomed {
            // If the object has changed since it was seen, it is judged again.
            let check = |live: &ObjectMeta| {
                let is_member = live.uid == metadata.uid
                    && self.membership.includes(live, &self.applier.manager);
                let has_left =
                    || Error::NotOurs { object: target.to_string(), reason: "it has left the set" };
                (is_member && !is_kept(live)).then_some(()).ok_or_else(has_left)
            };
            let result =
                delete::delete(self.applier, &target, Some(Arc::new(object)), &guards, &check)
                    .await;
            match result {
                Ok(Deletion::Absent) | Err(Error::NotOurs { .. }) => {}
                Ok(deletion) => {
                    tracing::debug!("{target} pruned");
                    self.applier.families.remove_child(&self.membership.parent, &target);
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
