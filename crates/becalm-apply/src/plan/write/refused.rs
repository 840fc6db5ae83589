//! Finds out why the server has refused an apply, and what would get past that.

use becalm_eq::{Change, FieldPath};
use kube::core::{Status, response::StatusCause};
use serde_json::{Value, json};

use crate::{
    Error, kinds,
    kinds::immutable,
    memory::Memory,
    model::refusal,
    plan::{
        Facts, Wish,
        facts::Live,
        fields::{leftovers, managers},
        replace::recreate,
        steps::{Attempt, Next, Step},
        write::admission,
    },
};

/// A refusal with more causes is passed on as it is, since each is held against every change.
const MOST_CAUSES: usize = 64;

/// Passes only once it has changed the attempt into one that has not been tried.
pub(crate) fn remedy(
    wish: &Wish,
    facts: &Facts,
    memory: &Memory,
    live: &Live,
    status: &Status,
    attempt: &mut Attempt,
) -> Step<()> {
    let as_it_is = || Next::Fail(wish.target.refusal_error(status));
    if let Some(retired) = refusal::retired_version(status) {
        let mut edit = managers::edit(wish, live);
        let has_moved = edit.move_version(retired, &wish.target.resource.api_version);
        return Err(if has_moved { managers::send(edit) } else { as_it_is() });
    }
    if !status.is_invalid() || refusal::causes(status).count() > MOST_CAUSES {
        return Err(as_it_is());
    }
    if omit_refused_empties(status, live, &mut attempt.body) {
        return Ok(());
    }

    let Suspects { mut changes, are_known } = suspects(wish, live, status);
    if !are_known && !leftovers::clear(wish, facts, live, status)? {
        return Err(as_it_is());
    }
    if changes.is_empty() {
        return Err(named_by_wording(wish, live, status).map_or_else(as_it_is, Next::Fail));
    }
    if admission::pin_known(wish, memory, live, attempt) {
        return Ok(());
    }
    changes.retain(|change| {
        !attempt.pinned.contains(change.field_path()) || !admission::is_kept(change, attempt, live)
    });
    let finding = admission::examine(wish, facts, memory, live, &changes, attempt)?;
    let (changes, is_sure) = match finding {
        admission::Finding::Pinned => return Ok(()),
        admission::Finding::Changed(changes) => (changes, true),
        admission::Finding::CannotTell => (changes, false),
    };
    if changes.is_empty() {
        return Err(as_it_is());
    }
    let grounds = recreate::Grounds { changes, are_known, is_sure, refusal: status };
    Err(Next::Send(recreate::request(wish, facts, live, &grounds)?))
}

/// The changes that the refusal may be about.
struct Suspects<'l> {
    changes: Vec<&'l Change>,
    /// Whether some are immutable by the table or by the caller's word.
    are_known: bool,
}

fn suspects<'l>(wish: &Wish, live: &'l Live, status: &Status) -> Suspects<'l> {
    let target = &wish.target;
    let blamed = |is_wanted: fn(&StatusCause) -> bool| -> Vec<FieldPath> {
        let fields =
            refusal::causes(status).filter(|cause| is_wanted(cause)).filter_map(refusal::field_of);
        fields.flat_map(|field| immutable::meanings(target, field)).collect()
    };
    let meets_any =
        |path: &FieldPath, paths: &[FieldPath]| paths.iter().any(|other| path.overlaps(other));

    let (table, unchangeable) = (immutable::paths(target), blamed(refusal::is_unchangeable));
    let mut known =
        if table.iter().any(|path| meets_any(path, &unchangeable)) { table } else { Vec::new() };
    // A CRD's rule may give any message, and may sit on any parent of the field.
    let all_blamed = blamed(|_| true);
    known.extend(wish.named_immutable.iter().filter(|path| meets_any(path, &all_blamed)).cloned());

    let mutable = immutable::mutable_paths(target);
    let changes = live.diff.changes().iter();
    let changes =
        changes.filter(|change| !mutable.iter().any(|path| change.field_path().is_within(path)));
    let are_known = changes.clone().any(|change| meets_any(change.field_path(), &known));

    // For any other field that Kubernetes' own validation blames, a create will show whether the value
    // is at fault or the change. Something that is taken may be free by then, so it proves nothing.
    let mut others = Vec::new();
    if kinds::is_built_in(target) && !refusal::is_by_admission(status) {
        others = blamed(|cause| {
            cause.reason.starts_with("FieldValue") && !refusal::is_held(&cause.message)
        });
        // A refusal of the whole spec is explained by any part of it that is known to be immutable.
        let spec = FieldPath::default().field("spec");
        others.retain(|path| path.parent().is_some() && !(are_known && *path == spec));
    }
    known.extend(others);
    Suspects {
        changes: changes.filter(|change| meets_any(change.field_path(), &known)).collect(),
        are_known,
    }
}

/// The server's wording is enough to name the error, though not to delete.
fn named_by_wording(wish: &Wish, live: &Live, status: &Status) -> Option<Error> {
    let has_changed = |field: FieldPath| {
        field.parent().is_some()
            && live.diff.changes().iter().any(|change| change.field_path().overlaps(&field))
    };
    let fields: Vec<String> = refusal::causes(status)
        .filter(|cause| {
            refusal::is_unchangeable(cause) && refusal::field_of(cause).is_some_and(has_changed)
        })
        .map(|cause| cause.field.clone())
        .collect();
    (!fields.is_empty()).then(|| Error::Immutable { object: wish.target.to_string(), fields })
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
