//! Clears the way for an apply that the server has refused.

use becalm_eq::Diff;
use kube::core::{ObjectMeta, Status};
use serde_json::json;

use super::{Call, Live, Object};
use crate::{Conflicts, Error, kinds::immutable, leftovers, managed_fields::Edit, refusal};

impl Call<'_> {
    /// Deals with an update that the server finds invalid, so that another attempt can succeed.
    pub(super) async fn overcome<K: Object>(
        &mut self,
        live: &Live<K>,
        predicted: &Diff,
        status: Box<Status>,
    ) -> Result<(), Error> {
        let (object, recreate) = (self.target.to_string(), self.options.recreate.as_ref());
        let named = recreate.map_or(&[][..], |recreate| &recreate.immutable);
        let fields = immutable::refused_changes(self.target, named, predicted, &status);
        match recreate {
            _ if fields.is_empty() => self.fix_in_place(live, predicted, status).await,
            Some(recreate) if !recreate.allows(self.target) => {
                Err(Error::WouldLoseData { object, fields })
            }
            Some(recreate) if self.deletion.is_none() => {
                self.delete(live, predicted, recreate, fields).await
            }
            _ => Err(Error::Immutable { object, fields }),
        }
    }

    async fn fix_in_place<K: Object>(
        &mut self,
        live: &Live<K>,
        predicted: &Diff,
        status: Box<Status>,
    ) -> Result<(), Error> {
        let object = self.target.to_string();
        let empties = leftovers::refused_empties(&self.desired, &live.raw, &status);
        if empties.iter().any(|pointer| !self.omitted.contains(pointer)) {
            self.omitted.extend(empties);
            return Ok(());
        }

        let (metadata, mut conflicts) = (live.typed.meta(), Vec::new());
        let mut edit = self.edit(metadata);
        let mut leftovers =
            leftovers::find(self.target, &self.body(Some(&live.raw))?, &live.raw, &status);
        // Those that the apply removes by itself are not what the server objects to.
        leftovers.retain(|leftover| !edit.is_ours_alone(&leftover.steps));
        for leftover in &leftovers {
            for loser in edit.take(&leftover.steps) {
                conflicts.push(format!("{} (conflict with {loser:?})", leftover.path));
                self.dispossessed.get_or_insert(loser);
            }
        }
        if !conflicts.is_empty() && self.applier.conflicts != Conflicts::Force {
            return Err(Error::FieldManagerConflict { object, conflicts });
        }
        if !leftovers.is_empty() {
            return self.set_managed_fields(live, edit).await;
        }

        // The server's wording is enough to name the error, though not to delete.
        let changes = predicted.changes();
        let fields: Vec<String> = refusal::unchangeable_fields(&status)
            .filter(|field| changes.iter().any(|change| immutable::overlap(change.path(), field)))
            .map(Into::into)
            .collect();
        if fields.is_empty() {
            Err(refusal::into_error(kube::Error::Api(status), self.target))
        } else {
            Err(Error::Immutable { object, fields })
        }
    }

    pub(super) fn edit(&self, live: &ObjectMeta) -> Edit {
        Edit::new(live, &self.applier.manager, &self.target.resource.api_version)
    }

    pub(super) async fn set_managed_fields<K: Object>(
        &mut self,
        live: &Live<K>,
        edit: Edit,
    ) -> Result<(), Error> {
        let before = live.typed.meta();
        let patch = json!({"metadata": {
            "managedFields": edit.into_entries(),
            "resourceVersion": before.resource_version,
        }});
        self.memory.distrust_caches();
        let after: Live<K> = match self.wire().merge(&patch).await {
            Ok(raw) => self.live(raw)?,
            Err(error) => return self.unless_gone(error),
        };
        // This change to our field set is our own.
        let (old, new) = (self.claim(before), self.claim(after.typed.meta()));
        if let Some(seen) = self.memory.seen.as_mut().filter(|seen| seen.claim == old) {
            seen.claim = new;
        }
        Ok(())
    }

    pub(super) fn unless_gone(&self, error: kube::Error) -> Result<(), Error> {
        match error {
            kube::Error::Api(status) if status.is_not_found() => Ok(()),
            error => self.unless_outdated(error),
        }
    }
}
