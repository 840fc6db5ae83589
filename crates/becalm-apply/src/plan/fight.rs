//! Slows down the rewrites of an object that does not stay as we leave it.

use std::time::Duration;

use super::{Call, Ending, State, cause, state::Live};
use crate::{
    memory::Memory,
    model::{Cause, Error, Fight, Observation, Outcome},
};

pub(super) fn owner_generation(call: &Call) -> i64 {
    call.owner_or_parent().and_then(|owner| owner.revision.generation).unwrap_or(0)
}

/// Whether a change counts towards a fight. Only our own first create, and a claim's growth, do not.
pub(super) fn is_a_rewrite(change: &Observation) -> bool {
    let is_plain_create = change.outcome == Outcome::Created && change.replaced_for.is_empty();
    !change.is_claim && (change.cause != Some(Cause::Ours) || !is_plain_create)
}

/// The end of the call, if its update has to wait.
pub(super) fn before_update(
    call: &Call,
    state: &State,
    memory: &Memory,
    live: &Live,
) -> Option<Ending> {
    let wait = wait(call, state, memory)?;
    let cause = cause::of_update(call, state, memory, live);
    // A new desired value goes through at once, unless it is what keeps changing.
    if cause != Cause::Ours && memory.seen.is_some_and(|seen| seen.desired != call.digest) {
        return None;
    }
    let change =
        Observation::new(&call.target, Outcome::Updated(live.diff.clone()), Some(cause), None);
    Some(Ending::BackingOff(Fight::of(&change).filter(|it| !it.fields.is_empty())?, wait))
}

pub(super) fn before_create(call: &Call, state: &State, memory: &Memory) -> Result<(), Error> {
    match wait(call, state, memory).filter(|_| cause::of_absence(call, memory) != Cause::Ours) {
        Some(wait) => Err(Error::BackingOff { object: call.target.to_string(), wait }),
        None => Ok(()),
    }
}

/// How long the write has to wait, if at all. A call that has begun to write goes on, and a change
/// after an edit of the owner never waits.
fn wait(call: &Call, state: &State, memory: &Memory) -> Option<Duration> {
    let streak = &memory.history()?.streak;
    let may_wait = state.journal.changes.is_empty() && !streak.is_new(owner_generation(call));
    streak.wait(call.settings.longest_pause, state.began).filter(|_| may_wait)
}
