//! Turns the caller's object into the one JSON value that is compared, remembered and sent.

use kube::Resource;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    kinds::siblings,
    model::{Error, Target},
};

/// What an exported manifest carries of the cluster that it came from.
const LEFT_OUT: [&str; 5] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"];

pub(crate) fn serialise<K: Resource + Serialize>(
    desired: &K,
    target: &Target,
) -> Result<Value, Error> {
    target.check()?;
    if desired.meta().managed_fields.as_ref().is_some_and(|entries| !entries.is_empty()) {
        return Err(target.misuse(
            "it has metadata.managedFields; a copy of the live object would own every field",
        ));
    }
    let mut value = serde_json::to_value(desired).map_err(|error| target.json_error(&error))?;
    let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) else {
        return Err(target.misuse("it does not serialise to an object with metadata"));
    };
    metadata.retain(|name, _| {
        !LEFT_OUT.contains(&name.as_str()) && (name != "namespace" || target.namespace.is_some())
    });
    let resource = &target.resource;
    for (name, wanted) in [("apiVersion", &resource.api_version), ("kind", &resource.kind)] {
        match value[name].as_str() {
            None => value[name] = json!(wanted),
            Some(found) if found == wanted => {}
            Some(_) => return Err(target.misuse("its apiVersion or kind is not the resource's")),
        }
    }
    siblings::fold_string_data(target, &mut value);
    siblings::drop_empty_protocols(target, &mut value);
    Ok(value)
}

/// Gives desired the target's namespace, or none.
pub(crate) fn set_namespace(desired: &mut Value, target: &Target) {
    let path = becalm_eq::FieldPath::default().field("metadata").field("namespace");
    path.set(desired, target.namespace().map(Into::into));
}

pub(super) fn is_deeper_than(value: &Value, levels: usize) -> bool {
    let is_deeper = |inside: &Value| is_deeper_than(inside, levels - 1);
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(is_deeper),
        Value::Object(members) => levels == 0 || members.values().any(is_deeper),
        _ => false,
    }
}
