//! What can be tested without a server. Agreement with one is tested in the workspace's `tests`.

mod bad_input;
mod explaining;
mod hostile;
mod ignoring;
mod later_versions;
mod recorded;
mod replacing;
mod without_crd;

use serde_json::{Value, json};

/// The object as stored, with these entries of (manager, fields) as applies.
fn stored(mut object: Value, owners: &[(&str, Value)]) -> Value {
    let entry = |(manager, fields): &(&str, Value)| json!({"manager": manager, "operation": "Apply", "apiVersion": object["apiVersion"], "fieldsType": "FieldsV1", "fieldsV1": fields});
    object["metadata"]["managedFields"] = owners.iter().map(entry).collect();
    object
}

fn object(api_version: &str, kind: &str, mut rest: Value) -> Value {
    rest["apiVersion"] = api_version.into();
    rest["kind"] = kind.into();
    rest["metadata"]["name"] = "it".into();
    rest
}

fn config_map(data: Value) -> Value {
    object("v1", "ConfigMap", json!({"data": data}))
}

fn pod(containers: Value) -> Value {
    object("v1", "PodTemplate", json!({"template": {"spec": {"containers": containers}}}))
}

fn gadget(spec: Value) -> Value {
    object("a.example/v1", "Gadget", json!({"spec": spec}))
}

fn gadget_crd(spec: Value) -> Value {
    let version = json!({"name": "v1", "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}});
    json!({"metadata": {"name": "gadgets.a.example"}, "spec": {"group": "a.example", "names": {"kind": "Gadget"}, "versions": [version]}})
}

fn paths(diff: &becalm_eq::Diff) -> Vec<&str> {
    diff.changes().iter().map(becalm_eq::Change::path).collect()
}
