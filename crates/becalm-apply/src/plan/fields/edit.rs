//! Edits managedFields. A field that is moved into our entry is removed by the next apply that lacks it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry, ObjectMeta};
use serde_json::{Value, json};

use crate::model::field_set::is_apply_by;

/// An object's managedFields, with our entry set apart.
pub(super) struct Edit {
    ours: ManagedFieldsEntry,
    others: Vec<ManagedFieldsEntry>,
}

impl Edit {
    pub(super) fn new(metadata: &ObjectMeta, manager: &str, api_version: &str) -> Self {
        let mut others = metadata.managed_fields.clone().unwrap_or_default();
        let ours = others.extract_if(.., |entry| is_apply_by(entry, manager)).last();
        let ours = ours.unwrap_or_else(|| ManagedFieldsEntry {
            api_version: Some(api_version.into()),
            fields_type: Some("FieldsV1".into()),
            manager: Some(manager.into()),
            operation: Some("Apply".into()),
            ..Default::default()
        });
        Self { ours, others }
    }

    /// Takes the chosen entries whole.
    pub(super) fn take_entries(&mut self, is_chosen: impl Fn(&ManagedFieldsEntry) -> bool) {
        for mut old in self.others.extract_if(.., |entry| is_chosen(entry)) {
            unite(fields(&mut self.ours), fields(&mut old).take());
        }
    }

    /// Gives one of our fields up.
    pub(super) fn release(&mut self, keys: &[String]) {
        remove(fields(&mut self.ours), keys);
    }

    /// Whether we own some of this field, and nobody else any of it.
    pub(super) fn is_ours_alone(&self, keys: &[String]) -> bool {
        holds(&self.ours, keys) && !self.is_anothers(keys)
    }

    pub(super) fn is_anothers(&self, keys: &[String]) -> bool {
        self.others.iter().any(|other| holds(other, keys))
    }

    /// Takes one field with all that is in it. Returns the managers that lose something.
    pub(super) fn take(&mut self, keys: &[String]) -> Vec<String> {
        let path = keys.iter().rfold(json!({}), |inside, key| json!({key: inside}));
        unite(fields(&mut self.ours), path);
        let lose = |other: &mut ManagedFieldsEntry| {
            remove(fields(other), keys).then(|| other.manager.clone().unwrap_or_default())
        };
        self.others.iter_mut().filter_map(lose).collect()
    }

    /// Relabels the entries of a version that the server no longer has. Returns whether there were any.
    pub(super) fn move_version(&mut self, from: &str, to: &str) -> bool {
        let all = self.others.iter_mut().chain([&mut self.ours]);
        let old = all.filter(|entry| entry.api_version.as_deref() == Some(from));
        let count = old.map(|entry| entry.api_version = Some(to.into())).count();
        // Of two entries for one manager, operation and version, the server would keep only the last.
        for mut entry in std::mem::take(&mut self.others) {
            let identity = |it: &ManagedFieldsEntry| ManagedFieldsEntry {
                fields_v1: None,
                time: None,
                ..it.clone()
            };
            match self.others.iter_mut().find(|kept| identity(kept) == identity(&entry)) {
                Some(kept) => unite(fields(kept), fields(&mut entry).take()),
                None => self.others.push(entry),
            }
        }
        count > 0
    }

    pub(super) fn into_entries(mut self) -> Value {
        if self.ours.fields_v1.is_some() {
            self.others.insert(0, self.ours);
        }
        // The server takes an empty list for "no change", and one empty entry for "none".
        if self.others.is_empty() { json!([{}]) } else { json!(self.others) }
    }
}

fn holds(entry: &ManagedFieldsEntry, keys: &[String]) -> bool {
    let fields = entry.fields_v1.as_ref();
    fields.and_then(|fields| keys.iter().try_fold(&fields.0, |set, key| set.get(key))).is_some()
}

fn fields(entry: &mut ManagedFieldsEntry) -> &mut Value {
    &mut entry.fields_v1.get_or_insert_with(|| FieldsV1(json!({}))).0
}

/// A field with nothing below it is a member. With children, it says so by `"."`.
fn unite(ours: &mut Value, theirs: Value) {
    let (Value::Object(ours), Value::Object(theirs)) = (ours, theirs) else { return };
    let is_leaf = |set: &Value| *set == json!({});
    for (step, addition) in theirs {
        match ours.get_mut(&step) {
            Some(Value::Object(set)) if set.is_empty() != is_leaf(&addition) => {
                set.insert(".".into(), json!({}));
                unite(&mut ours[&step], addition);
            }
            Some(set) => unite(set, addition),
            None => drop(ours.insert(step, addition)),
        }
    }
}

fn remove(set: &mut Value, steps: &[String]) -> bool {
    let (Value::Object(set), [step, rest @ ..]) = (set, steps) else { return false };
    let Some(inside) = set.get_mut(step) else { return false };
    let removed = rest.is_empty() || remove(inside, rest);
    // An emptied parent would read as a member.
    if removed && (rest.is_empty() || *inside == json!({})) {
        set.remove(step);
    }
    removed
}
