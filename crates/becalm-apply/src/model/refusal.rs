//! Reads the server's refusals, whose codes mislead.

use becalm_eq::FieldPath;
use kube::core::{Status, response::StatusCause};

pub(crate) const WITHHELD: &str = "the message is withheld, since it may quote the Secret";

/// The phrases by which validation says that a field cannot change, rather than that its value is
/// wrong.
const UNCHANGEABLE: [&str; 11] = [
    "immutable",
    "may not be changed",
    "may not change",
    "cannot change",
    "can not be changed",
    "are forbidden",
    "can not be less than",
    "== oldSelf",
    "cannot be modified once set",
    "cannot be cleared once set",
    "cannot be set once created",
];

/// The phrases by which a create is refused for something that another object holds.
const HELD: [&str; 4] = [
    "is already allocated",
    "failed to allocate",
    "is already marked as default",
    "exceeded quota",
];

/// The phrases by which the server says that the object is not the one that a write was bound to.
const OUTDATED: [&str; 4] =
    ["the object has been modified", "uid mismatch", "Precondition failed", "in the precondition"];

/// The phrases by which the server blames the body of a request, though with the code 500.
const BAD_BODY: [&str; 2] = ["failed to create typed patch object", "failed to convert new object"];

const RETIRED: &str = "request to convert CR to an invalid group/version: ";

pub(crate) fn causes(status: &Status) -> impl Iterator<Item = &StatusCause> + Clone {
    status.details.iter().flat_map(|details| &details.causes)
}

fn says_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// Whether a webhook or a policy refused. Those choose their own code and words.
pub(crate) fn is_by_admission(status: &Status) -> bool {
    status.message.starts_with("admission webhook") || status.message.contains("AdmissionPolicy '")
}

/// The field that a cause blames. The server writes a map's key in bare brackets.
pub(crate) fn field_of(cause: &StatusCause) -> Option<FieldPath> {
    if is_whole_object(&cause.field) {
        return Some(FieldPath::default());
    }
    let mut parts = cause.field.split('[');
    let mut text = parts.next()?.to_owned();
    for part in parts {
        text += &match part.split_once(']')? {
            (index, rest) if index.parse::<usize>().is_ok() => format!("[{index}]{rest}"),
            (key, rest) => format!("[{}]{rest}", serde_json::Value::from(key)),
        };
    }
    text.parse().ok()
}

/// Whether the cause says that its field cannot be changed.
pub(crate) fn is_unchangeable(cause: &StatusCause) -> bool {
    says_any(&cause.message, &UNCHANGEABLE)
}

pub(crate) fn is_held(message: &str) -> bool {
    says_any(message, &HELD)
}

pub(crate) fn conflicts(status: &Status) -> Vec<String> {
    causes(status)
        .filter(|cause| cause.reason == "FieldManagerConflict")
        .map(|cause| format!("{} ({})", cause.field, cause.message))
        .collect()
}

/// Whether the object is no longer the one that was read: it has changed, gone or been replaced.
pub(crate) fn is_outdated(status: &Status) -> bool {
    !is_by_admission(status)
        && ((status.is_conflict() && says_any(&status.message, &OUTDATED))
            || causes(status).any(|cause| cause.field == "metadata.uid"))
}

/// Whether a 404 is about the kind. The server names a missing object in the details. For a missing
/// kind it has no name to give, and its words differ between versions.
pub(crate) fn is_kind_not_served(status: &Status) -> bool {
    let names_nothing = status.details.as_ref().is_none_or(|details| details.name.is_empty());
    status.code == 404 && names_nothing && !is_by_admission(status) && !is_namespace_missing(status)
}

pub(crate) fn is_namespace_missing(status: &Status) -> bool {
    status.code == 404 && status.message.starts_with("namespaces \"")
}

/// Whether the object itself is not there.
pub(crate) fn is_gone(status: &Status) -> bool {
    status.code == 404 && !is_by_admission(status) && !is_kind_not_served(status)
}

/// The API version that managedFields name and the server no longer has.
pub(crate) fn retired_version(status: &Status) -> Option<&str> {
    status.message.split_once(RETIRED)?.1.split_whitespace().next()
}

/// Whether the same request is sure to be refused again. What is taken may be freed, and a CRD that is
/// being deleted may be installed anew.
pub(crate) fn is_permanent(status: &Status) -> bool {
    let may_pass = is_held(&status.message) || status.message.contains("is terminating");
    (matches!(status.code, 400 | 405 | 413 | 415 | 422) && !may_pass)
        || (status.code == 500
            && (says_any(&status.message, &BAD_BODY) || status.message.contains("too large")))
}

/// Whether a write that was answered so is sure not to have been stored.
pub(crate) fn rules_out_a_write(status: &Status) -> bool {
    status.code < 500 || is_permanent(status) || retired_version(status).is_some()
}

/// Removes whatever may quote a Secret from a refusal. The field paths and the server's fixed
/// phrases stay.
pub(crate) fn redact(status: &mut Status) {
    let phrase = |message: &str| {
        let phrases = [&UNCHANGEABLE[..], &HELD, &OUTDATED, &BAD_BODY].concat();
        phrases.into_iter().find(|phrase| message.contains(phrase)).unwrap_or_default()
    };
    let reason = status.message.split_once(" is forbidden: ").map(|(_, reason)| reason);
    let is_the_servers_own = match status.code {
        _ if is_by_admission(status) => false,
        403 => reason.is_some_and(|reason| reason.starts_with("User \"")),
        code => code == 404,
    };
    if !is_the_servers_own {
        status.message = match phrase(&status.message) {
            _ if is_by_admission(status) => format!("admission webhook or policy: {WITHHELD}"),
            "" => WITHHELD.into(),
            known => format!("{known}; {WITHHELD}"),
        };
    }
    let causes = status.details.iter_mut().flat_map(|details| &mut details.causes);
    for cause in causes.filter(|cause| cause.reason != "FieldManagerConflict") {
        cause.message = phrase(&cause.message).into();
    }
}

pub(crate) fn is_whole_object(field: &str) -> bool {
    matches!(field, "" | "<nil>")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status(code: u16, message: &str, name: &str) -> Status {
        serde_json::from_value(json!({"code": code, "message": message, "details": {"name": name}}))
            .unwrap()
    }

    #[test]
    fn a_missing_kind_is_told_from_a_missing_object_whatever_the_words() {
        for words in [
            "404 page not found",
            "the server could not find the requested resource",
            "no such path",
        ] {
            let [kind, object] = ["", "a"].map(|name| status(404, words, name));
            assert!(is_kind_not_served(&kind) && !is_gone(&kind), "{words}");
            assert!(!is_kind_not_served(&object) && is_gone(&object), "{words}");
        }
        assert!(!is_kind_not_served(&status(
            404,
            "admission webhook \"a\" denied the request",
            ""
        )));
    }

    #[test]
    fn only_what_a_retry_cannot_cure_is_permanent() {
        for (code, message, expected) in [
            (422, "spec.replicas: must be greater than or equal to 0", true),
            (422, "spec.ports[0].nodePort: provided port is already allocated", false),
            (405, "create not allowed while custom resource definition is terminating", false),
            (403, "exceeded quota", false),
            (500, "failed to create typed patch object", true),
            (500, "etcdserver: leader changed", false),
        ] {
            assert_eq!(is_permanent(&status(code, message, "")), expected, "{message}");
        }
    }
}
