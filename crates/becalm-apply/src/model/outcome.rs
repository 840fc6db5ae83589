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
}

impl Outcome {
    pub(crate) fn word(&self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Unchanged => "unchanged",
            Self::Updated(_) => "updated",
            Self::Replacing => "replacing",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())?;
        if let Self::Updated(diff) = self { write!(f, ": {diff}") } else { Ok(()) }
    }
}
