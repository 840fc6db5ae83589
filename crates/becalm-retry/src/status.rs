//! Reads the `Status` with which the server refuses.

use std::iter;

use kube::core::Status;

const MOST_CAUSES: usize = 64;
pub(crate) const WITHHELD: &str = "the message is withheld, since it may quote the Secret";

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

/// Whether a 404 is about the kind. The server names a missing object in the details. For a missing
/// kind or version it has no name to give, and neither has a proxy. Their words differ, and so do
/// not count.
pub(crate) fn is_kind_not_served(status: &Status) -> bool {
    let names_nothing = status.details.as_ref().is_none_or(|details| details.name.is_empty());
    status.code == 404
        && names_nothing
        && !is_by_admission(status)
        && !status.message.starts_with("namespaces \"")
}

/// Whether a write that got this answer is sure not to have been stored. Anything between us and the
/// server can time out or refuse after it has passed the write on. A 429 that the server's own flow control
/// has marked comes before the write is looked at.
pub(crate) fn rules_out_a_write(code: u16, headers: &http::HeaderMap) -> bool {
    match code {
        429 => headers.contains_key("x-kubernetes-pf-flowschema-uid"),
        408 | 499 => false,
        code => (400..500).contains(&code),
    }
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
