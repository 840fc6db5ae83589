//! What one call has found out, and what it has done.

use std::sync::Arc;

use becalm_eq::{Diff, FieldPath};
use kube::core::{ObjectMeta, Status};
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    Error, Observation, Outcome,
    memory::unconfirmed::Unconfirmed,
    model::object::{Object, Parse},
    plan::steps::{Done, Ending, Next, Question, Request, Step},
};

pub(super) const MOST_ATTEMPTS: u32 = 16;
/// The attempts that follow each other at once.
pub(super) const QUICK_ATTEMPTS: u32 = 4;

/// A version of the object, from the server.
pub(super) struct Live {
    pub(super) typed: Arc<dyn Object>,
    pub(super) raw: Value,
    /// What an apply is expected to do to it.
    pub(super) diff: Diff,
}

impl Live {
    pub(super) fn metadata(&self) -> &ObjectMeta {
        self.typed.metadata()
    }

    pub(super) fn done(&self, ending: Ending) -> Done {
        Done { object: self.typed.clone(), ending }
    }
}

pub(crate) struct Facts {
    pub(super) began: Instant,
    pub(super) parse: Parse,
    /// The caller's copy, until the server has been asked.
    pub(super) cached: Option<Arc<dyn Object>>,
    /// The last version that the server gave. It is out of date while `needs_read` is set.
    pub(super) live: Option<Live>,
    pub(super) needs_read: bool,
    /// How often the call has had to start again.
    pub(super) attempts: u32,
    /// Whether the object had an apply of ours when this call first read it.
    pub(super) was_ours: Option<bool>,
    /// managedFields from before this call took fields from others, so that it can still name them.
    pub(super) first_managers: Option<Value>,
    pub(super) answers: Vec<(Question, Result<Value, Box<Status>>)>,
    /// The applies that the server has refused for this version.
    pub(super) refusals: Vec<(Value, Box<Status>)>,
    /// The failure of a write that may have landed all the same. It stands unless a read shows so.
    pub(super) suspended_error: Option<Error>,
    /// The unconfirmed write whose place in the memory the request under way has taken.
    pub(super) displaced: Option<Box<Unconfirmed>>,

    /// The applies that have landed in a row, and whether the last one changed any content.
    pub(super) applies: u8,
    pub(super) last_apply_wrote: bool,
    /// The paths that the last apply had to leave as admission had made them.
    pub(super) pinned: Vec<FieldPath>,
    /// The object before the first of those applies, if nobody else has written since.
    pub(super) before: Option<Live>,
    /// Whether this call has deleted the object, and not yet created it again.
    pub(super) has_deleted: bool,
    /// Whether the last of `changes` was made for this call's desired value.
    pub(super) last_change_is_current: bool,
    /// What the observers have yet to hear.
    pub(crate) changes: Vec<Observation>,
    /// The paths that this call has stopped owning.
    pub(crate) dropped: Vec<FieldPath>,
    /// The paths that it has filled.
    pub(crate) filled: Vec<FieldPath>,
}

impl Facts {
    pub(crate) fn new(cached: Option<Arc<dyn Object>>, parse: Parse, began: Instant) -> Self {
        Self {
            began,
            parse,
            cached,
            live: None,
            needs_read: true,
            attempts: 0,
            was_ours: None,
            first_managers: None,
            answers: Vec::new(),
            refusals: Vec::new(),
            suspended_error: None,
            displaced: None,
            applies: 0,
            last_apply_wrote: false,
            pinned: Vec::new(),
            before: None,
            has_deleted: false,
            last_change_is_current: false,
            changes: Vec::new(),
            dropped: Vec::new(),
            filled: Vec::new(),
        }
    }

    /// The server's answer to a question, or else the request for it.
    pub(super) fn ask(&self, question: Question) -> Step<Result<&Value, &Status>> {
        match self.answers.iter().find(|(asked, _)| *asked == question) {
            Some((_, answer)) => Ok(answer.as_ref().map_err(|status| &**status)),
            None => Err(Next::Send(Request::Ask(question))),
        }
    }

    /// The server's refusal of an apply, or else the request for it. One that succeeds gives a new
    /// version, and the planner starts again from there.
    pub(super) fn apply(&self, body: &Value, pinned: &[FieldPath]) -> Step<&Status> {
        match self.refusals.iter().find(|(sent, _)| sent == body) {
            Some((_, status)) => Ok(status),
            None => Err(Next::Send(Request::Apply { body: body.clone(), pinned: pinned.into() })),
        }
    }

    /// What the caller is told.
    pub(crate) fn outcome(&self, done: &Done) -> Outcome {
        let mut outcomes = self.changes.iter().map(|change| &change.outcome);
        match done.ending {
            Ending::Terminating => Outcome::Replacing,
            _ if outcomes.clone().any(|outcome| *outcome == Outcome::Created) => Outcome::Created,
            _ => outcomes
                .rfind(|it| **it != Outcome::Replacing)
                .cloned()
                .unwrap_or(Outcome::Unchanged),
        }
    }
}
