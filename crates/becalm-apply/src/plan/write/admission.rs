//! Tells a change of desired from what admission made of it when the object was created.
//!
//! Admission may rewrite an immutable field on create only. Each later apply of the same desired value
//! is then refused as a change, though a recreate would give the same object again. Such a field is
//! *pinned*: the body gets the value that admission makes of it.

use becalm_eq::{Change, FieldPath};
use serde_json::Value;

use super::{rehearsal, stamping};
use crate::{
    formats::stamp,
    kinds::{allocated, immutable},
    memory::{Agreement, Memory},
    model::refusal,
    plan::{Call, State, Step, fail, fields::trial, request::Attempt, state::Live},
};

pub(super) enum Finding {
    /// The attempt now has what admission makes of desired, and is worth trying again.
    Pinned,
    /// A fresh create would differ from the live object in these.
    Changed(Vec<FieldPath>),
    /// These differ, and that may be admission's doing.
    CannotTell(Vec<FieldPath>),
}

fn immutable_paths(call: &Call) -> Vec<FieldPath> {
    [immutable::paths(&call.target), call.paths.named_immutable.clone()].concat()
}

/// Whether a field is known to be immutable.
pub(in crate::plan) fn is_immutable(call: &Call) -> impl Fn(&FieldPath) -> bool + use<> {
    let target = &call.target;
    let mutable =
        [immutable::mutable_paths(target), immutable::usually_mutable(target, &call.desired)]
            .concat();
    let paths = immutable_paths(call);
    move |path| {
        let is_within = |ancestor: &FieldPath| path.is_within(ancestor);
        paths.iter().any(is_within) && !mutable.iter().any(is_within)
    }
}

/// A hash of the object's uid and of desired's immutable fields. If the memory has the same hash,
/// the object was created from the same values of those fields.
pub(in crate::plan) fn origin(call: &Call, live: &Live) -> u64 {
    call.hash((
        &live.metadata().uid,
        stamp::values_at(immutable_paths(call), &call.without_ignored()),
    ))
}

/// Pins the immutable fields, if the memory or the stamp shows that desired has the same values
/// there as when the object was created. It returns whether that changed the attempt.
pub(super) fn pin_known(call: &Call, memory: &Memory, live: &Live, attempt: &mut Attempt) -> bool {
    let is_remembered =
        memory.history().and_then(|history| history.origin) == Some(origin(call, live));
    if !is_remembered && !stamping::has_same_origin(call, live.metadata()) {
        return false;
    }
    let is_immutable = is_immutable(call);
    let is_admissions = |change: &&Change| {
        is_immutable(change.field_path()) && change.owners().all(|owner| owner == call.manager())
    };
    pin(
        live.diff.changes().iter().filter(is_admissions).map(Change::field_path),
        &live.raw,
        attempt,
    )
}

fn pin<'p>(
    paths: impl Iterator<Item = &'p FieldPath>,
    source: &Value,
    attempt: &mut Attempt,
) -> bool {
    let count = attempt.pinned.len();
    for path in paths {
        if !attempt.pinned.contains(path) && path.set(&mut attempt.body, path.get(source).cloned())
        {
            attempt.pinned.push(path.clone());
        }
    }
    attempt.pinned.len() > count
}

/// Finds out which of the `suspects` a fresh create would change too.
pub(super) fn examine(
    call: &Call,
    state: &State,
    memory: &Memory,
    live: &Live,
    suspects: &[&Change],
    attempt: &mut Attempt,
) -> Step<Finding> {
    let paths = || suspects.iter().map(|change| change.field_path());
    let all = || paths().cloned().collect();
    if suspects.iter().all(|change| immutable::is_never_admissions(&call.target, change)) {
        return Ok(Finding::Changed(all()));
    }
    let fresh = match rehearsal::ask(call, state, live, 0)? {
        Some(Ok(fresh)) => fresh,
        None => return Ok(Finding::Changed(all())),
        Some(Err(status)) if !refusal::rules_out_a_write(status) || status.code == 429 => {
            return fail(call.target.refusal_error(status));
        }
        // If the object agreed with an earlier desired value, admission has had no hand in it.
        Some(Err(_)) if has_agreed_before(call, memory, live) => {
            return Ok(Finding::Changed(all()));
        }
        Some(Err(_)) => return Ok(Finding::CannotTell(all())),
    };
    // The server stores some values as nothing, such as the zero time, and yet refuses them as a change.
    let is_nothing = |path: &&FieldPath| {
        [&fresh, &live.raw].iter().all(|it| path.get(it).is_none_or(Value::is_null))
    };
    if pin(paths().filter(is_nothing), &live.raw, attempt) {
        return Ok(Finding::Pinned);
    }
    let predicted = trial::patched(live);
    let is_rewritten = |path: &&FieldPath| {
        let values = [path.get(&fresh), path.get(&predicted)];
        values[0] != values[1] && !allocated::are_alike(&call.target, path, values)
    };
    // A dry run's node ports are placeholders, which no real write may ask for.
    let mut admitted = fresh.clone();
    allocated::release_node_ports(&call.target, &mut admitted, &fresh);
    if pin(paths().filter(is_rewritten), &admitted, attempt) {
        return Ok(Finding::Pinned);
    }
    Ok(Finding::Changed(
        paths().filter(|path| path.get(&fresh) != path.get(&live.raw)).cloned().collect(),
    ))
}

fn has_agreed_before(call: &Call, memory: &Memory, live: &Live) -> bool {
    memory.seen.is_some_and(|seen| {
        seen.uid == call.hash(&live.metadata().uid) && seen.agreement == Agreement::Full
    })
}
