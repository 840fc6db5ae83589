use std::{convert::Infallible, time::Duration};

use kube::core::Status;

use crate::{AnyError, status};

/// Why an update failed. `E` is the error of your own closure. The text has the server's reason.
///
/// ```
/// fn what_next(error: &becalm_retry::Error) -> &'static str {
///     if error.may_have_been_written() {
///         "read the object, and see whether the change is there"
///     } else if error.is_permanent() {
///         "report it"
///     } else if error.is_forbidden() || error.is_kind_not_served() || error.is_namespace_missing() {
///         "wait for the rest of the installation"
///     } else {
///         "try again"
///     }
/// }
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error<E = Infallible> {
    /// Your closure's error, as it was.
    #[error(transparent)]
    Caller(E),
    /// The schedule ran out, or the deadline passed.
    #[error(
        "gave up on {object} after {attempts} attempt{} in {elapsed:.1?}: {}{}{}",
        if *attempts == 1 { "" } else { "s" },
        if *timed_out { "the deadline passed" } else { "it kept changing" },
        last_message.as_ref().map(|message| format!("; the server last said: {message}")).unwrap_or_default(),
        doubt(*may_have_been_written)
    )]
    #[non_exhaustive]
    GaveUp {
        /// The object or operation.
        object: String,
        /// How many attempts were begun.
        attempts: u32,
        /// The time spent, waiting for a turn included.
        elapsed: Duration,
        /// Whether it was the deadline, or too little of that was left when the call's turn came.
        timed_out: bool,
        /// The server's last refusal, if there was one.
        last_message: Option<String>,
        /// See [`Error::may_have_been_written`].
        may_have_been_written: bool,
    },
    /// The object did not exist.
    #[error("{object} was not found: {}", reason(source))]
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
    /// The object has gone, and another has taken its name.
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
    #[error("cannot update {object}: {}{}", client_reason(source), doubt(*may_have_been_written))]
    #[non_exhaustive]
    Request {
        /// The object.
        object: String,
        /// The client's error. For a Secret, a message that may quote it is withheld.
        source: Box<kube::Error>,
        /// See [`Error::may_have_been_written`].
        may_have_been_written: bool,
    },
    /// There is no telling whether the change was stored, and making it again could make it twice.
    #[error("the change to {object} may have been written: {reason}")]
    #[non_exhaustive]
    MayHaveBeenWritten {
        /// The object.
        object: String,
        /// What happened.
        reason: String,
    },
    /// The object is being deleted, so it takes no new finalizer.
    #[error("{object} is being deleted")]
    #[non_exhaustive]
    Terminating {
        /// The object.
        object: String,
    },
}

fn doubt(may_have_been_written: bool) -> &'static str {
    if may_have_been_written { "; the change may have been written" } else { "" }
}

fn reason(status: &Status) -> String {
    if status::is_kind_not_served(status) {
        "the server does not serve this kind; is its CRD installed?".into()
    } else {
        format!("{} ({})", status.message, status.code)
    }
}

/// The text of a client's error. For a refusal, kube's own would print the whole `Status`.
fn client_reason(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error { reason(status) } else { error.to_string() }
}

impl<E> Error<E> {
    /// Whether the change may have been stored though the call failed. If not, it was not stored.
    /// [`Retry::run`](crate::Retry::run) knows this only of an operation that its deadline cut short.
    pub fn may_have_been_written(&self) -> bool {
        matches!(
            self,
            Self::MayHaveBeenWritten { .. }
                | Self::GaveUp { may_have_been_written: true, .. }
                | Self::Request { may_have_been_written: true, .. }
        )
    }

    /// The HTTP status of the server's refusal, if that is what this is.
    pub fn status_code<Form>(&self) -> Option<u16>
    where
        E: AnyError<Form>,
    {
        match self {
            Self::FieldManagerConflict { .. } => Some(409),
            _ => self.status().map(|status| status.code),
        }
    }

    /// Whether RBAC, a quota or admission forbids the request.
    pub fn is_forbidden<Form>(&self) -> bool
    where
        E: AnyError<Form>,
    {
        self.status_code() == Some(403)
    }

    /// Whether the server has no such kind, as when its CRD is not installed.
    pub fn is_kind_not_served<Form>(&self) -> bool
    where
        E: AnyError<Form>,
    {
        self.status().is_some_and(status::is_kind_not_served)
    }

    /// Whether the server says that the namespace does not exist. It says so only of a create.
    pub fn is_namespace_missing<Form>(&self) -> bool
    where
        E: AnyError<Form>,
    {
        self.status()
            .is_some_and(|status| status.code == 404 && status.message.starts_with("namespaces \""))
    }

    /// Whether the same call will fail again until you or the object change. Rights, kinds and objects
    /// that are missing may yet arrive, so those errors are not permanent.
    pub fn is_permanent<Form>(&self) -> bool
    where
        E: AnyError<Form>,
    {
        match self {
            Self::GaveUp { .. } | Self::MayHaveBeenWritten { .. } | Self::NotFound { .. } => false,
            Self::Caller(_) | Self::Request { .. } => self
                .status()
                .is_some_and(|status| matches!(status.code, 400 | 405 | 409 | 413 | 415 | 422)),
            _ => true,
        }
    }

    fn status<Form>(&self) -> Option<&Status>
    where
        E: AnyError<Form>,
    {
        match self {
            Self::Caller(error) => status::status_in(error.as_error()),
            Self::NotFound { source, .. } | Self::AlreadyExists { source, .. } => Some(source),
            Self::Request { source, .. } => status::status_in(&**source),
            _ => None,
        }
    }

    /// Turns this into your own error type, such as `anyhow::Error`:
    /// `.await.map_err(Error::flatten)?`.
    pub fn flatten(self) -> E
    where
        E: From<Error>,
    {
        E::from(match self {
            Self::Caller(error) => return error,
            Self::GaveUp {
                object,
                attempts,
                elapsed,
                timed_out,
                last_message,
                may_have_been_written,
            } => Error::GaveUp {
                object,
                attempts,
                elapsed,
                timed_out,
                last_message,
                may_have_been_written,
            },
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
            Self::Request { object, source, may_have_been_written } => {
                Error::Request { object, source, may_have_been_written }
            }
            Self::MayHaveBeenWritten { object, reason } => {
                Error::MayHaveBeenWritten { object, reason }
            }
            Self::Terminating { object } => Error::Terminating { object },
        })
    }
}
