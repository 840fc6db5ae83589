//! Tells the server's refusals apart. Five of them share the code 409.

use kube::core::Status;

use crate::{
    Error,
    status::{is_by_admission, status_in},
};

const STALE: [&str; 3] = [
    "the object has been modified",
    "ResourceVersion in precondition",
    "ResourceVersion in the precondition",
];

pub(crate) enum Refusal<E> {
    /// The resource version was stale, which a retry cures. This holds the server's message.
    Stale(String),
    Final(Error<E>),
    Other,
}

impl<E> Refusal<E> {
    pub(crate) fn of(error: &(dyn std::error::Error + 'static), object: &str) -> Self {
        let status = status_in(error).filter(|status| !is_by_admission(status));
        status.map_or(Self::Other, |status| Self::of_status(status, object.into()))
    }

    fn of_status(status: &Status, object: String) -> Self {
        let causes = status.details.iter().flat_map(|details| &details.causes);
        let conflicts: Vec<String> = causes
            .clone()
            .filter(|cause| cause.reason == "FieldManagerConflict")
            .map(|cause| format!("{} ({})", cause.field, cause.message))
            .collect();
        // A wrong uid differs from a stale version only in its text.
        let says = |text: &str| status.message.contains(text);
        Self::Final(if status.is_not_found() {
            Error::NotFound { object, source: status.clone().boxed() }
        } else if status.is_already_exists() {
            Error::AlreadyExists { object, source: status.clone().boxed() }
        } else if status.is_invalid() && causes.clone().any(|cause| cause.field == "metadata.uid") {
            Error::Recreated { object }
        } else if !status.is_conflict() {
            return Self::Other;
        } else if !conflicts.is_empty() {
            Error::FieldManagerConflict { object, conflicts }
        } else if says("uid mismatch") || status.message.trim_end().ends_with("UID in object meta:")
        {
            Error::Deleted { object }
        } else if says("UID in precondition") || says("UID in the precondition") {
            Error::Recreated { object }
        } else if STALE.into_iter().any(says) {
            return Self::Stale(status.message.clone());
        } else {
            return Self::Other;
        })
    }
}
