//! What is still different once an apply has done all that it can.

use std::fmt;

use becalm_eq::{Change, FieldPath};

/// One field that is not as a fresh create of desired would have it. It prints as a sentence, without
/// a Secret's values. [`Applied`](crate::Applied) has an example.
#[derive(Clone, Debug, PartialEq)]
pub struct Remainder {
    pub(crate) path: FieldPath,
    pub(crate) reason: Reason,
    pub(crate) change: Option<Change>,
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
    /// The applier is [backing off](crate::Applier::back_off_in_fights), and has not sent it yet.
    Fight,
    /// Someone else has raised the size of this claim, and a claim cannot shrink.
    Outgrown,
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
            Reason::Fight => f.write_str("the applier is backing off from a fight"),
            Reason::Outgrown => {
                f.write_str("someone has asked for more, and a claim cannot shrink")
            }
        }
    }
}
