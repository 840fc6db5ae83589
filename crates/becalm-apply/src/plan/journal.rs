//! What a call has changed, for the observers and for the caller.

use std::{sync::Arc, time::Duration};

use becalm_eq::FieldPath;
use serde_json::Value;

use super::{Preview, state::Live};
use crate::model::{Cause, Deletion, Fight, Observation, Outcome, Skip, object::Object};

#[derive(Default)]
pub(super) struct Journal {
    /// What the observers have yet to hear.
    pub(super) changes: Vec<Observation>,
    /// Whether the last change was made for this call's desired value, and not for an earlier call's.
    is_last_current: bool,
    /// The object before a series of our updates, if nobody else has written since.
    pub(super) before_updates: Option<Live>,
    /// The paths that this call has stopped owning.
    pub(super) dropped: Vec<FieldPath>,
    pub(super) filled: Vec<FieldPath>,
    pub(super) has_sent_object: bool,
    pub(super) patched_parent: Option<Arc<Value>>,
}

impl Journal {
    /// Adds a change, or folds it into the last one if the two are one change to an observer.
    pub(super) fn add(&mut self, change: Observation, is_current: bool) {
        let was_current = std::mem::replace(&mut self.is_last_current, is_current);
        let is_ours = |change: &Observation| change.cause == Some(Cause::Ours);
        let Some(last) = self.changes.last_mut().filter(|last| last.target == change.target) else {
            return self.changes.push(change);
        };
        match (&last.outcome, &change.outcome) {
            // A recreate is one change, with the cause and the fields of its delete.
            (Outcome::Replacing, Outcome::Created) => {
                last.outcome = Outcome::Created;
                last.uid = change.uid;
            }
            // A second apply only completes the first.
            (Outcome::Created | Outcome::Updated(_), Outcome::Updated(_))
                if is_ours(&change) && was_current => {}
            // An unconfirmed update of ours that we replace at once is reported as its successor.
            (Outcome::Updated(_), Outcome::Updated(_)) if is_ours(&change) && is_ours(last) => {
                *last = change
            }
            _ => self.changes.push(change),
        }
    }

    /// Adds an update whose diff starts at `before_updates`, and so takes in the one before it.
    pub(super) fn extend_update(&mut self, change: Observation) {
        match self.changes.last_mut().map(|last| &mut last.outcome) {
            Some(so_far @ Outcome::Updated(_)) if self.is_last_current => *so_far = change.outcome,
            _ => self.add(change, true),
        }
    }

    /// Whether this call has deleted the object for its own desired value. It does so once at most.
    pub(super) fn has_deleted(&self) -> bool {
        let is_delete =
            |it: &Observation| it.outcome == Outcome::Deleted || !it.replaced_for.is_empty();
        self.is_last_current && self.changes.iter().any(is_delete)
    }

    /// What the caller is told of an object that exists.
    pub(super) fn outcome(&self) -> Outcome {
        let mut outcomes = self.changes.iter().filter(|it| !it.is_claim).map(|it| &it.outcome);
        if outcomes.clone().any(|outcome| *outcome == Outcome::Created) {
            return Outcome::Created;
        }
        outcomes
            .rfind(|it| matches!(it, Outcome::Updated(_)))
            .cloned()
            .unwrap_or(Outcome::Unchanged)
    }
}

/// The result of a call.
pub(crate) enum Finished {
    Applied { object: Arc<dyn Object>, applied: Applied },
    Skipped { why: Skip, object: Option<Arc<dyn Object>> },
    Previewed(Preview),
    Deleted(Deletion),
    IsKept(Arc<dyn Object>),
}

#[derive(Clone)]
pub(crate) struct Applied {
    pub(crate) outcome: Outcome,
    pub(crate) call_again_in: Option<Duration>,
    pub(crate) filled: Vec<FieldPath>,
    pub(crate) fight: Option<Fight>,
    /// Whether this call has sent the object. The outcome may also be that of an earlier call's write,
    /// whose answer was lost.
    pub(crate) has_sent_object: bool,
    /// The set's parent as the server gave it, after this call had recorded something on it.
    pub(crate) patched_parent: Option<Arc<Value>>,
    pub(super) is_backing_off: bool,
    pub(super) dropped: Vec<FieldPath>,
    /// Where the last update left the object other than a create would, with a hash of each value.
    pub(super) kept: Vec<(FieldPath, u64)>,
}

/// What the observers and the log are to hear.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) observations: Vec<Observation>,
    pub(crate) warning: Option<Fight>,
}
