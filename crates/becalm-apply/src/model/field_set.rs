//! Reads managedFields.

use becalm_eq::FieldPath;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde_json::Value;

pub(crate) fn entries(metadata: &ObjectMeta) -> impl Iterator<Item = &ManagedFieldsEntry> + Clone {
    metadata.managed_fields.iter().flatten()
}

/// Whether the entry is this manager's, for the object itself and not for a subresource.
pub(crate) fn is_by(entry: &ManagedFieldsEntry, manager: &str) -> bool {
    entry.manager.as_deref() == Some(manager)
        && entry.subresource.as_deref().unwrap_or_default().is_empty()
}

pub(crate) fn is_apply_by(entry: &ManagedFieldsEntry, manager: &str) -> bool {
    is_by(entry, manager) && entry.operation.as_deref() == Some("Apply")
}

pub(crate) fn our_entry<'m>(
    metadata: &'m ObjectMeta,
    manager: &str,
) -> Option<&'m ManagedFieldsEntry> {
    entries(metadata).find(|entry| is_apply_by(entry, manager))
}

/// The fields of this manager's last apply.
pub(crate) fn applied<'m>(metadata: &'m ObjectMeta, manager: &str) -> Option<&'m Value> {
    our_entry(metadata, manager)?.fields_v1.as_ref().map(|fields| &fields.0)
}

/// The uids of the owner references in this manager's last apply.
pub(crate) fn applied_owner_uids(
    metadata: &ObjectMeta,
    manager: &str,
) -> impl Iterator<Item = String> {
    let references =
        applied(metadata, manager).and_then(|it| it["f:metadata"]["f:ownerReferences"].as_object());
    references.into_iter().flatten().filter_map(|(key, _)| {
        let key: Value = serde_json::from_str(key.strip_prefix("k:")?).ok()?;
        key["uid"].as_str().map(Into::into)
    })
}

pub(crate) fn applied_paths(metadata: &ObjectMeta, manager: &str) -> Vec<FieldPath> {
    our_entry(metadata, manager).map(paths_of).unwrap_or_default()
}

pub(crate) fn paths_of(entry: &ManagedFieldsEntry) -> Vec<FieldPath> {
    entry
        .fields_v1
        .as_ref()
        .map(|fields| FieldPath::all_in_fields_v1(&fields.0))
        .unwrap_or_default()
}

/// Whether the object has managers, and this one's apply is not among them.
pub(crate) fn is_only_others(metadata: &ObjectMeta, manager: &str) -> bool {
    entries(metadata).next().is_some() && applied(metadata, manager).is_none()
}
