//! Whether an object needs a write.

use becalm_eq::{Diff, Doubt};
use kube::core::ObjectMeta;
use serde_json::Value;

use super::{
    Call, Done, Ending, Phase, State,
    fields::takeover,
    nulls, once, ownership,
    request::Recheck,
    state::{LastApply, Live},
    write::{admission, stamping},
};
use crate::{
    formats::stamp,
    memory::{Agreement, Memory, Seen},
    model::{Error, field_set, object::Object},
};

pub(super) enum Need {
    Nothing(Agreement, Recheck),
    /// Admission or a feature gate has overruled us, and it is time to ask whether it still does.
    Check,
    Write,
}

/// The result, if the caller's copy shows that there is nothing to do.
pub(super) fn trust_cache(
    call: &Call,
    state: &State,
    memory: &Memory,
) -> Result<Option<Done>, Error> {
    let is_first_step = state.live.is_none() && state.needs_read && state.answers.0.is_empty();
    let Some(cached) = state.cached.as_ref().filter(|_| is_first_step) else { return Ok(None) };
    let metadata = cached.metadata();
    if memory.may_lag(metadata)
        || metadata.deletion_timestamp.is_some()
        || memory.unconfirmed().is_some_and(|write| !write.is_still_to_land_on(metadata))
        || ownership::relation(call, metadata).is_err()
        || !once::is_under_way(call, memory, &**cached)
    {
        return Ok(None);
    }
    let is_same_version = |seen: Seen| {
        seen.agreement != Agreement::Unfinished && seen.version == call.version_hash(metadata)
    };
    let ending = if seen(call, memory, metadata).is_some_and(is_same_version)
        && !is_check_due(state, memory)
    {
        Ending::AsBefore
    } else {
        match need(call, state, memory, &**cached, &call.compare(&**cached)?) {
            Need::Nothing(agreement, recheck) => Ending::judged(agreement, recheck),
            Need::Check | Need::Write => return Ok(None),
        }
    };
    Ok(Some(Done::Applied { object: cached.clone(), ending }))
}

/// What is remembered of this very object under this very desired value.
fn seen(call: &Call, memory: &Memory, live: &ObjectMeta) -> Option<Seen> {
    memory.seen.filter(|seen| seen.desired == call.digest && seen.uid == call.hash(&live.uid))
}

fn is_check_due(state: &State, memory: &Memory) -> bool {
    memory.check().is_some_and(|check| check.due <= state.began)
}

pub(super) fn need(
    call: &Call,
    state: &State,
    memory: &Memory,
    live: &dyn Object,
    diff: &Diff,
) -> Need {
    let metadata = live.metadata();
    let may_fill = !call.paths.filled.is_empty() && !matches!(state.phase, Phase::AppliedTwice(_));
    if (may_fill && !call.unfilled(&live.to_json()).is_empty())
        || takeover::is_pending(call, state, metadata)
    {
        return Need::Write;
    }
    let is_first_look =
        matches!(state.phase, Phase::Start) && seen(call, memory, metadata).is_none();
    // An apply of desired itself would change nothing in these two cases, but another body does.
    if is_first_look
        && (call.unmoved_account(|| live.to_json()).is_some()
            || !nulls::over_objects(call, live, &call.desired).is_empty())
    {
        return Need::Write;
    }
    let is_stamp_due = stamping::is_due(call, metadata, diff);
    if !diff.needs_apply() && !is_stamp_due {
        return without_a_difference(call, state, memory, metadata, diff);
    }
    match &state.phase {
        Phase::Start | Phase::Deleted { .. } => before_applying(call, state, memory, live, diff),
        // Emptying a custom resource's keyed list takes two applies, and so does binding a stamp.
        Phase::AppliedOnce(last)
            if is_stamp_due || (last.changed_content && !is_all_pinned(last, diff)) =>
        {
            Need::Write
        }
        Phase::AppliedOnce(last) | Phase::AppliedTwice(last) => {
            let is_final = diff.changes().is_empty() || is_all_pinned(last, diff);
            overruled(call, live, diff, is_final)
        }
    }
}

