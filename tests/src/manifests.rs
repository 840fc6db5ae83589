//! Reads manifest files, with the error type of the tests and the tasks.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

/// The objects in a YAML file, or in a JSON file if its name says so.
pub fn read(path: &Path) -> Result<Vec<Value>> {
    Ok(becalm_chaos::manifests::read(path)?)
}

/// The objects in a YAML text.
pub fn from_yaml(text: &str) -> Result<Vec<Value>> {
    Ok(becalm_chaos::manifests::parse(text)?)
}

/// One object from YAML.
pub fn yaml(text: &str) -> Value {
    from_yaml(text).unwrap().remove(0)
}

/// The value as a Rust type.
pub fn typed<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// The object after a merge patch.
pub fn changed(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}
