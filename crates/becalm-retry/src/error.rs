use std::{convert::Infallible, time::Duration};

use kube::core::Status;

/// Why an update failed. `E` is the error of your own closure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error<E = Infallible> {
    /// Your closure's error, as it was.
    #[error(transparent)]
    Caller(E),
    /// The schedule ran out, or the deadline passed.
    #[error(
        "gave up on {object} after {attempts} attempt{} in {elapsed:.1?}: {}",
        if *attempts == 1 { "" } else { "s" },
        if *timed_out { "the deadline passed" } else { "it kept changing" }
    )]
    #[non_exhaustive]
    GaveUp {
        /// The object or operation.
        object: String,
        /// How many attempts were begun.
        attempts: u32,
        /// The time spent, waiting for a turn included.
        elapsed: Duration,
        /// Whether it was the deadline. A write that was under way then may still have landed.
        timed_out: bool,
    },
    /// The object did not exist.
    #[error("{object} was not found")]
    #[non_exhaustive]
    NotFound {
        /// The object or operation.
        object: String,
        /// The server's answer.
        source: Box<Status>,
    },
    /// The object was there, and has gone.
    #[error("{object} was deleted meanwhile")]
    #[non_exhaustive]
    Deleted {
        /// The object or operation.
        object: String,
    },
    /// Another object has taken its name.
    #[error("{object} was deleted and created again meanwhile")]
    #[non_exhaustive]
    Recreated {
        /// The object or operation.
        object: String,
    },
    /// A create found the name taken.
    #[error("{object} already exists")]
    #[non_exhaustive]
    AlreadyExists {
        /// The object or operation.
        object: String,
        /// The server's answer.
        source: Box<Status>,
    },
    /// An unforced apply met another manager's fields. No retry cures that: force, or leave them out.
    #[error("other managers own fields of {object}: {}", conflicts.join("; "))]
    #[non_exhaustive]
    FieldManagerConflict {
        /// The object or operation.
        object: String,
        /// Each field, with its owner.
        conflicts: Vec<String>,
    },
    /// A list item has fields that the Rust type lacks, and there is no telling what became of it.
    #[error(
        "{pointer} of {object} has fields that the Rust type does not know, and matches no one item \
         after the change; keep its name, or remove it and add the new item in separate updates"
    )]
    #[non_exhaustive]
    UnmatchedItem {
        /// The object.
        object: String,
        /// The stored item, as a JSON pointer.
        pointer: String,
    },
    /// The call asks for something that the server would refuse or silently drop.
    #[error("cannot update {object}: {reason}")]
    #[non_exhaustive]
    Misuse {
        /// The object.
        object: String,
        /// What is wrong.
        reason: &'static str,
    },
    /// The object does not convert to or from the Rust type.
    #[error("{object} does not fit its Rust type: {reason}")]
    #[non_exhaustive]
    Json {
        /// The object.
        object: String,
        /// What serde said; withheld for a Secret.
        reason: String,
    },
    /// The server refused for another reason, or could not be reached.
    #[error("cannot update {object}")]
    #[non_exhaustive]
    Request {
        /// The object.
        object: String,
        /// The client's error. For a Secret, a message that may quote it is withheld.
        source: Box<kube::Error>,
    },
}

impl<E> Error<E> {
    /// Turns this into your own error type, such as `anyhow::Error`:
    /// `.await.map_err(Error::flatten)?`.
    pub fn flatten(self) -> E
    where
        E: From<Error>,
    {
        E::from(match self {
            Self::Caller(error) => return error,
            Self::GaveUp { object, attempts, elapsed, timed_out } => {
                Error::GaveUp { object, attempts, elapsed, timed_out }
            }
            Self::NotFound { object, source } => Error::NotFound { object, source },
            Self::Deleted { object } => Error::Deleted { object },
            Self::Recreated { object } => Error::Recreated { object },
            Self::AlreadyExists { object, source } => Error::AlreadyExists { object, source },
            Self::FieldManagerConflict { object, conflicts } => {
                Error::FieldManagerConflict { object, conflicts }
            }
            Self::UnmatchedItem { object, pointer } => Error::UnmatchedItem { object, pointer },
            Self::Misuse { object, reason } => Error::Misuse { object, reason },
            Self::Json { object, reason } => Error::Json { object, reason },
            Self::Request { object, source } => Error::Request { object, source },
        })
    }
}
