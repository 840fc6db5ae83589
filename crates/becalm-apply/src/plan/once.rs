//! Runs a Job, or the like, once for each value, and lets an apply wait for its condition.
//!
//! The object is the only evidence of how a run has ended, until that is recorded on the owner. So a Job
//! is created without its TTL, and gets it once the record is written.

use kube::api::PropagationPolicy::Background;
use serde_json::json;

use super::{
    Call, Finished, Goal, Once, State, Step, Stop, Write, fail, remove, replace::recreate, send,
    set::parent, state::Live, write::admission,
};
use crate::{
    formats::runs::{self, End, Runs},
    kinds::workloads,
    memory::Memory,
    model::{
        Error, Skip, field_set,
        object::Object,
        owner::{self, Owner},
        refusal,
    },
};

/// A call with `once`.
#[derive(Clone, Copy)]
struct Run<'c> {
    call: &'c Call,
    once: &'c Once,
    owner: &'c Owner,
}

fn is_waiting(call: &Call) -> bool {
    call.options.is_waiting && matches!(call.goal, Goal::Apply)
}

impl<'c> Run<'c> {
    fn of(call: &'c Call) -> Option<Self> {
        Some(Self { call, once: call.options.once.as_ref()?, owner: call.owner_or_parent()? })
    }

    /// The digest of the value that an object of ours runs for.
    fn value_of(self, object: &dyn Object) -> Option<&str> {
        let metadata = object.metadata();
        let is_ours = field_set::applied(metadata, self.call.manager()).is_some()
            && owner::controller(metadata).is_none_or(|it| self.owner.is_named_by(it));
        runs::marked(metadata).filter(|_| is_ours)
    }

    /// The value and the end of an object of ours that has ended.
    fn end_of(self, object: &dyn Object) -> Option<(&str, End)> {
        let value = self.value_of(object)?;
        if (self.once.has_finished)(object) {
            return Some((value, End::Succeeded));
        }
        let has_failed = workloads::has_failed(&self.call.target, &object.to_json());
        has_failed.then_some((value, End::Failed(self.once.now)))
    }

    fn record_in_copy(self) -> Option<Runs> {
        Runs::read(|key| self.owner.records.get(key).map(String::as_str), &self.call.target)
    }

    fn lacks_ttl(self, object: &dyn Object) -> bool {
        self.once.ttl.is_some() && object.to_json()["spec"][workloads::TTL].is_null()
    }

    /// Whether an object has ended, and its record or its TTL is yet to be written.
    fn needs_care(self, object: &dyn Object, record: &Runs) -> bool {
        self.end_of(object)
            .is_some_and(|(value, end)| !record.has(value, end) || self.lacks_ttl(object))
    }

    fn is_due_again(self, end: End) -> bool {
        let pause = self.call.options.repeats_failed_after;
        matches!((end, pause), (End::Failed(time), Some(pause)) if self.once.now.saturating_sub(time) >= pause.as_secs())
    }

    /// Why the call's value is not to run. A failed Job that still exists is not skipped, but
    /// applied like any other object.
    fn skip_for(self, record: &Runs, object: Option<&dyn Object>) -> Option<Skip> {
        let is_there = object.and_then(|it| self.value_of(it)) == Some(&self.once.digest);
        match record.end_of(&self.once.digest) {
            Some(End::Succeeded) => Some(Skip::RanAlready),
            Some(failed) if !is_there && !self.is_due_again(failed) => Some(Skip::Failed),
            _ => is_waiting(self.call).then_some(Skip::Waiting),
        }
    }

    /// The value of a run that a call which only looked has seen to succeed.
    fn remembered(self, memory: &Memory) -> Option<&str> {
        let (owner, value) = memory.history()?.unrecorded_run.as_deref()?;
        (*owner == self.owner.revision.uid).then_some(value)
    }
}

/// Why to skip the apply, if that can be told without a request.
pub(super) fn skip_at_once(call: &Call, state: &State, memory: &Memory) -> Option<Skip> {
    let Some(run) = Run::of(call) else { return is_waiting(call).then_some(Skip::Waiting) };
    let record = run.record_in_copy()?;
    let cached = state.cached.as_deref();
    // A run that has ended must be recorded even while the next one waits, or is not due at all.
    let may_need_care = cached.map_or(!call.options.has_cache, |it| run.needs_care(it, &record));
    if may_need_care || run.remembered(memory).is_some() || record.needs_renewal(&run.once.digest) {
        return None;
    }
    run.skip_for(&record, cached)
}

/// Whether the object runs for this call's value and needs no bookkeeping, so that it is applied
/// like any other.
pub(super) fn is_under_way(call: &Call, memory: &Memory, object: &dyn Object) -> bool {
    let Some(run) = Run::of(call) else { return true };
    let has_failed_for_good = |record: Runs| {
        !run.needs_care(object, &record)
            && record
                .end_of(&run.once.digest)
                .is_some_and(|end| end != End::Succeeded && !run.is_due_again(end))
    };
    run.value_of(object) == Some(&run.once.digest)
        && run.remembered(memory).is_none()
        && (run.end_of(object).is_none() || run.record_in_copy().is_some_and(has_failed_for_good))
}

