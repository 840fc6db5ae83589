//! How a pass has ended.

use std::{fmt, sync::Arc, time::Duration};

use becalm_eq::Diff;
use serde_json::Value;

use super::{Children, Pruned, Reconciled};
use crate::model::{Error, Fight, Outcome, Skip, Target, object::Object};

/// All that one pass has done, for a status and for the next requeue.
///
/// ```
/// use becalm_apply::Children;
/// use std::time::Duration;
///
/// async fn end_pass(children: Children<'_>) -> Option<Duration> {
///     let summary = children.finish().await;
///     for child in summary.children() {
///         println!("{}: {:?} {:?}", child.target(), child.outcome(), child.skipped());
///     }
///     summary.errors().for_each(|error| println!("{error}"));
///     println!("pruned {:?}, spared {:?}", summary.pruned().deleted(), summary.pruned().spared());
///     summary.call_again_in()
/// }
/// ```
#[must_use = "a pass may have failed"]
pub struct Summary {
    children: Vec<Child>,
    errors: Vec<Error>,
    call_again_in: Option<Duration>,
    pruned: Pruned,
    parent: Option<Arc<Value>>,
}

/// What became of one child. It has an [`outcome`](Self::outcome), was [`skipped`](Self::skipped), or has
/// an [`error`](Self::error). [`Summary`] has an example.
pub struct Child {
    pub(super) target: Target,
    pub(super) outcome: Option<Outcome>,
    pub(super) skipped: Option<Skip>,
    pub(super) object: Option<Arc<dyn Object>>,
    pub(super) error: Option<Error>,
    /// Whether the apply has sent the object, and so has checked the parent.
    pub(super) has_sent_object: bool,
    pub(super) patched_parent: Option<Arc<Value>>,
    diff: Option<Diff>,
    fight: Option<Fight>,
    call_again_in: Option<Duration>,
}

impl Children<'_> {
    /// Ends the pass: it [prunes](Self::prune), and gives each child's result.
    pub async fn finish(self) -> Summary {
        let pruned = self.prune_unwanted().await;
        self.sum_up(pruned)
    }

    /// Ends a pass that was cut short. It gives each child's result and prunes nothing, since the pass may
    /// not have come to all the children that are wanted.
    ///
    /// ```
    /// async fn end(children: becalm_apply::Children<'_>, has_failed: bool) -> becalm_apply::Summary {
    ///     if has_failed { children.abandon() } else { children.finish().await }
    /// }
    /// ```
    pub fn abandon(self) -> Summary {
        self.sum_up(Pruned::skip("the pass was cut short"))
    }

    fn sum_up(self, pruned: Pruned) -> Summary {
        let progress = std::mem::take(&mut *self.pass.progress());
        let times = progress.children.iter().map(|child| child.call_again_in);
        let call_again_in =
            times.chain([progress.call_again_in, pruned.call_again_in()]).flatten().min();
        let children = progress.children;
        let errors = progress.errors;
        Summary { children, errors, call_again_in, pruned, parent: progress.patched_parent }
    }
}

impl Summary {
    /// One for each apply, in the order of the calls.
    pub fn children(&self) -> &[Child] {
        &self.children
    }

    /// Every failure of the pass: of its applies, of its reads and of its prune. That an object to read
    /// is [missing](Error::Missing) is left to the caller of the read.
    pub fn errors(&self) -> impl Iterator<Item = &Error> {
        let of_children = self.children.iter().filter_map(Child::error);
        of_children.chain(&self.errors).chain(self.pruned.errors())
    }

    /// What the prune did.
    pub fn pruned(&self) -> &Pruned {
        &self.pruned
    }

    /// The parent as the server last gave it, if the pass has recorded something on it. The caller's copy
    /// is then out of date, so a status write that starts from this one saves a conflict.
    pub fn parent(&self) -> Option<&Value> {
        self.parent.as_deref()
    }

    /// The earliest time at which anything asks for another pass though no watch event comes. When to
    /// try again after an [error](Self::errors) is up to you.
    pub fn call_again_in(&self) -> Option<Duration> {
        self.call_again_in
    }
}

impl Child {
    pub(super) fn failed(target: Target, error: Error) -> Self {
        Self {
            target,
            outcome: None,
            skipped: None,
            object: None,
            error: Some(error),
            has_sent_object: false,
            patched_parent: None,
            diff: None,
            fight: None,
            call_again_in: None,
        }
    }

    pub(super) fn of<K: Object>(result: &Reconciled<K>) -> Self {
        Self {
            target: result.target().clone(),
            outcome: result.applied().map(|it| it.outcome().clone()),
            skipped: result.skipped(),
            object: result.shared_object().map(|it| it.clone() as Arc<dyn Object>),
            error: None,
            has_sent_object: result.has_sent_object,
            patched_parent: result.patched_parent.clone(),
            diff: result.diff().cloned(),
            fight: result.applied().and_then(|it| it.fight().cloned()),
            call_again_in: result.call_again_in(),
        }
    }

    /// The child.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// What the apply made of it, unless that was skipped or failed.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.outcome.as_ref()
    }

    /// Why the apply was skipped, if it was.
    pub fn skipped(&self) -> Option<Skip> {
        self.skipped
    }

    /// Why the apply failed, if it did. One that was dropped or never awaited has failed too.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// The live object as JSON, if there is one and it is known.
    pub fn object(&self) -> Option<Value> {
        self.object.as_ref().map(|object| object.to_json())
    }

    /// What an apply would change, if the call only looked and the object exists.
    pub fn diff(&self) -> Option<&Diff> {
        self.diff.as_ref()
    }

    /// Whether the child keeps being rewritten, and why.
    pub fn fight(&self) -> Option<&Fight> {
        self.fight.as_ref()
    }
}

/// Leaves the parent out, since it may be a Secret.
impl fmt::Debug for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Summary")
            .field("children", &self.children)
            .field("errors", &self.errors)
            .field("pruned", &self.pruned)
            .finish_non_exhaustive()
    }
}

/// Leaves the object out, since it may be a Secret.
impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child")
            .field("target", &self.target)
            .field("outcome", &self.outcome)
            .field("skipped", &self.skipped)
            .field("error", &self.error)
            .finish_non_exhaustive()
    }
}
