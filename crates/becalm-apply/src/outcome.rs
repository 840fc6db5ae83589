use std::{fmt, sync::Arc};

use becalm_eq::Diff;

/// What became of an object.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// It was missing, or was recreated.
    Created,
    /// Its content is as it was. The ownership of its fields may have been brought up to date.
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

/// The result of an apply.
#[derive(Clone)]
pub struct Applied<K> {
    pub(crate) outcome: Outcome,
    pub(crate) object: Arc<K>,
}

impl<K> Applied<K> {
    /// What became of the object.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// The live object: the cached one, if that needed nothing. While replacing, the old one.
    pub fn object(&self) -> &Arc<K> {
        &self.object
    }

    /// As [`object`](Self::object), by value.
    pub fn into_object(self) -> Arc<K> {
        self.object
    }
}

/// Leaves the object out, since it may be a Secret.
impl<K> fmt::Debug for Applied<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Applied").field("outcome", &self.outcome).finish_non_exhaustive()
    }
}
