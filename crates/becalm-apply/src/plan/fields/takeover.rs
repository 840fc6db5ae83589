//! The fields that are known to need another owner before an apply, without asking the server.

use becalm_eq::FieldPath;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::core::ObjectMeta;
use serde_json::Value;

use super::managers::{edit, release_what_body_lacks, store, take};
use crate::{
    formats::replacing_manager,
    kinds::siblings,
    model::{Conflicts, field_set},
    plan::{Call, State, Step, ownership::Relation, state::Live},
};

fn is_to_take_over(
    call: &Call,
    state: &State,
    live: &ObjectMeta,
    entry: &ManagedFieldsEntry,
) -> bool {
    let once =
        call.options.old_managers_once.iter().filter(|_| !state.was_applied(live, call.manager()));
    let mut names = call.options.old_managers.iter().chain(once);
    names.any(|name| field_set::is_by(entry, name))
        && !field_set::is_apply_by(entry, call.manager())
}

/// Whether this entry is from a replace of ours. It owns what the replace changed, and no apply
/// could remove those fields until they are moved to our own entry.
fn is_our_replace(call: &Call, entry: &ManagedFieldsEntry) -> bool {
    entry
        .manager
        .as_ref()
        .is_some_and(|it| it.ends_with(":replace") && *it == replacing_manager(call.manager()))
}

pub(in crate::plan) fn is_pending(call: &Call, state: &State, live: &ObjectMeta) -> bool {
    field_set::entries(live)
        .any(|entry| is_to_take_over(call, state, live, entry) || is_our_replace(call, entry))
}

/// Edits managedFields until nothing is left to take before the apply of `body`.
pub(in crate::plan) fn prepare(
    call: &Call,
    state: &State,
    live: &Live,
    relation: &Relation<'_>,
    body: &Value,
) -> Step<()> {
    let metadata = live.metadata();
    let mut edit = edit(call, live);
    if is_pending(call, state, metadata) {
        let is_chosen = |entry: &ManagedFieldsEntry| is_to_take_over(call, state, metadata, entry);
        edit.take_entries(|entry| is_chosen(entry) || is_our_replace(call, entry));
        // A replace also owns the defaults that it caused, and the next apply must not remove those.
        for entry in field_set::entries(metadata).filter(|entry| is_our_replace(call, entry)) {
            release_what_body_lacks(&mut edit, &field_set::paths_of(entry), live, body);
        }
        for keys in renamed_fields(call, live, is_chosen)
            .iter()
            .filter_map(|it| it.fields_v1_keys(&live.raw))
        {
            if !edit.is_anothers(&keys) {
                edit.take(&keys);
            }
        }
        return store(live, edit);
    }

    // The server refuses a second controller.
    if let Relation::Succeeds(old) | Relation::HandedOver(old) = relation {
        let path =
            FieldPath::parse(&format!("metadata.ownerReferences[uid={}]", Value::from(&*old.uid)));
        let path = path.map_err(|error| call.target.compare_error(error))?;
        let is_deliberate = matches!(relation, Relation::HandedOver(_));
        take(
            call,
            live,
            &[path],
            if is_deliberate { Conflicts::Force } else { call.settings.conflicts },
        )?;
    }

    let owned = field_set::applied_paths(metadata, call.manager());
    let mut twins = siblings::orphaned_by_drop(&call.target, &owned, body, &live.raw);
    twins
        .retain(|twin| twin.fields_v1_keys(&live.raw).is_some_and(|keys| !edit.is_anothers(&keys)));
    take(call, live, &twins, call.settings.conflicts)
}

/// The fields that the chosen entries may own under the names of another version.
///
/// No client can translate such a name, and the server fails to prune by it once a default takes the
/// field's place. But if only those entries have any, they are what a fresh create would not have.
fn renamed_fields(
    call: &Call,
    live: &Live,
    is_chosen: impl Fn(&ManagedFieldsEntry) -> bool,
) -> Vec<FieldPath> {
    let has_foreign_names = |entry: &&ManagedFieldsEntry| {
        entry.api_version.as_ref() != Some(&call.target.resource.api_version)
            && entry.subresource.as_deref() != Some("status")
            && field_set::paths_of(entry).iter().any(|path| path.get(&live.raw).is_none())
    };
    let mut foreign = field_set::entries(live.metadata()).filter(has_foreign_names).peekable();
    if foreign.peek().is_none() || !foreign.all(is_chosen) {
        return Vec::new();
    }
    let differences = super::difference::find(call, live, &live.raw, &call.desired).into_iter();
    differences.filter(|it| it.second.is_none()).map(|it| it.path).collect()
}
