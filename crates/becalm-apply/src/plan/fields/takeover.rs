//! The fields that have to become ours before an apply can remove them.

use becalm_eq::FieldPath;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::core::ObjectMeta;
use serde_json::Value;

use crate::{
    Conflicts,
    kinds::siblings,
    model::field_set,
    plan::{
        Facts, Wish,
        facts::Live,
        fields::{
            leftovers,
            managers::{edit, send, take},
        },
        ownership::Relation,
        steps::Step,
    },
};

fn is_to_take_over(wish: &Wish, entry: &ManagedFieldsEntry, is_first_apply: bool) -> bool {
    let once = wish.options.old_managers_once.iter().filter(|_| is_first_apply);
    let mut names = wish.options.old_managers.iter().chain(once);
    names.any(|name| field_set::is_by(entry, name)) && !field_set::is_apply_by(entry, &wish.manager)
}

fn is_first_apply(wish: &Wish, facts: &Facts, live: &ObjectMeta) -> bool {
    !facts.was_ours.unwrap_or_else(|| field_set::claim(live, &wish.manager).is_some())
}

pub(crate) fn has_takeover_pending(wish: &Wish, facts: &Facts, live: &ObjectMeta) -> bool {
    let is_first = is_first_apply(wish, facts, live);
    field_set::entries(live).any(|entry| is_to_take_over(wish, entry, is_first))
}

/// Passes once nothing is left to take before the apply of `body`.
pub(crate) fn prepare(
    wish: &Wish,
    facts: &Facts,
    live: &Live,
    relation: &Relation<'_>,
    body: &Value,
) -> Step<()> {
    let (metadata, mut edit) = (live.metadata(), edit(wish, live));
    if has_takeover_pending(wish, facts, metadata) {
        let is_first = is_first_apply(wish, facts, metadata);
        let is_chosen = |entry: &ManagedFieldsEntry| is_to_take_over(wish, entry, is_first);
        edit.take_entries(is_chosen);
        for keys in renamed_fields(wish, live, is_chosen)
            .iter()
            .filter_map(|path| path.fields_v1_keys(&live.raw))
        {
            if !edit.is_anothers(&keys) {
                edit.take(&keys);
            }
        }
        return Err(send(edit));
    }

    // The server refuses a second controller.
    if let Relation::Succeeds(old) | Relation::HandedOver(old) = relation {
        let path =
            FieldPath::parse(&format!("metadata.ownerReferences[uid={}]", Value::from(&*old.uid)));
        let path = path.map_err(|error| wish.target.compare_error(error))?;
        let is_deliberate = matches!(relation, Relation::HandedOver(_));
        let conflicts = if is_deliberate { Conflicts::Force } else { wish.conflicts };
        take(wish, live, &[path], conflicts)?;
    }

    let claimed = field_set::claimed_paths(metadata, &wish.manager);
    let mut twins = siblings::orphaned_by_drop(&wish.target, &claimed, body, &live.raw);
    twins
        .retain(|twin| twin.fields_v1_keys(&live.raw).is_some_and(|keys| !edit.is_anothers(&keys)));
    take(wish, live, &twins, wish.conflicts)
}

/// The fields that the chosen entries may own under the names of another version.
///
/// No client can translate such a name, and the server fails to prune by it once a default takes the
/// field's place. But if only those entries have any, they are what a fresh create would not have.
fn renamed_fields(
    wish: &Wish,
    live: &Live,
    is_chosen: impl Fn(&ManagedFieldsEntry) -> bool,
) -> Vec<FieldPath> {
    let has_foreign_names = |entry: &&ManagedFieldsEntry| {
        entry.api_version.as_ref() != Some(&wish.target.resource.api_version)
            && entry.subresource.as_deref() != Some("status")
            && field_set::paths_of(entry).iter().any(|path| path.get(&live.raw).is_none())
    };
    let mut foreign = field_set::entries(live.metadata()).filter(has_foreign_names).peekable();
    if foreign.peek().is_some() && foreign.all(is_chosen) {
        leftovers::candidates(wish, live, &live.raw)
    } else {
        Vec::new()
    }
}
