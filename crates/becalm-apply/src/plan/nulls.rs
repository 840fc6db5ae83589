//! The nulls in a manifest, as serde writes a `None` and Helm an unset value.
//!
//! A create drops a custom resource's null unless the schema calls the field nullable. An apply refuses
//! it. So the nulls that the server does not store are left out of what is compared and sent.

use becalm_eq::FieldPath;
use serde_json::Value;

use super::{Call, fields::difference};
use crate::{kinds, model::object::Object};

/// Whether desired is a custom resource with a null in it.
pub(super) fn has_any(call: &Call) -> bool {
    !kinds::is_built_in(&call.target) && has_null(&call.desired)
}

/// Desired without the nulls that `live` lacks, unless the schema says that one of them is stored.
pub(super) fn as_stored(call: &Call, live: &dyn Object) -> Option<Value> {
    let mut stripped = has_any(call).then(|| call.desired.clone())?;
    drop_those_missing_in(&live.to_json(), &mut stripped);
    let resource = &call.target.resource;
    let drops_a_stored_one = call.comparer.has_schema(&resource.api_version, &resource.kind)
        && call
            .comparer
            .equivalent(&call.desired, &stripped)
            .is_ok_and(|it| !it.changes().is_empty());
    (!drops_a_stored_one).then_some(stripped)
}

/// Removes each null member of `value` that is not in `stored` at all.
pub(super) fn drop_those_missing_in(stored: &Value, value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|name, member| !member.is_null() || stored.get(name).is_some());
            for (name, member) in members {
                drop_those_missing_in(&stored[name], member);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                // Other managers' items may stand before ours.
                let mut candidates = stored.as_array().into_iter().flatten().skip(index);
                let same = candidates.find(|it| has_the_scalars_of(item, it));
                drop_those_missing_in(same.unwrap_or(&stored[index]), item);
            }
        }
        _ => {}
    }
}

/// The paths at which `desired` has null, and a built-in `live` has an object that no other manager
/// owns. An apply of that null leaves an empty object, where a create would have none. So the null is
/// left out of the body until the object has gone.
pub(super) fn over_objects(call: &Call, live: &dyn Object, desired: &Value) -> Vec<FieldPath> {
    if !kinds::is_built_in(&call.target) || !has_null(desired) {
        return Vec::new();
    }
    let stored = live.to_json();
    let differences = difference::with_owners(call, live.metadata(), &stored, desired).into_iter();
    let objects = differences
        .filter(|it| it.is_ours && !it.is_anothers && it.first.is_some_and(Value::is_object));
    let mut paths: Vec<FieldPath> =
        objects.map(|it| it.path).filter(|path| path.get(desired) == Some(&Value::Null)).collect();
    if !paths.is_empty() {
        // The server fills some objects in whatever is sent, such as a pod's `securityContext`.
        let by_replace = call.comparer.equivalent(&call.desired, &stored).unwrap_or_default();
        paths.retain(|path| by_replace.changes().iter().any(|it| it.field_path().overlaps(path)));
    }
    paths
}

fn has_null(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.values().any(|it| it.is_null() || has_null(it)),
        Value::Array(items) => items.iter().any(has_null),
        _ => false,
    }
}

fn has_the_scalars_of(item: &Value, stored: &Value) -> bool {
    let mut members = item.as_object().into_iter().flatten();
    members.all(|(name, it)| it.is_null() || it.is_object() || it.is_array() || stored[name] == *it)
}

#[test]
fn a_null_stays_only_where_the_server_has_stored_something() {
    use serde_json::json;

    let stored = json!({"kept": null, "defaulted": 1, "list": [{"name": "theirs", "a": 1}, {"name": "ours"}]});
    let mut value = json!({"kept": null, "defaulted": null, "gone": null, "list": [{"name": "ours", "a": null}]});
    drop_those_missing_in(&stored, &mut value);
    assert_eq!(value, json!({"kept": null, "defaulted": null, "list": [{"name": "ours"}]}));
}
