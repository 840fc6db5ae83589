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
