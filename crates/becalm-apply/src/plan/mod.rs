//! Decides what a call does next. Nothing here does I/O or reads a clock.
//!
//! [`next`] only reads. It starts from the top after every answer, and stops at the first thing that it
//! does not know yet, which becomes the next request. So each decision reads as a straight line, with
//! `?` wherever the server has to be asked. Only the `learn` module changes the facts and the memory.

mod cause;
mod facts;
mod fields;
mod immutability;
mod judge;
mod learn;
pub(crate) mod ownership;
pub(crate) mod remainder;
mod replace;
mod steps;
#[cfg(test)]
mod tests;
mod unconfirmed;
pub(crate) mod wish;
mod write;

use std::time::Duration;

pub(crate) use facts::Facts;
pub(crate) use learn::{before_sending, conclude, learn};
pub(crate) use steps::{Answer, Done, Next, Question, Request};
pub(crate) use wish::{Options, Wish};

use crate::{Error, memory::Memory};
use facts::{MOST_ATTEMPTS, QUICK_ATTEMPTS};
use steps::{Ending, Step};
use write::{create, update};

pub(crate) fn next(wish: &Wish, facts: &Facts, memory: &Memory) -> Next {
    match decide(wish, facts, memory) {
        Ok(done) => Next::Done(done),
        Err(Next::Fail(error)) => {
            after_failure(wish, facts, error).map_or_else(Next::Fail, Next::Done)
        }
        Err(next) => next,
    }
}

fn decide(wish: &Wish, facts: &Facts, memory: &Memory) -> Step<Done> {
    if let Some(cached) = &facts.cached
        && let Some(done) = judge::trust_cache(wish, facts, memory, cached)?
    {
        return Ok(done);
    }
    if facts.attempts >= MOST_ATTEMPTS {
        return Err(
            Error::GaveUp { object: wish.target.to_string(), attempts: MOST_ATTEMPTS }.into()
        );
    }
    if facts.needs_read {
        let slow_attempts = facts.attempts.checked_sub(QUICK_ATTEMPTS);
        let longest_pause = slow_attempts.map(|slow| Duration::from_millis((10 << slow).min(500)));
        return Err(Next::Send(Request::Read { longest_pause }));
    }
    match &facts.live {
        None => Err(Next::Send(create::request(wish, facts)?)),
        Some(live) if live.metadata().deletion_timestamp.is_some() => {
            Ok(live.done(Ending::Terminating))
        }
        Some(live) => update::decide(wish, facts, memory, live),
    }
}

/// What the caller is told of a failure, in view of what the call has done already.
pub(crate) fn after_failure(wish: &Wish, facts: &Facts, error: Error) -> Result<Done, Error> {
    match &facts.live {
        // The first apply stands, and the next call does the rest.
        Some(live) if facts.applies > 0 => {
            tracing::debug!("{} was not applied a second time: {error}", wish.target);
            Ok(judge::unfinished(live))
        }
        _ if facts.has_deleted => {
            Err(Error::NotReplaced { object: wish.target.to_string(), source: Box::new(error) })
        }
        _ => Err(error),
    }
}
