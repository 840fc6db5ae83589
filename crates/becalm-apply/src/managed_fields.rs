//! Moves fields into our Apply entry, so that the next apply removes those that it lacks.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry, ObjectMeta};
use serde_json::{Value, json};

fn is(entry: &ManagedFieldsEntry, manager: &str, operation: &str) -> bool {
    entry.manager.as_deref() == Some(manager)
        && entry.operation.as_deref() == Some(operation)
        && entry.subresource.as_deref().unwrap_or_default().is_empty()
}

/// The fields of this manager's last apply.
pub(crate) fn claim<'m>(metadata: &'m ObjectMeta, manager: &str) -> Option<&'m Value> {
    let entry = metadata.managed_fields.iter().flatten().find(|entry| is(entry, manager, "Apply"));
    entry?.fields_v1.as_ref().map(|fields| &fields.0)
}

pub(crate) fn has_updates_by(metadata: &ObjectMeta, managers: &[String]) -> bool {
    metadata.managed_fields.iter().flatten().any(|entry| is_update_by(entry, managers))
}

fn is_update_by(entry: &ManagedFieldsEntry, managers: &[String]) -> bool {
    managers.iter().any(|manager| is(entry, manager, "Update"))
}

/// An object's managedFields, with our entry set apart.
pub(crate) struct Edit {
    ours: ManagedFieldsEntry,
    others: Vec<ManagedFieldsEntry>,
}

impl Edit {
    pub(crate) fn new(metadata: &ObjectMeta, manager: &str, api_version: &str) -> Self {
        let mut others = metadata.managed_fields.clone().unwrap_or_default();
        let ours = others.extract_if(.., |entry| is(entry, manager, "Apply")).last();
        let ours = ours.unwrap_or_else(|| ManagedFieldsEntry {
            api_version: Some(api_version.into()),
            fields_type: Some("FieldsV1".into()),
            manager: Some(manager.into()),
            operation: Some("Apply".into()),
            ..Default::default()
        });
        Self { ours, others }
    }

    pub(crate) fn take_updates_by(&mut self, managers: &[String]) {
        for mut old in self.others.extract_if(.., |entry| is_update_by(entry, managers)) {
            unite(fields(&mut self.ours), fields(&mut old).take());
        }
    }

    /// Whether we own some of this field, and nobody else any of it.
    pub(crate) fn is_ours_alone(&self, steps: &[String]) -> bool {
        fn find<'e>(entry: &'e ManagedFieldsEntry, steps: &[String]) -> Option<&'e Value> {
            steps.iter().try_fold(&entry.fields_v1.as_ref()?.0, |set, step| set.get(step))
        }
        find(&self.ours, steps).is_some()
            && self.others.iter().all(|other| find(other, steps).is_none())
    }

    /// Takes one field with all that is in it. Returns the managers that lose something.
    pub(crate) fn take(&mut self, steps: &[String]) -> Vec<String> {
        let path = steps.iter().rfold(json!({}), |inside, step| json!({step: inside}));
        unite(fields(&mut self.ours), path);
        let lose = |other: &mut ManagedFieldsEntry| {
            remove(fields(other), steps).then(|| other.manager.clone().unwrap_or_default())
        };
        self.others.iter_mut().filter_map(lose).collect()
    }

    pub(crate) fn into_entries(mut self) -> Vec<ManagedFieldsEntry> {
        self.others.insert(0, self.ours);
        self.others
    }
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
