//! Which fields of a wish only a create can set.

use becalm_eq::{Change, FieldPath};
use serde_json::Value;

use crate::{kinds::immutable, plan::Wish};

fn immutable_paths(wish: &Wish) -> Vec<FieldPath> {
    [immutable::paths(&wish.target), wish.named_immutable.clone()].concat()
}

/// Whether a change is to a field that is known to be immutable.
pub(super) fn is_immutable(wish: &Wish) -> impl Fn(&Change) -> bool {
    let mutable = [
        immutable::mutable_paths(&wish.target),
        immutable::usually_mutable(&wish.target, &wish.desired),
    ]
    .concat();
    let paths = immutable_paths(wish);
    move |change| {
        let is_within = |ancestor: &FieldPath| change.field_path().is_within(ancestor);
        paths.iter().any(is_within) && !mutable.iter().any(is_within)
    }
}

/// The part of desired that only a create can set.
pub(super) fn immutable_part(wish: &Wish, desired: &Value) -> Value {
    let part = |mut path: FieldPath| {
        // A path with `[*]` finds nothing, so the whole list stands in for it.
        while let (true, Some(parent)) = (path.to_string().contains("[*]"), path.parent()) {
            path = parent.clone();
        }
        path.get(desired).cloned().unwrap_or_default()
    };
    immutable_paths(wish).into_iter().map(part).collect()
}
