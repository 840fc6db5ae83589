//! Works out what is still different once an apply has done all that it can.

use becalm_eq::{Change, ChangeKind, FieldPath};

use super::{Applied, Call};
use crate::{
    kinds::siblings,
    model::{Outcome, Reason, Remainder, object::Object},
};

pub(crate) fn find(call: &Call, live: &dyn Object, applied: &Applied) -> Vec<Remainder> {
    if applied.outcome == Outcome::Replacing {
        return Vec::new();
    }
    let remainder = |change: &Change, reason: Reason| Remainder {
        path: change.field_path().clone(),
        reason,
        change: Some(change.clone()),
    };
    // The call has already compared this input without an error, so none is expected here.
    let by_apply = call.compare(live).unwrap_or_default();
    let unsent = if applied.is_backing_off { Reason::Fight } else { Reason::Overruled };
    let mut found: Vec<Remainder> =
        by_apply.changes().iter().map(|it| remainder(it, unsent.clone())).collect();
    let is_new =
        |found: &[Remainder], path: &FieldPath| !found.iter().any(|it| it.path.overlaps(path));

    found.extend(call.outgrown(live).map(|path| Remainder {
        path,
        reason: Reason::Outgrown,
        change: None,
    }));

    let live = live.to_json();
    if !live["metadata"]["managedFields"][0].is_null() {
        let by_replace = call.comparer.equivalent(&call.desired, &live).unwrap_or_default();
        let changes = by_replace.changes().iter().filter(|it| is_new(&found, it.field_path()));
        let more: Vec<Remainder> = changes
            .filter_map(|it| Some(remainder(it, reason(call, it, &applied.dropped)?)))
            .collect();
        found.extend(more);
    }
    // Dry runs found these fields when the object was updated. One whose value has changed since is
    // no longer reported.
    let kept = applied.kept.iter().filter(|(path, value)| call.hash(path.get(&live)) == *value);
    for path in kept.map(|(path, _)| path.clone()).chain(siblings::kept_for_good(
        &call.target,
        &call.desired,
        &live,
    )) {
        let reason =
            if path.get(&call.desired).is_some() { Reason::Overruled } else { Reason::Unowned };
        if is_new(&found, &path) {
            found.push(Remainder { path, reason, change: None });
        }
    }
    found
}

/// Why a replace would make this change and an apply does not, unless that is as it should be.
fn reason(call: &Call, change: &Change, dropped: &[FieldPath]) -> Option<Reason> {
    let path = change.field_path();
    let was_dropped = dropped.iter().any(|dropped| dropped.overlaps(path));
    let other = change.owners().find(|owner| *owner != call.manager());
    match (change.kind(), other, change.owner()) {
        (ChangeKind::Added | ChangeKind::Reordered, ..) => None,
        (_, Some(manager), _) => was_dropped.then(|| Reason::Shared { manager: manager.into() }),
        (_, None, Some(_)) => Some(Reason::NotApplied),
        // What nobody owns and desired lacks is mostly admission's, which a create would add too.
        (kind, None, None) => {
            let is_stale = kind == ChangeKind::Changed
                || was_dropped
                || change.live().is_some_and(|it| it.as_array().is_some_and(Vec::is_empty))
                || siblings::is_content(&call.target, path);
            is_stale.then_some(Reason::Unowned)
        }
    }
}