/// The owner's uid and the value of a run that a call which only looked has seen to succeed, unless the
/// owner has its record. Someone may delete the object before a call can write that.
pub(crate) fn seen_by_a_look(call: &Call, finished: &Finished) -> Option<(String, String)> {
    let run = Run::of(call).filter(|_| matches!(call.goal, Goal::Look))?;
    let object = match finished {
        Finished::Skipped { object, .. } => object.as_deref()?,
        Finished::Previewed(preview) => preview.object.as_deref()?,
        _ => return None,
    };
    let (value, end) = run.end_of(object).filter(|(_, end)| *end == End::Succeeded)?;
    (!run.record_in_copy()?.has(value, end)).then(|| (run.owner.revision.uid.clone(), value.into()))
}

/// Whether this is the failed run for the call's own value.
pub(crate) fn has_failed(call: &Call, object: &dyn Object) -> bool {
    let is_it = |run: Run<'_>| run.value_of(object) == Some(&run.once.digest);
    Run::of(call).is_some_and(is_it) && workloads::has_failed(&call.target, &object.to_json())
}

/// Records a run that has ended, and clears its name for the next. Returns why to skip the apply.
pub(super) fn prepare(call: &Call, state: &State, memory: &Memory) -> Step<Option<Skip>> {
    let Some(run) = Run::of(call).filter(|_| !state.phase.has_applied()) else { return Ok(None) };
    let live = state.live.as_ref();
    let value = run.once.digest.as_str();
    let object = live.map(|live| &*live.typed);
    let ended = object.and_then(|it| run.end_of(it));
    // Someone may have deleted a run since it was seen to succeed.
    let cached =
        state.cached.as_deref().and_then(|it| run.end_of(it)).filter(|it| it.1 == End::Succeeded);
    let remembered = run.remembered(memory).map(|value| (value, End::Succeeded));
    let ends: Vec<(&str, End)> = [remembered, cached, ended].into_iter().flatten().collect();
    if ends.is_empty() {
        let copy = run.record_in_copy().filter(|record| !record.needs_renewal(value));
        let skip = copy.and_then(|record| run.skip_for(&record, object));
        if skip.is_some() || object.and_then(|it| run.value_of(it)) == Some(value) {
            return Ok(skip);
        }
    }

    // The caller's copy of the owner may be from before the record was made.
    let record = write_record(run, state, &ends)?;
    let skip = run.skip_for(&record, object);
    let Some((live, its_value)) = live.and_then(|it| Some((it, run.value_of(&*it.typed)?))) else {
        return Ok(skip);
    };
    let is_to_repeat =
        ended.is_some() && record.end_of(value).is_some_and(|end| run.is_due_again(end));
    if skip.is_none() && (its_value != value || is_to_repeat) {
        return replace(run, state, live).map(Some);
    }
    if ended.is_some() && run.lacks_ttl(&*live.typed) {
        let patch = json!({"metadata": {"uid": live.metadata().uid}, "spec": {workloads::TTL: run.once.ttl}});
        let patched =
            state.answer(Write::Patch { object: Box::new(call.target.clone()), patch })?;
        patched.map_err(|status| call.target.refusal_error(status))?;
    }
    Ok(skip)
}

/// Deletes an earlier run. If it may not go yet, this one waits.
fn replace(run: Run<'_>, state: &State, earlier: &Live) -> Step<Skip> {
    let call = run.call;
    let recreate = call.options.recreate.as_ref();
    let is_immutable = admission::is_immutable(call);
    let fields: Vec<_> =
        earlier.changed_paths().filter(|path| is_immutable(path)).cloned().collect();
    let may_interrupt = recreate.is_some() && recreate::outside_only(call, &fields).is_empty();
    if earlier.is_terminating()
        || state.journal.has_deleted()
        || !(run.end_of(&*earlier.typed).is_some() || may_interrupt)
    {
        return Ok(Skip::Waiting);
    }
    let propagation = recreate.map_or(Background, |it| it.propagation.clone());
    remove::check_may_replace(call, earlier)?;
    if !recreate.is_some_and(|it| it.allows_data_loss)
        && remove::data::is_lost_with(call, state, earlier, &propagation)?
    {
        return fail(Error::HoldsData { object: call.target.to_string() });
    }
    // The last of a quota is free once the earlier run has gone.
    match recreate::check_replacement(call, state, earlier, &[]) {
        Err(Stop::Fail(Error::HeldByOldObject { .. })) => {}
        checked => checked?,
    }
    send(remove::request(earlier, propagation, Vec::new()))
}

/// Adds these ends to the owner's record, and returns all that the server then has.
fn write_record(run: Run<'_>, state: &State, ends: &[(&str, End)]) -> Step<Runs> {
    let Run { call, once, owner } = run;
    let fresh = match parent::latest(&state.answers, owner)? {
        Ok(fresh) if owner.is(fresh) => fresh,
        Err(status) if !refusal::is_gone(status) => {
            return fail(owner.target.refusal_error(status));
        }
        _ => return fail(owner.terminating(&call.target)),
    };
    let stored = Runs::read(|key| fresh["metadata"]["annotations"][key].as_str(), &call.target)
        .ok_or_else(|| call.target.misuse("its owner's record of runs is in an unknown format"))?;
    let mut record = stored.clone();
    record.renew(&once.digest);
    ends.iter().for_each(|(value, end)| record.add(value, *end));
    // A failure is forgotten just before it is repeated, so that the next one gets a time of its own.
    let is_to_repeat = record.end_of(&once.digest).is_some_and(|end| run.is_due_again(end));
    if is_to_repeat && state.live.is_none() && !is_waiting(call) {
        record.remove(&once.digest);
    }
    if record != stored
        && let Some(status) =
            parent::annotate(&state.answers, owner, fresh, (runs::KEY, record.write()))?
    {
        return fail(owner.target.refusal_error(status));
    }
    Ok(record)
}
