//! What the stamp adds to a call.

use becalm_eq::{Diff, Doubt};
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::{
    formats::{
        stamp,
        stamp::{Match, Subject},
    },
    kinds::siblings,
    plan::{Wish, immutability},
};

/// Worked out once, and only if the memory cannot answer.
fn subject(wish: &Wish) -> Option<&Subject> {
    let make = || {
        let mut desired = wish.without_ignored().into_owned();
        if !wish.target.is_secret() {
            let immutable = immutability::immutable_part(wish, &desired);
            return Subject::new(desired, &wish.options.ignored, Some(immutable));
        }
        // Any digest of a Secret's values would let someone check a guess.
        for place in ["/data", "/stringData", "/metadata/annotations"] {
            if let Some(Value::Object(values)) = desired.pointer_mut(place) {
                values.values_mut().for_each(|value| *value = json!(""));
            }
        }
        Subject::new(desired, &wish.options.ignored, None)
    };
    wish.stamps.then(|| wish.subject.get_or_init(make))
}

pub(crate) fn add(wish: &Wish, body: &mut Value, uid: Option<&str>) {
    if let Some(subject) = subject(wish) {
        body["metadata"]["annotations"][stamp::KEY] = json!(subject.stamp(uid));
    }
}

/// Whether the stamp needs writing. One from the create is enough while it has nothing to vouch for.
pub(crate) fn is_due(wish: &Wish, live: &ObjectMeta, diff: &Diff) -> bool {
    subject(wish).is_some_and(|subject| match subject.matches(live) {
        Match::None => true,
        Match::Unbound => diff.needs_apply(),
        Match::Bound => false,
    })
}

/// Whether this difference is known to be what admission left of our last apply.
///
/// That apply was of the present desired value, to this very object. Whoever has changed or removed one
/// of its fields since has also taken that field out of our set.
pub(crate) fn vouches_for(wish: &Wish, live: &ObjectMeta, diff: &Diff) -> bool {
    let is_covered = |path| !siblings::is_secret_value(&wish.target, path);
    subject(wish).is_some_and(|subject| subject.matches(live) == Match::Bound)
        && !diff.changes_ownership()
        && diff
            .doubts()
            .iter()
            .all(|doubt| !matches!(doubt, Doubt::NoManagedFields | Doubt::OtherVersion { .. }))
        && diff.changes().iter().all(|change| is_covered(change.field_path()))
}

pub(crate) fn has_same_origin(wish: &Wish, live: &ObjectMeta) -> bool {
    subject(wish).is_some_and(|subject| subject.has_same_origin(live))
}
