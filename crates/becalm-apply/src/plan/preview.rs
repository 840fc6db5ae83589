//! Turns the plan of an apply into what that apply would do.
//!
//! A write that only prepares for another is taken to succeed, so that the plan goes on. The first
//! write that would change the object's content ends the call.

use std::sync::Arc;

use becalm_eq::Diff;
use serde_json::Value;

use super::{
    Call, Done, Ending, Question, Request, State, Step, Stop, Write, cause,
    fields::{stale, trial::Trial},
    ownership,
    replace::recreate,
    request::Attempt,
    state::Live,
    write::admission,
};
use crate::{
    formats::{carried, stamp},
    model::{Error, Skip, object::Object, refusal},
};

pub(crate) struct Preview {
    pub(crate) object: Option<Arc<dyn Object>>,
    /// What the apply would change. It is `None` if the object does not exist.
    pub(crate) diff: Option<Diff>,
    pub(crate) recreates: bool,
    pub(crate) failure: Option<Error>,
}

pub(super) fn instead_of(call: &Call, state: &State, decision: Step<Done>) -> Step<Done> {
    let preview = |diff: Option<Diff>| {
        let object = state.live.as_ref().map(|live| live.typed.clone());
        Preview { object, diff, recreates: false, failure: None }
    };
    let as_predicted = || preview(state.live.as_ref().map(|live| predicted(call, state, live)));
    Ok(Done::Previewed(match (decision, &state.live) {
        (
            Ok(
                Done::Applied { ending: Ending::Terminating, .. }
                | Done::Skipped { why: Skip::Waiting, .. },
            ),
            _,
        ) => as_predicted(),
        (Ok(Done::Applied { object, .. }), _) => {
            // What admission overrules is no change that an apply would make.
            let diff =
                Some(call.compare(&*object)?).filter(|it| !it.needs_apply()).unwrap_or_default();
            Preview { object: Some(object), ..preview(Some(diff)) }
        }
        (Err(Stop::Send(Request::Write(write))), live) => match (write, live) {
            (Write::Apply(attempt), Some(live)) => {
                preview(Some(applied(call, state, live, attempt)?))
            }
            (Write::Replace(operations), Some(live)) => {
                match state.answer(Question::DryRunReplace(operations))? {
                    Ok(after) => preview(Some(effect(call, state, live, after))),
                    Err(_) => as_predicted(),
                }
            }
            (Write::Create(_), _) => as_predicted(),
            (
                Write::Delete { .. } | Write::GrowClaim { .. } | Write::SaveSecret { .. },
                Some(live),
            ) => Preview { recreates: true, ..preview(Some(recreated(call, state, live)?)) },
            (write, live) => {
                let answer = Ok(assumed_answer(state, &write, live.as_ref()));
                return Err(Stop::Assume(write.into(), answer.into()));
            }
        },
        // An object that the call may not touch at all is an error, as for an apply.
        (Err(Stop::Fail(error)), Some(live))
            if ownership::relation(call, live.metadata()).is_ok() =>
        {
            Preview { failure: Some(error), ..as_predicted() }
        }
        (
            Err(Stop::Fail(error @ (Error::OwnerTerminating { .. } | Error::NotCarried { .. }))),
            None,
        ) => Preview { failure: Some(error), ..as_predicted() },
        (other, _) => return other,
    }))
}

/// Asks the server what the apply would store, unless that is plain.
/// A refusal goes back to the plan, which may know a way.
fn applied(call: &Call, state: &State, live: &Live, attempt: Attempt) -> Step<Diff> {
    if stale::is_plain(call, live, &attempt)
        && !live.changed_paths().any(admission::is_immutable(call))
    {
        return Ok(predicted(call, state, live));
    }
    // The server has not seen our edits of managedFields, so its own merge would keep too much.
    let answer = match state.has_edited_managers(live) {
        true => Trial::new(call, state, live, &attempt).without(&[])?,
        false => state.answer(Question::DryRunApply { body: attempt.body.clone(), round: 0 })?,
    };
    match answer {
        Ok(after) => Ok(effect(call, state, live, after)),
        Err(status) if refusal::is_outdated(status) => Ok(predicted(call, state, live)),
        Err(status) => Err(Stop::Assume(
            Write::Apply(attempt.clone()).into(),
            Err(status.clone().boxed()).into(),
        )),
    }
}

fn predicted(call: &Call, state: &State, live: &Live) -> Diff {
    if !state.has_edited_managers(live) && call.unfilled(&live.raw).is_empty() {
        return live.diff.clone();
    }
    let attempt = Attempt { body: call.desired.clone(), pinned: Vec::new() };
    effect(call, state, live, &Trial::new(call, state, live, &attempt).predicted)
}

/// The diff that the apply would report. If no content changes, it may still tell of ownership.
fn effect(call: &Call, state: &State, live: &Live, after: &Value) -> Diff {
    let effect = cause::effect(call, &state.with_first_managers(live), after, &live.diff, true);
    effect.or_else(|| live.diff.changes().is_empty().then(|| live.diff.clone())).unwrap_or_default()
}

/// A recreate also loses what other managers have set.
fn recreated(call: &Call, state: &State, live: &Live) -> Result<Diff, Error> {
    let mut replacement = recreate::replacement(call, live)?;
    carried::unmark(&mut replacement);
    let mut old = state.with_first_managers(live);
    stamp::remove(&mut old);
    let diff = call.settings.comparer.equivalent(&replacement, &old).ok();
    Ok(diff.filter(|it| !it.changes().is_empty()).unwrap_or_else(|| live.diff.clone()))
}

fn assumed_answer(state: &State, write: &Write, live: Option<&Live>) -> Value {
    match (write, live) {
        (Write::EditManagers { entries, .. }, Some(live)) => {
            let mut edited = live.raw.clone();
            edited["metadata"]["managedFields"] = entries.clone();
            edited
        }
        (Write::Patch { object, patch }, _) => {
            let known = state.answers.known(&Question::Get(object.clone()).into());
            let mut object = known.and_then(Result::ok).cloned().unwrap_or_default();
            json_patch::merge(&mut object, patch);
            object
        }
        _ => Value::Null,
    }
}
