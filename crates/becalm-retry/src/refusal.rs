//! Tells the server's refusals apart. Five of them share the code 409.

use std::iter;

use kube::core::Status;

use crate::Error;

const MOST_CAUSES: usize = 64;
pub(crate) const WITHHELD: &str = "the message is withheld, since it may quote the Secret";
const STALE: [&str; 3] = [
    "the object has been modified",
    "ResourceVersion in precondition",
    "ResourceVersion in the precondition",
];
const NOT_SERVED: [&str; 2] =
    ["404 page not found", "the server could not find the requested resource"];

/// The server's refusal among an error's causes.
pub(crate) fn status_in<'e>(error: &'e (dyn std::error::Error + 'static)) -> Option<&'e Status> {
    let mut chain = iter::successors(Some(error), |error| error.source()).take(MOST_CAUSES);
    // A transparent wrapper hides the kube::Error itself, but not the Status that is its source.
    chain.find_map(|error| {
        error.downcast_ref::<Box<Status>>().map(Box::as_ref).or(error.downcast_ref())
    })
}

/// Whether a webhook or a policy refused. Those choose their own code and words.
pub(crate) fn is_by_admission(status: &Status) -> bool {
    status.message.starts_with("admission webhook") || status.message.contains("AdmissionPolicy '")
}

pub(crate) fn is_kind_not_served(status: &Status) -> bool {
    let names_nothing = status.details.as_ref().is_none_or(|details| details.name.is_empty());
    status.code == 404
        && names_nothing
        && NOT_SERVED.iter().any(|text| status.message.starts_with(text))
}

/// Withholds whatever in a refusal of a Secret may quote it. The server's own 404, 409 and refusal by
/// RBAC never do.
pub(crate) fn redact(status: &mut Status) {
    let reason = status.message.split_once(" is forbidden: ").map(|(_, reason)| reason);
    if is_by_admission(status) {
        status.message = format!("admission webhook or policy: {WITHHELD}");
    } else if !matches!(status.code, 404 | 409)
        && !reason.is_some_and(|it| it.starts_with("User \""))
    {
        status.message = WITHHELD.into();
    }
    let causes = status.details.iter_mut().flat_map(|details| &mut details.causes);
    causes.for_each(|cause| cause.message.clear());
}

pub(crate) enum Refusal<E> {
    /// The one that a retry cures, with the server's message.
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
