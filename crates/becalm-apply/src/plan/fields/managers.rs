//! The requests that edit managedFields.

use becalm_eq::FieldPath;

use crate::{
    Conflicts, Error,
    model::field_set::Edit,
    plan::{
        Wish,
        facts::Live,
        steps::{Next, Request, Step},
    },
};

pub(crate) fn edit(wish: &Wish, live: &Live) -> Edit {
    Edit::new(live.metadata(), &wish.manager, &wish.target.resource.api_version)
}

pub(crate) fn send(edit: Edit) -> Next {
    Next::Send(Request::EditManagers(edit.into_patch()))
}

/// Passes if these fields are ours alone, and otherwise makes them so, if `policy` allows.
pub(crate) fn take(wish: &Wish, live: &Live, paths: &[FieldPath], policy: Conflicts) -> Step<()> {
    let (mut edit, mut conflicts, mut has_taken) = (edit(wish, live), Vec::new(), false);
    for path in paths {
        if let Some(keys) = path.fields_v1_keys(&live.raw).filter(|keys| !edit.is_ours_alone(keys))
        {
            let losers = edit.take(&keys).into_iter();
            conflicts.extend(losers.map(|loser| format!(".{path} (conflict with {loser:?})")));
            has_taken = true;
        }
    }
    if !conflicts.is_empty() && policy != Conflicts::Force {
        return Err(
            Error::FieldManagerConflict { object: wish.target.to_string(), conflicts }.into()
        );
    }
    if has_taken { Err(send(edit)) } else { Ok(()) }
}