/// A field that a gate is taken to drop is no difference. But the server does not tell its gates, so
/// an applier that learns from it asks now and then whether the field would be stored.
fn without_a_difference(
    call: &Call,
    state: &State,
    memory: &Memory,
    live: &ObjectMeta,
    diff: &Diff,
) -> Need {
    let has_a_later_check =
        || seen(call, memory, live).and(memory.check()).is_some() && !is_check_due(state, memory);
    if call.settings.schema_edition.is_none() || diff.closed_gates().is_empty() {
        Need::Nothing(Agreement::Full, Recheck::Never)
    } else if state.phase.has_applied() {
        Need::Nothing(Agreement::Full, Recheck::Soon)
    } else if has_a_later_check() {
        Need::Nothing(Agreement::Full, Recheck::Keep)
    } else {
        Need::Check
    }
}

/// A difference needs a write, unless the memory or the stamp shows that admission has caused it.
fn before_applying(
    call: &Call,
    state: &State,
    memory: &Memory,
    live: &dyn Object,
    diff: &Diff,
) -> Need {
    match seen(call, memory, live.metadata()).map(|seen| seen.agreement) {
        Some(known @ Agreement::Overruled(_)) if known == agreement(call, live, diff) => {
            if is_check_due(state, memory) {
                Need::Check
            } else {
                Need::Nothing(known, Recheck::Keep)
            }
        }
        None if stamping::explains(call, live.metadata(), diff) => {
            let is_final =
                diff.changes().iter().map(|it| it.field_path()).all(admission::is_immutable(call));
            overruled(call, live, diff, is_final)
        }
        _ => Need::Write,
    }
}

/// The result for a difference that applying does not remove. Unless it `is_final`, a later dry run
/// asks whether admission still causes it.
fn overruled(call: &Call, live: &dyn Object, diff: &Diff, is_final: bool) -> Need {
    let recheck = if is_final { Recheck::Never } else { Recheck::Soon };
    Need::Nothing(agreement(call, live, diff), recheck)
}

fn is_all_pinned(last: &LastApply, diff: &Diff) -> bool {
    let mut paths = diff.changes().iter().map(|change| change.field_path());
    !last.pinned.is_empty() && paths.all(|path| last.pinned.iter().any(|pin| pin.overlaps(path)))
}

/// The end of a call that could not send its second apply.
pub(super) fn unfinished(live: &Live) -> Done {
    live.done(Ending::judged(so_far(live), Recheck::Never))
}

/// The agreement of an object that another apply may still improve.
pub(super) fn so_far(live: &Live) -> Agreement {
    if live.diff.needs_apply() { Agreement::Unfinished } else { Agreement::Full }
}

/// The agreement of an object that further applies would not improve.
pub(super) fn agreement(call: &Call, live: &dyn Object, remaining: &Diff) -> Agreement {
    if !remaining.needs_apply() {
        return Agreement::Full;
    }
    // If the diff is complete, the hash leaves out other managers' fields. A webhook that changes a
    // value on every write would otherwise make us answer each of their writes, and them ours.
    let tells_all = remaining.doubts().is_empty() && !call.target.is_secret();
    let content = (!tells_all).then(|| {
        let mut content = content(call, live.to_json());
        // Metadata has a schema even where the rest has none.
        let is_about_schema = |doubt: &Doubt| matches!(doubt, Doubt::NoSchema { .. });
        if !call.target.is_secret() && remaining.doubts().iter().all(is_about_schema) {
            content.get_mut("metadata").map(Value::take);
        }
        content
    });
    let changes = remaining.changes().iter();
    let changes: Vec<_> =
        changes.map(|change| (change.field_path(), change.live(), change.wanted())).collect();
    Agreement::Overruled(call.hash((our_fields(call, live.metadata()), changes, content)))
}

/// A hash of the fields that we own.
pub(super) fn our_fields(call: &Call, live: &ObjectMeta) -> u64 {
    call.hash(field_set::applied(live, call.manager()))
}

/// The object without what changes by itself.
pub(super) fn content(call: &Call, mut object: Value) -> Value {
    stamp::remove(&mut object);
    if let Value::Object(members) = &mut object {
        members.retain(|name, _| match name.as_str() {
            "apiVersion" | "kind" => false,
            "status" => call.desired.get("status").is_some(),
            _ => true,
        });
    }
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|name, _| {
            !matches!(name.as_str(), "generation" | "managedFields" | "resourceVersion")
        });
    }
    object
}

pub(super) fn has_same_content(call: &Call, one: &Value, other: &Value) -> bool {
    content(call, one.clone()) == content(call, other.clone())
}
