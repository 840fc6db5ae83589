use std::fmt;

use becalm_eq::Diff;

/// What became of an object.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// It was missing, or was recreated.
    Created,
    /// Its content is as it was. The ownership of its fields may have been brought up to date. If it
    /// is not quite what you asked for, [`Applied::remaining`](crate::Applied::remaining) says how.
    Unchanged,
    /// It was changed in place, in this way.
    Updated(Diff),
    /// It is being deleted, by this call or earlier. Apply again once it has gone.
    Replacing,
    /// It was deleted, by a [delete](crate::Applier::delete), a prune, or a [run](crate::Apply::once)
    /// for a new value. Only [`Observer::deleted`](crate::Observer::deleted) hears this; no apply returns it.
    Deleted,
}

impl Outcome {
    pub(crate) fn word(&self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Unchanged => "unchanged",
            Self::Updated(_) => "updated",
            Self::Replacing => "replacing",
            Self::Deleted => "deleted",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())?;
        if let Self::Updated(diff) = self { write!(f, ": {diff}") } else { Ok(()) }
    }
}

/// What became of an object that was to be deleted. [`Delete`](crate::Delete) has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deletion {
    /// It was not there, or its kind is not served.
    Absent,
    /// This call deleted it, and it has gone.
    Deleted,
    /// It is being deleted, by this call or earlier, and finalizers still hold it.
    Terminating,
}

/// Why nothing was applied. [`Reconciled`](crate::Reconciled) has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Skip {
    /// The call was to [look only](crate::Apply::look_only), or the set's parent is being deleted.
    OnlyLooked,
    /// Its [condition](crate::Apply::when) does not hold yet, or an earlier run is still under way.
    Waiting,
    /// The server [does not have the kind](crate::Apply::if_served).
    NotServed,
    /// It has [finished once](crate::Apply::once) for this value.
    RanAlready,
    /// Its [run](crate::Apply::once) for this value has failed, and the object has gone since.
    Failed,
    /// The parent has changed or gone since the caller's copy of it, so the write was not sent.
    ParentChanged,
}
