//! Reads the server's refusals, whose codes mislead.

use kube::core::{Status, response::StatusCause};

use crate::{Error, Target};

/// How validation says that a change is at fault, rather than a value.
const UNCHANGEABLE: [&str; 8] = [
    "immutable",
    "may not be changed",
    "may not change",
    "cannot change",
    "can not be changed",
    "are forbidden",
    "can not be less than",
    "== oldSelf",
];

/// How a create is refused for something that another object holds.
const HELD: [&str; 4] = [
    "is already allocated",
    "failed to allocate",
    "is already marked as default",
    "exceeded quota",
];

pub(crate) fn causes(status: &Status) -> impl Iterator<Item = &StatusCause> {
    status.details.iter().flat_map(|details| &details.causes)
}

/// The fields that the server says cannot be changed.
pub(crate) fn unchangeable_fields(status: &Status) -> impl Iterator<Item = &str> {
    let is_unchangeable =
        |cause: &&StatusCause| UNCHANGEABLE.iter().any(|phrase| cause.message.contains(phrase));
    causes(status).filter(is_unchangeable).map(|cause| match cause.field.as_str() {
        // The server's misspelling, for a CSIDriver.
        "spec.attachedRequired" => "spec.attachRequired",
        field => field,
    })
}

pub(crate) fn is_held(status: &Status) -> bool {
    HELD.iter().any(|phrase| status.message.contains(phrase))
}

pub(crate) fn fixed_phrase(message: &str) -> Option<&'static str> {
    UNCHANGEABLE.into_iter().chain(HELD).find(|phrase| message.contains(phrase))
}

fn conflicts(status: &Status) -> Vec<String> {
    causes(status)
        .filter(|cause| cause.reason == "FieldManagerConflict")
        .map(|cause| format!("{} ({})", cause.field, cause.message))
        .collect()
}

/// Whether the object is no longer the one that was read: it has changed, gone or been replaced.
pub(crate) fn is_outdated(status: &Status) -> bool {
    (status.is_conflict() && conflicts(status).is_empty())
        || causes(status).any(|cause| cause.field == "metadata.uid")
}

pub(crate) fn into_error(error: kube::Error, target: &Target) -> Error {
    let object = target.to_string();
    match error {
        kube::Error::Api(status) if status.is_invalid() => {
            let mut fields: Vec<String> = causes(&status)
                .map(|cause| cause.field.clone())
                .filter(|field| !is_whole_object(field))
                .collect();
            fields.dedup();
            let mut message = status.message;
            if target.is_secret() && !fields.is_empty() {
                message = format!("{}: {message}", fields.join(", "));
            }
            Error::Invalid { object, fields, message }
        }
        kube::Error::Api(status) if !conflicts(&status).is_empty() => {
            Error::FieldManagerConflict { object, conflicts: conflicts(&status) }
        }
        other => target.request_error(other),
    }
}

pub(crate) fn is_whole_object(field: &str) -> bool {
    matches!(field, "" | "<nil>")
}
