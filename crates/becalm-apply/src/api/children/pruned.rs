use std::time::Duration;

use crate::model::{Error, Target};

/// How soon to look again at a child that is going, when no watch would tell that it has gone.
const WHILE_WAITING: Duration = Duration::from_secs(2);

/// What a [prune](crate::Children::prune) or a [take-down](crate::Children::take_down) did. What failed is
/// tried again by the next pass. [`Children`](crate::Children) has an example.
#[derive(Debug, Default)]
#[must_use = "a prune may have failed"]
pub struct Pruned {
    pub(super) skipped: Option<&'static str>,
    pub(super) deleted: Vec<Target>,
    pub(super) waiting_for: Vec<Target>,
    pub(super) spared: Vec<Target>,
    pub(super) errors: Vec<Error>,
    /// Whether something is under way whose end may bring no watch event.
    pub(super) needs_polling: bool,
}

impl Pruned {
    /// Why nothing was pruned at all, if so.
    pub fn skipped(&self) -> Option<&str> {
        self.skipped
    }

    /// The children that this call deleted.
    pub fn deleted(&self) -> &[Target] {
        &self.deleted
    }

    /// The unwanted children that stay, since they hold data or have the annotation `becalm.rs/keep`.
    /// They no longer refer to the parent, so they outlive it.
    pub fn spared(&self) -> &[Target] {
        &self.spared
    }

    /// The children that have yet to go: finalizers hold them, or they stay until a successor has been
    /// created or a rollout has ended. In a take-down it is the one child, or the clean-up Job, that
    /// holds the others up.
    pub fn waiting_for(&self) -> &[Target] {
        &self.waiting_for
    }

    /// The lists and deletes that failed.
    pub fn errors(&self) -> &[Error] {
        &self.errors
    }

    /// Whether every kind that the set has used was seen, and all that had to go has gone. A finalizer
    /// waits for this.
    pub fn is_finished(&self) -> bool {
        self.skipped.is_none() && self.waiting_for.is_empty() && self.errors.is_empty()
    }

    /// When to call again though no watch event comes.
    pub fn call_again_in(&self) -> Option<Duration> {
        self.needs_polling.then_some(WHILE_WAITING)
    }

    pub(super) fn skip(reason: &'static str) -> Self {
        Self { skipped: Some(reason), ..Self::default() }
    }

    /// The controller may filter out the event of the parent's change, so this asks for another pass.
    pub(super) fn parent_changed(self) -> Self {
        Self { skipped: Some("the parent has changed"), needs_polling: true, ..self }
    }

    pub(super) fn failure(error: Error) -> Self {
        Self { errors: vec![error], ..Self::default() }
    }
}
