//! Tells the server's refusals apart. Five of them share the code 409.

use std::iter;

use kube::core::Status;

use crate::Error;

const MOST_CAUSES: usize = 64;

pub(crate) enum Refusal<E> {
    /// The one that a retry cures.
    Stale,
    Final(Error<E>),
    Other,
}

impl<E> Refusal<E> {
    pub(crate) fn of(error: &(dyn std::error::Error + 'static), object: &str) -> Self {
        let mut chain = iter::successors(Some(error), |error| error.source()).take(MOST_CAUSES);
        // A transparent wrapper hides the kube::Error itself, but not the Status that is its source.
        let status = chain.find_map(|error| {
            error.downcast_ref::<Box<Status>>().map(Box::as_ref).or(error.downcast_ref())
        });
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
        } else {
            return Self::Stale;
        })
    }
}
