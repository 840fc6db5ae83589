//! Finds out why the server has refused an apply, and what would get past that.
//!
//! The server's words only say where to look. What decides is a dry-run replace, which shows whether
//! the change can be had in place, and a dry-run create, which shows whether desired is valid at all.

use becalm_eq::{Change, FieldPath};
use kube::core::{Status, response::StatusCause};
use serde_json::{Value, json};

use super::{
    admission::{self, Finding},
    rehearsal,
};
use crate::{
    kinds::{self, immutable},
    memory::Memory,
    model::{Error, refusal},
    plan::{
        Call, State, Step, fail,
        fields::{difference, leftovers, managers},
        nulls,
        replace::recreate,
        request::Attempt,
        state::Live,
    },
};

/// A refusal with more causes is passed on as it is, since each is held against every change.
const MOST_CAUSES: usize = 64;

/// An attempt that has not been tried yet. If another write must come first, that is sent instead.
pub(super) fn next_attempt(
    call: &Call,
    state: &State,
    memory: &Memory,
    live: &Live,
    status: &Status,
    mut attempt: Attempt,
) -> Step<Attempt> {
    let as_refused = || fail(call.target.refusal_error(status));
    if let Some(retired) = refusal::retired_version(status) {
        managers::move_version(call, live, retired)?;
    }
    if !status.is_invalid() {
        return as_refused();
    }
    if nulls::has_any(call) {
        // Once this is answered, the body has only the nulls that a create stores.
        rehearsal::ask(call, state, live, 0)?;
    }
    if refusal::causes(status).count() > MOST_CAUSES {
        return as_refused();
    }
    if omit_refused_empties(status, live, &mut attempt.body) {
        return Ok(attempt);
    }
    let Suspects { mut changes, are_known } = suspects(call, live, status);
    if are_known && admission::pin_known(call, memory, live, &mut attempt) {
        return Ok(attempt);
    }

    let changes_a_selector =
        changes.iter().any(|it| immutable::is_selector(&call.target, it.field_path()));
    let is_surely_not_in_place =
        (are_known && changes_a_selector) || leftovers::clear(call, state, live, &attempt, status)?;
    if !is_surely_not_in_place && !are_known {
        return as_refused();
    }
    if changes.is_empty() {
        return only_by_create(call, state, live, status)?.map_or_else(as_refused, fail);
    }
    if admission::pin_known(call, memory, live, &mut attempt) {
        return Ok(attempt);
    }
    let is_settled = |path: &FieldPath| {
        attempt.pinned.contains(path) && path.get(&attempt.body) == path.get(&live.raw)
    };
    changes.retain(|change| !is_settled(change.field_path()));
    let (fields, is_sure) =
        match admission::examine(call, state, memory, live, &changes, &mut attempt)? {
            Finding::Pinned => return Ok(attempt),
            Finding::Changed(fields) => (fields, true),
            Finding::CannotTell(fields) => (fields, false),
        };
    if fields.is_empty() || !(are_known || recreate::is_valid(call, state, live)?) {
        return as_refused();
    }
    recreate::decide(call, state, live, &fields, is_sure)
}

/// The changes that the refusal may be about.
struct Suspects<'l> {
    changes: Vec<&'l Change>,
    /// Whether one of them is in our table of immutable fields, or was named by the caller.
    are_known: bool,
}

fn suspects<'l>(call: &Call, live: &'l Live, status: &Status) -> Suspects<'l> {
    let target = &call.target;
    let blamed = |is_wanted: fn(&StatusCause) -> bool| -> Vec<FieldPath> {
        let fields =
            refusal::causes(status).filter(|cause| is_wanted(cause)).filter_map(refusal::field_of);
        fields.flat_map(|field| immutable::meanings(target, field)).collect()
    };
    let meets_any =
        |path: &FieldPath, paths: &[FieldPath]| paths.iter().any(|other| path.overlaps(other));

    let table = immutable::paths(target);
    let unchangeable = blamed(refusal::is_unchangeable);
    let mut known =
        if table.iter().any(|path| meets_any(path, &unchangeable)) { table } else { Vec::new() };
    // A CRD's rule may give any message, and may sit on any parent of the field.
    let all_blamed = blamed(|_| true);
    known.extend(
        call.paths.named_immutable.iter().filter(|path| meets_any(path, &all_blamed)).cloned(),
    );

    let mutable = immutable::mutable_paths(target);
    let changes = live.diff.changes().iter();
    let changes =
        changes.filter(|change| !mutable.iter().any(|path| change.field_path().is_within(path)));
    let are_known = changes.clone().any(|change| meets_any(change.field_path(), &known));

    // For any other field that Kubernetes' own validation blames, a create will show whether the value
    // is at fault or the change. Something that is taken may be free by then, so it proves nothing.
    if kinds::is_built_in(target) && !refusal::is_by_admission(status) {
        let mut others = blamed(|cause| {
            cause.reason.starts_with("FieldValue") && !refusal::is_held(&cause.message)
        });
        // A refusal of the whole spec is explained by any part of it that is known to be immutable.
        let spec = FieldPath::default().field("spec");
        others.retain(|path| path.parent().is_some() && !(are_known && *path == spec));
        known.extend(others);
    }
    Suspects {
        changes: changes.filter(|change| meets_any(change.field_path(), &known)).collect(),
        are_known,
    }
}

/// The error for a change that no update takes and a create does. That is no reason to delete, since
/// neither the caller nor Kubernetes has named a field.
fn only_by_create(call: &Call, state: &State, live: &Live, status: &Status) -> Step<Option<Error>> {
    let is_changed = |field: &FieldPath| {
        field.parent().is_some() && live.changed_paths().any(|it| it.overlaps(field))
    };
    let blamed = refusal::causes(status)
        .filter(|cause| refusal::field_of(cause).as_ref().is_some_and(is_changed));
    let says_immutable = blamed.clone().any(refusal::is_unchangeable);
    let is_about_room = refusal::causes(status)
        .any(|it| it.reason.starts_with("FieldValueToo") || refusal::is_held(&it.message));
    let is_valid = says_immutable
        || (!refusal::is_by_admission(status)
            && !is_about_room
            && recreate::is_valid(call, state, live)?);

    let blamed = blamed.filter(|cause| !says_immutable || refusal::is_unchangeable(cause));
    let mut fields: Vec<String> = blamed.map(|cause| cause.field.clone()).collect();
    if fields.is_empty() {
        fields = live.changed_paths().map(FieldPath::to_string).collect();
    }
    if fields.is_empty() {
        // Without a schema, becalm-eq is sure of no removal.
        let differences = difference::find(call, live, &live.raw, &call.desired).into_iter();
        fields = differences.filter(|it| it.is_ours).map(|it| it.path.to_string()).collect();
    }
    fields.extend(call.unmoved_account(|| live.raw.clone()).map(|([path, _], _)| path.to_string()));
    fields.dedup();
    Ok((is_valid && !fields.is_empty())
        .then(|| Error::Immutable { object: call.target.to_string(), fields }))
}

/// Leaves out the refused fields that are empty in the body and absent in live. The server drops them
/// on storing, but not before it checks that they have not changed.
fn omit_refused_empties(status: &Status, live: &Live, body: &mut Value) -> bool {
    let fields = refusal::causes(status).filter(|cause| refusal::is_unchangeable(cause));
    let mut has_omitted = false;
    for path in fields.filter_map(refusal::field_of) {
        let is_empty =
            path.get(body).is_some_and(|value| *value == json!({}) || *value == json!([]));
        has_omitted |= is_empty && path.get(&live.raw).is_none() && path.set(body, None);
    }
    has_omitted
}
