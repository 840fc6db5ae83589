//! Decides what a call does next. Nothing here does I/O or reads a clock.
//!
//! Every call takes this course, whether it is to apply, to look or to delete:
//!
//! 1. If the caller's cached copy shows that there is nothing to do, the call ends (`judge`).
//! 2. The object is read, unless it is a new parent's child. A delete goes to `remove` from here,
//!    and a run to `once`.
//! 3. A missing object is created (`write::create`).
//! 4. An object that differs is updated (`write::update`). Fields that must go become ours first,
//!    since an apply removes only what it owns (`fields`).
//! 5. If the server refuses the update, `write::refused` looks for a way to have it in place. If there
//!    is none and the caller allows it, the object is deleted (`replace`), and step 2 follows.
//! 6. After a write the object is judged again, and applied a second time at most.
//!
//! Just before any write for a parent, `set` checks that the parent is current, and records the kind.
//! A call that only looks takes the same course, and `preview` stands in for its writes.
//!
//! [`next`] starts from step 1 after every answer, and stops at the first request whose answer it does
//! not have. So each decision reads as a straight line. Only `learn` changes the [`State`] and the
//! memory, and only `journal` decides what observers hear.

mod answers;
mod call;
mod cause;
pub(crate) mod desired;
mod fields;
mod fight;
mod journal;
mod judge;
mod learn;
mod nulls;
pub(crate) mod once;
mod ownership;
mod preview;
pub(crate) mod remainder;
pub(crate) mod remove;
mod replace;
mod request;
pub(crate) mod served;
pub(crate) mod set;
mod state;
#[cfg(test)]
mod tests;
mod unconfirmed;
mod write;

use std::time::Duration;

pub(crate) use answers::Answers;
pub(crate) use call::{Call, Goal, InSet, Once, Options, Settings};
pub(crate) use journal::{Applied, Finished, Report};
pub(crate) use learn::{before_sending, begin, finish, learn, report};
pub(crate) use preview::Preview;
pub(crate) use request::{Answer, Done, Next, Question, Request, Step, Stop, Write};
use request::{Ending, fail, send};
use state::{MOST_ATTEMPTS, Phase, QUICK_ATTEMPTS};
pub(crate) use state::{Start, State};

use crate::{memory::Memory, model::Error};

pub(crate) fn next(call: &Call, state: &State, memory: &Memory) -> Next {
    let mut decision = decide(call, state, memory);
    // The object was only presumed missing. An obstacle to creating it means nothing until a read
    // shows that it is.
    if state.is_presumed_absent && matches!(decision, Err(Stop::Fail(_))) {
        decision = send(Request::Read { longest_pause: None });
    }
    if let Goal::Look = call.goal {
        decision = preview::instead_of(call, state, decision);
    } else if let Err(Stop::Send(Request::Write(write))) = &decision {
        decision = set::before_write(call, state, write).transpose().unwrap_or(decision);
    }
    match decision {
        Ok(done) => Next::End(Ok(done)),
        Err(Stop::Send(request)) => Next::Send(request),
        Err(Stop::Assume(request, answer)) => Next::Assume(request, answer),
        Err(Stop::Fail(error)) => Next::End(after_failure(call, state, error)),
    }
}

fn decide(call: &Call, state: &State, memory: &Memory) -> Step<Done> {
    if let Some(cached) = state.cached.as_ref().filter(|it| call.must_not_refer(it.metadata())) {
        return Ok(Done::IsKept(cached.clone()));
    }
    if let Some(why) = once::skip_at_once(call, state, memory) {
        return Ok(Done::Skipped { why, object: state.cached.clone() });
    }
    if let Some(done) = judge::trust_cache(call, state, memory)? {
        return Ok(done);
    }
    if let (Goal::Delete(_), Phase::Deleted { is_held }) = (&call.goal, &state.phase) {
        return Ok(remove::done(*is_held));
    }
    if state.attempts >= MOST_ATTEMPTS {
        return fail(Error::GaveUp { object: call.target.to_string(), attempts: MOST_ATTEMPTS });
    }
    replace::growth::confirm_last(state, memory)?;
    if state.needs_read {
        let slow_attempts = state.attempts.checked_sub(QUICK_ATTEMPTS);
        let longest_pause = slow_attempts.map(|slow| Duration::from_millis((10 << slow).min(500)));
        return send(Request::Read { longest_pause });
    }
    if let Goal::Delete(removal) = &call.goal {
        return remove::decide(call, state, removal);
    }
    if let Some(live) = state.live.as_ref().filter(|live| call.must_not_refer(live.metadata())) {
        return Ok(Done::IsKept(live.typed.clone()));
    }
    if let Some(why) = once::prepare(call, state, memory)? {
        return Ok(Done::Skipped { why, object: state.live.as_ref().map(|it| it.typed.clone()) });
    }
    match &state.live {
        None => write::create::decide(call, state, memory),
        Some(live) if live.is_terminating() => Ok(live.done(Ending::Terminating)),
        Some(live) => write::update::decide(call, state, memory, live),
    }
}

/// What the caller is told of a failure, in view of what the call has done already.
pub(crate) fn after_failure(call: &Call, state: &State, error: Error) -> Result<Done, Error> {
    match (&call.goal, &state.phase, &state.live) {
        (Goal::Delete(_), ..) => Err(error.during("delete")),
        // The first apply stands, and the next call does the rest.
        (_, Phase::AppliedOnce(_) | Phase::AppliedTwice(_), Some(live)) => {
            tracing::debug!("{} was not applied a second time: {error}", call.target);
            Ok(judge::unfinished(live))
        }
        (_, Phase::Deleted { .. }, _) => {
            Err(Error::NotReplaced { object: call.target.to_string(), source: Box::new(error) })
        }
        _ => Err(error),
    }
}
