//! Runs a Job, or the like, once for each value, and lets an apply wait for its condition.

use kube::api::PropagationPolicy::Background;
use serde_json::{Value, json};

use super::{
    Call, Goal, Once, Question, State, Step, Write, fail, remove, replace::recreate, send,
    state::Live, write::admission,
};
use crate::{
    formats::runs,
    model::{
        Error, Skip, field_set,
        object::Object,
        owner::{self, Owner},
        refusal,
    },
};

/// Why to skip the apply, if that can be told without a request.
pub(super) fn skip_at_once(call: &Call, state: &State) -> Option<Skip> {
    let is_waiting = call.options.is_waiting && matches!(call.goal, Goal::Apply);
    let Some((once, owner)) = call.options.once.as_ref().zip(call.owner_or_parent()) else {
        return is_waiting.then_some(Skip::Waiting);
    };
    let record = owner.records.get(&runs::record_key(&call.target));
    if runs::read_record(record.map(String::as_str)).is_some_and(|it| it.contains(&&*once.digest)) {
        return Some(Skip::RanAlready);
    }
    // A run that has finished must be recorded even while the next one waits.
    let may_have_finished = match &state.cached {
        Some(cached) => (*once.has_finished)(&**cached),
        None => !call.options.has_cache,
    };
    (is_waiting && !may_have_finished).then_some(Skip::Waiting)
}

/// Whether this is the unfinished run for the call's own value, which is then applied like any object.
pub(super) fn is_under_way(call: &Call, object: &dyn Object) -> bool {
    let is_it =
        |once: &Once| value_of(call, object) == Some(&once.digest) && !(*once.has_finished)(object);
    call.options.once.as_ref().is_none_or(is_it)
}

/// The digest of the value that an object of ours runs for.
fn value_of<'o>(call: &Call, object: &'o dyn Object) -> Option<&'o str> {
    let metadata = object.metadata();
    let is_ours = field_set::applied(metadata, call.manager()).is_some()
        && owner::controller(metadata)
            .is_none_or(|it| call.owner_or_parent().is_some_and(|owner| owner.is_named_by(it)));
    runs::marked(metadata).filter(|_| is_ours)
}

/// Records a run that has finished, and clears its name for the next. Returns why to skip the apply.
pub(super) fn prepare(call: &Call, state: &State) -> Step<Option<Skip>> {
    let run = call.options.once.as_ref().zip(call.owner_or_parent());
    let Some((once, owner)) = run.filter(|_| !state.phase.has_applied()) else { return Ok(None) };
    let live = state.live.as_ref();
    // The cached copy counts too, since its time to live may have run out meanwhile.
    let copies = state.cached.iter().chain(live.map(|live| &live.typed));
    let finished =
        copies.filter(|it| (*once.has_finished)(&***it)).filter_map(|it| value_of(call, &**it));
    let finished: Vec<&str> = finished.collect();
    let is_waiting = call.options.is_waiting && matches!(call.goal, Goal::Apply);
    if finished.is_empty() && is_waiting {
        return Ok(Some(Skip::Waiting));
    }
    if finished.is_empty() && live.is_some_and(|live| is_under_way(call, &*live.typed)) {
        return Ok(None);
    }
    // The caller's copy of the owner may be from before the record was made.
    if record(call, state, owner, &finished)?.contains(&&*once.digest) {
        return Ok(Some(Skip::RanAlready));
    }
    match live.filter(|live| value_of(call, &*live.typed).is_some_and(|it| it != once.digest)) {
        _ if is_waiting => Ok(Some(Skip::Waiting)),
        Some(earlier) => replace(call, state, once, earlier).map(Some),
        None => Ok(None),
    }
}

/// Deletes the run for another value. If it may not go yet, this one waits.
fn replace(call: &Call, state: &State, once: &Once, earlier: &Live) -> Step<Skip> {
    let recreate = call.options.recreate.as_ref();
    let is_immutable = admission::is_immutable(call);
    let fields: Vec<_> =
        earlier.changed_paths().filter(|path| is_immutable(path)).cloned().collect();
    let may_interrupt = recreate.is_some() && recreate::outside_only(call, &fields).is_empty();
    if earlier.is_terminating()
        || state.journal.has_deleted()
        || !((*once.has_finished)(&*earlier.typed) || may_interrupt)
    {
        return Ok(Skip::Waiting);
    }
    let propagation = recreate.map_or(Background, |it| it.propagation.clone());
    remove::check_may_replace(call, earlier)?;
    if !recreate.is_some_and(|it| it.allows_data_loss)
        && remove::loses_data(call, state, earlier, &propagation)?
    {
        return fail(Error::HoldsData { object: call.target.to_string() });
    }
    // The last of a quota is free once the earlier run has gone.
    match recreate::check_replacement(call, state, earlier, &[]) {
        Err(super::Stop::Fail(Error::HeldByOldObject { .. })) => {}
        checked => checked?,
    }
    send(remove::request(earlier, propagation, Vec::new()))
}

/// Adds digests to the owner's record, and returns all that the server has.
fn record<'s>(call: &Call, state: &'s State, owner: &Owner, new: &[&str]) -> Step<Vec<&'s str>> {
    let key = runs::record_key(&call.target);
    let digests = |owner: &'s Value| {
        let digests = runs::read_record(owner["metadata"]["annotations"][&key].as_str());
        digests
            .ok_or_else(|| call.target.misuse("its owner's record of runs is in an unknown format"))
    };
    let place = Box::new(owner.target.clone());
    let fresh = match state.answer(Question::Get(place.clone()))? {
        Ok(fresh) if owner.is(fresh) => fresh,
        Err(status) if !refusal::is_gone(status) => {
            return fail(owner.target.refusal_error(status));
        }
        _ => return fail(owner.terminating(&call.target)),
    };
    let known = digests(fresh)?;
    let mut all: Vec<&str> = known.clone();
    all.extend(new.iter().filter(|it| !known.contains(it)));
    all.dedup();
    if all.len() == known.len() {
        return Ok(known);
    }
    let version = &fresh["metadata"]["resourceVersion"];
    let patch = json!({"metadata": {"resourceVersion": version, "annotations": {&key: runs::write_record(&all)}}});
    let written = state.answer(Write::RecordRun { owner: place, patch })?;
    Ok(digests(written.map_err(|status| owner.target.refusal_error(status))?)?)
}
