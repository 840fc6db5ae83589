//! The results of a pass, gathered from its reconciler and its set.

use becalm_apply::{Child, Outcome, Pruned, Skip, Summary, Target};
use becalm_conditions::{Judge, Readiness, State};

use crate::{Failure, context::Requested};

#[derive(Default)]
pub(crate) struct Results {
    pub(crate) children: Vec<Readiness>,
    pub(crate) failures: Vec<Failure>,
    /// What was done to which child, under the reason of its Event.
    pub(crate) changes: Vec<(&'static str, Target)>,
    pub(crate) requested: Requested,
    /// Whether the pass has met a newer parent, and so has not seen how the children stand.
    pub(crate) is_outdated: bool,
    /// Whether a child was refused because only a finalizer could remove it.
    pub(crate) needs_finalizer: bool,
    /// The parent as the set has left it, if it has recorded something there.
    pub(crate) patched_parent: Option<serde_json::Value>,
}

impl Results {
    pub(crate) fn new(requested: Requested, result: Result<(), Failure>) -> Self {
        Self { requested, failures: result.err().into_iter().collect(), ..Self::default() }
    }

    pub(crate) fn failed(failure: impl Into<Failure>) -> Self {
        Self::new(Requested::default(), Err(failure.into()))
    }

    pub(crate) fn add_summary(&mut self, summary: &Summary, judge: &Judge) {
        for child in summary.children() {
            let target = child.target();
            self.children.extend(readiness(child, judge).map(|it| it.of(&target.to_string())));
            self.changes.extend(child.outcome().and_then(reason).map(|it| (it, target.clone())));
            self.is_outdated |= child.skipped() == Some(Skip::ParentChanged);
            self.needs_finalizer |=
                matches!(child.error(), Some(becalm_apply::Error::InvalidOwner { .. }));
        }
        summary.errors().for_each(|error| self.fail(Failure::of(error)));
        self.add_deleted(summary.pruned());
        self.patched_parent = summary.parent().cloned();
        self.requested.come_back_in(summary.call_again_in());
    }

    pub(crate) fn add_take_down(&mut self, left: &Pruned) {
        let waiting = |child: &Target| {
            Readiness::new(State::Terminating, "Deleting", "it has yet to go")
                .of(&child.to_string())
        };
        self.children.extend(left.waiting_for().iter().map(waiting));
        left.errors().iter().for_each(|error| self.fail(Failure::of(error)));
        self.is_outdated |= left.skipped().is_some();
        self.add_deleted(left);
        self.requested.come_back_in(left.call_again_in());
    }

    fn add_deleted(&mut self, pruned: &Pruned) {
        self.changes.extend(pruned.deleted().iter().map(|it| ("Pruned", it.clone())));
    }

    /// Adds a failure, unless it is there already. The reconciler often returns the very error that
    /// the set has kept.
    pub(crate) fn fail(&mut self, failure: Failure) {
        let message = failure.to_string();
        if !self.failures.iter().any(|it| it.to_string().contains(&message)) {
            self.failures.push(failure);
        }
    }
}

fn reason(outcome: &Outcome) -> Option<&'static str> {
    match outcome {
        Outcome::Created => Some("Created"),
        Outcome::Updated(_) => Some("Updated"),
        Outcome::Replacing => Some("Replacing"),
        _ => None,
    }
}

/// A child's readiness. It is `None` for a child that does not count, and for one whose error is
/// reported in its place.
fn readiness(child: &Child, judge: &Judge) -> Option<Readiness> {
    let progressing = |reason, message: &str| Readiness::new(State::Progressing, reason, message);
    if let Some(fight) = child.fight() {
        return Some(progressing("Contended", &fight.to_string()));
    }
    if child.outcome() == Some(&Outcome::Replacing) {
        return Some(progressing("Replacing", "the old object has yet to go"));
    }
    let is_behind = child.diff().is_some_and(|diff| !diff.changes().is_empty());
    Some(match (child.skipped(), child.object()) {
        _ if child.error().is_some() => return None,
        (Some(Skip::RanAlready | Skip::NotServed), _) => return None,
        (Some(Skip::Failed), _) => Readiness::new(State::Failed, "Failed", "its run has failed"),
        (None | Some(Skip::OnlyLooked), Some(object)) if !is_behind => judge.readiness(&object),
        (Some(Skip::OnlyLooked), _) => Readiness::new(State::Suspended, "Paused", "it is paused"),
        _ => progressing("Waiting", "it waits to be applied"),
    })
}
