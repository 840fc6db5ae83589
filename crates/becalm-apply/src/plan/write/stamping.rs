//! What the stamp adds to a call.

use becalm_eq::{Diff, Doubt};
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::{
    formats::stamp::{self, Match, Subject},
    kinds::siblings,
    plan::Call,
};

fn subject(call: &Call) -> Option<&Subject> {
    let make = || {
        let desired = call.without_ignored().into_owned();
        Subject::of(&call.target, desired, &call.options.ignored, &call.paths.named_immutable)
    };
    call.settings.stamps.then(|| call.stamp_subject.get_or_init(make))
}

pub(super) fn add(call: &Call, body: &mut Value, uid: Option<&str>) {
    if let Some(subject) = subject(call) {
        body["metadata"]["annotations"][stamp::KEY] = json!(subject.stamp(uid));
    }
}

/// Whether the stamp needs writing. The stamp of a create has no uid in it, so it cannot explain a
/// difference. It is replaced only if there is a difference to explain.
pub(in crate::plan) fn is_due(call: &Call, live: &ObjectMeta, diff: &Diff) -> bool {
    subject(call).is_some_and(|subject| match subject.matches(live) {
        Match::None => true,
        Match::Unbound => diff.needs_apply(),
        Match::Bound => false,
    })
}

/// Whether the stamp shows that this difference is what admission left of our last apply.
///
/// That apply was of the present desired value, to this very object. Whoever has changed or removed one
/// of its fields since has also taken that field out of our set.
pub(in crate::plan) fn explains(call: &Call, live: &ObjectMeta, diff: &Diff) -> bool {
    let hides_owners =
        |doubt: &Doubt| matches!(doubt, Doubt::NoManagedFields | Doubt::OtherVersion { .. });
    subject(call).is_some_and(|subject| subject.matches(live) == Match::Bound)
        && !diff.changes_ownership()
        && !diff.doubts().iter().any(hides_owners)
        && !diff.changes().iter().any(|it| siblings::is_secret_value(&call.target, it.field_path()))
}

pub(super) fn has_same_origin(call: &Call, live: &ObjectMeta) -> bool {
    subject(call).is_some_and(|subject| subject.has_same_origin(live))
}
