//! The requests that edit managedFields.

use becalm_eq::FieldPath;
use serde_json::Value;

use super::edit::Edit;
use crate::{
    model::{Conflicts, Error},
    plan::{Call, Step, Write, fail, send, state::Live},
};

pub(super) fn edit(call: &Call, live: &Live) -> Edit {
    Edit::new(live.metadata(), call.manager(), &call.target.resource.api_version)
}

pub(super) fn store(live: &Live, edit: Edit) -> Step<()> {
    let version = live.metadata().resource_version.clone();
    send(Write::EditManagers { entries: edit.into_entries(), version })
}

/// Makes these fields ours alone if they are not, and if `policy` allows.
pub(super) fn take(call: &Call, live: &Live, paths: &[FieldPath], policy: Conflicts) -> Step<()> {
    let mut edit = edit(call, live);
    let mut conflicts = Vec::new();
    let mut has_taken = false;
    for path in paths {
        if let Some(keys) = path.fields_v1_keys(&live.raw).filter(|keys| !edit.is_ours_alone(keys))
        {
            let losers = edit.take(&keys).into_iter();
            conflicts.extend(losers.map(|loser| format!(".{path} (conflict with {loser:?})")));
            has_taken = true;
        }
    }
    if !conflicts.is_empty() && policy != Conflicts::Force {
        return fail(Error::FieldManagerConflict { object: call.target.to_string(), conflicts });
    }
    if has_taken { store(live, edit) } else { Ok(()) }
}

pub(super) fn release_what_body_lacks(
    edit: &mut Edit,
    paths: &[FieldPath],
    live: &Live,
    body: &Value,
) {
    let lacking = paths.iter().filter(|path| path.get(body).is_none());
    lacking.filter_map(|path| path.fields_v1_keys(&live.raw)).for_each(|keys| edit.release(&keys));
}

/// Relabels the entries of an API version that the server no longer has, if there are any.
pub(in crate::plan) fn move_version(call: &Call, live: &Live, retired: &str) -> Step<()> {
    let mut edit = edit(call, live);
    if edit.move_version(retired, &call.target.resource.api_version) {
        store(live, edit)
    } else {
        Ok(())
    }
}
