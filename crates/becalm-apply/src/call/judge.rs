//! The decisions of a call: whether to write, what changed, and whose doing it was.

use becalm_eq::{Change, Diff, Doubt};
use kube::core::ObjectMeta;
use serde::Serialize;
use serde_json::Value;

use super::{Call, Object};
use crate::{
    Cause, Error, managed_fields,
    memory::{Rest, Seen},
};

impl Call<'_> {
    pub(super) fn compare(&self, live: &impl Serialize) -> Result<Diff, Error> {
        let diff = self.comparer.compare(&self.desired, live, &self.applier.manager);
        diff.map_err(|error| self.target.compare_error(error))
    }

    /// What an apply is expected to do, if one is needed.
    pub(super) fn pending<K: Object>(&mut self, live: &K) -> Result<Option<Diff>, Error> {
        let (metadata, memories) = (live.meta(), &self.applier.memories);
        let seen = self.memory.seen.filter(|seen| {
            seen.desired == self.desired_hash && seen.uid == memories.hash(&metadata.uid)
        });
        if seen.is_some_and(|seen| {
            seen.rest != Rest::Open && seen.version == memories.hash(&metadata.resource_version)
        }) {
            return Ok(None);
        }
        let diff = self.compare(live)?;
        if managed_fields::has_updates_by(metadata, &self.options.old_managers) {
            return Ok(Some(diff));
        }
        let rest = match seen.map(|seen| seen.rest) {
            _ if !diff.needs_apply() => Rest::Agreed,
            Some(rest @ Rest::Overruled(_)) if rest == self.rest(live, &diff) => rest,
            _ => return Ok(Some(diff)),
        };
        self.remember(metadata, rest);
        Ok(None)
    }

    /// The state of an object that further applies would not improve.
    pub(super) fn rest<K: Object>(&self, live: &K, remaining: &Diff) -> Rest {
        if !remaining.needs_apply() {
            return Rest::Agreed;
        }
        // Other people's fields are left out where the diff tells all. A webhook that stamps each
        // write would otherwise answer each of theirs, and they ours.
        let tells_all = remaining.doubts().is_empty() && !self.target.is_secret();
        let content = (!tells_all).then(|| {
            let mut content = self.content(serde_json::to_value(live).unwrap_or_default());
            // Metadata has a schema even where the rest has none.
            let is_about_schema = |doubt: &Doubt| matches!(doubt, Doubt::NoSchema { .. });
            if !self.target.is_secret() && remaining.doubts().iter().all(is_about_schema) {
                content.get_mut("metadata").map(Value::take);
            }
            content
        });
        let changes: Vec<_> = (remaining.changes().iter())
            .map(|change| (change.path(), change.live(), change.wanted()))
            .collect();
        Rest::Overruled(self.applier.memories.hash((self.claim(live.meta()), changes, content)))
    }

    pub(super) fn remember(&mut self, live: &ObjectMeta, rest: Rest) {
        let memories = &self.applier.memories;
        self.memory.should_exist = true;
        self.memory.seen = Some(Seen {
            uid: memories.hash(&live.uid),
            version: memories.hash(&live.resource_version),
            desired: self.desired_hash,
            claim: self.claim(live),
            rest,
        });
    }

    pub(super) fn claim(&self, live: &ObjectMeta) -> u64 {
        self.applier.memories.hash(managed_fields::claim(live, &self.applier.manager))
    }

    /// How our write changed the content, if it did. Only a write that was bound to `before` is
    /// known to be the one cause of what differs.
    pub(super) fn effect(
        &self,
        before: &Value,
        after: &Value,
        predicted: Diff,
        is_bound: bool,
    ) -> Option<Diff> {
        if self.content(before.clone()) == self.content(after.clone()) {
            return None;
        }
        let Ok(actual) = self.applier.comparer.equivalent(after, before) else {
            return Some(predicted);
        };
        let has_changes = |diff: &Diff| !diff.changes().is_empty();
        if !is_bound && has_changes(&predicted) {
            Some(predicted)
        } else if has_changes(&actual) {
            (is_bound || !predicted.doubts().is_empty()).then_some(actual)
        } else if has_changes(&predicted) {
            Some(predicted)
        } else {
            actual.needs_apply().then_some(actual)
        }
    }

    /// Why `before` needs these changes. `seen` is how we had left it.
    pub(super) fn cause(&self, seen: Option<Seen>, before: &ObjectMeta, diff: &Diff) -> Cause {
        let is_ours = |owner: &str| owner == &*self.applier.manager;
        let rivals = diff.changes().iter().filter(|change| !change.owners().any(is_ours));
        let rival = rivals.filter_map(Change::owner).next().or(self.dispossessed.as_deref());
        let is_outside = match seen {
            None => self.was_ours == Some(true) && rival.is_some(),
            Some(seen) => {
                let wants_the_same = seen.desired == self.desired_hash;
                seen.uid != self.applier.memories.hash(&before.uid)
                    || seen.claim != self.claim(before)
                    || (wants_the_same && (seen.rest == Rest::Agreed || rival.is_some()))
            }
        };
        if is_outside { Cause::Outside { manager: rival.map(Into::into) } } else { Cause::Ours }
    }

    /// The object without what changes by itself.
    fn content(&self, mut object: Value) -> Value {
        if let Value::Object(members) = &mut object {
            members.retain(|name, _| match name.as_str() {
                "apiVersion" | "kind" => false,
                "status" => self.desired.get("status").is_some(),
                _ => true,
            });
        }
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.retain(|name, _| {
                !matches!(name.as_str(), "generation" | "managedFields" | "resourceVersion")
            });
        }
        object
    }
}
