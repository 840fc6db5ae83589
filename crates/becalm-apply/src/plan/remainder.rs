//! What is still different once an apply has done all that it can.

use std::fmt;

use becalm_eq::{Change, ChangeKind, FieldPath};
use serde_json::Value;

use crate::{kinds::siblings, plan::Wish};

/// One field that is not as a fresh create of desired would have it. It prints as a sentence, without
/// a Secret's values. [`Applied`](crate::Applied) has an example.
#[derive(Clone, Debug, PartialEq)]
pub struct Remainder {
    path: FieldPath,
    reason: Reason,
    change: Option<Change>,
}

/// Why a [`Remainder`] stays.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// It was sent, and admission or the server stored something else.
    Overruled,
    /// This call dropped it, and another manager still owns it.
    #[non_exhaustive]
    Shared {
        /// That manager.
        manager: String,
    },
    /// It was written under your manager's name, but not by apply. See
    /// [`Apply::take_over`](crate::Apply::take_over).
    NotApplied,
    /// Nobody owns it, so no apply resets it: a default that no longer fits, or a value that the server
    /// or admission put there. Set it in desired to decide it.
    Unowned,
}

impl Remainder {
    /// The field.
    pub fn path(&self) -> &FieldPath {
        &self.path
    }

    /// Why it stays.
    pub fn reason(&self) -> &Reason {
        &self.reason
    }

    /// The stored and the wanted value, where both are known.
    pub fn change(&self) -> Option<&Change> {
        self.change.as_ref()
    }
}

impl fmt::Display for Remainder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.change {
            Some(change) => write!(f, "{change} did not happen: ")?,
            None => write!(f, "{} stays: ", self.path)?,
        }
        match &self.reason {
            Reason::Overruled => f.write_str("admission or the server overruled it"),
            Reason::Shared { manager } => write!(f, "{manager} owns it too"),
            Reason::NotApplied => f.write_str("it was not written by apply"),
            Reason::Unowned => f.write_str("nobody owns it, so no apply resets it"),
        }
    }
}

pub(crate) fn find(wish: &Wish, live: &Value, dropped: &[FieldPath]) -> Vec<Remainder> {
    let remainder = |change: &Change, reason: Reason| Remainder {
        path: change.field_path().clone(),
        reason,
        change: Some(change.clone()),
    };
    // Both have succeeded on this input, or were not needed.
    let by_apply = wish.comparer.compare(&wish.desired, live, &wish.manager);
    let by_create = wish.comparer.equivalent(&wish.desired, live);
    let overruled = by_apply.iter().flat_map(|diff| diff.changes());
    let mut found: Vec<Remainder> =
        overruled.clone().map(|change| remainder(change, Reason::Overruled)).collect();
    let knows_owners = live["metadata"]["managedFields"].get(0).is_some();
    for change in by_create.iter().flat_map(|diff| diff.changes()).filter(|_| knows_owners) {
        if !overruled.clone().any(|known| known.field_path().overlaps(change.field_path())) {
            found.extend(reason(wish, change, dropped).map(|reason| remainder(change, reason)));
        }
    }
    let kept = siblings::kept_for_good(&wish.target, &wish.desired, live);
    found.extend(kept.map(|path| Remainder { path, reason: Reason::Unowned, change: None }));
    found
}

/// Why a replace would make this change and an apply does not, unless that is as it should be.
fn reason(wish: &Wish, change: &Change, dropped: &[FieldPath]) -> Option<Reason> {
    let path = change.field_path();
    let was_dropped = dropped.iter().any(|dropped| dropped.overlaps(path));
    let other = change.owners().find(|owner| *owner != &*wish.manager);
    match (change.kind(), other, change.owner()) {
        (ChangeKind::Added | ChangeKind::Reordered, ..) => None,
        (_, Some(manager), _) => was_dropped.then(|| Reason::Shared { manager: manager.into() }),
        (_, None, Some(_)) => Some(Reason::NotApplied),
        // What nobody owns and desired lacks is mostly admission's, which a create would add too.
        (kind, None, None) => {
            let is_stale = kind == ChangeKind::Changed
                || was_dropped
                || siblings::is_content(&wish.target, path);
            is_stale.then_some(Reason::Unowned)
        }
    }
}
