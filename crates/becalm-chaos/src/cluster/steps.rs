//! The writes of a user: the steps of a scenario, and meddling with a child.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Cluster, Seen, TICK, code, kinds};
use crate::{
    Error,
    scenario::Step,
    secrets::printable,
    state::{Key, is_terminating, members, text},
};

/// A namespace or a role that was made a moment ago may not have reached the server's caches.
const RETRY_FOR: Duration = Duration::from_secs(2);
/// As with kubectl, a misspelt field is an error.
const STRICT: &str = "?fieldValidation=Strict";

impl Cluster {
    /// Creates the object, or changes it from what its `previous` manifest said.
    pub(crate) async fn apply(
        &self,
        step: &Step,
        manifest: &Value,
        previous: Option<&Value>,
    ) -> Result<(), Error> {
        let key = self.key_in(step, manifest)?;
        let mut object = as_new(manifest);
        object["metadata"]["namespace"] = json!(key.namespace);
        let patch = merge_patch(&previous.map(as_new).unwrap_or_default(), &object);
        let deadline = Instant::now() + RETRY_FOR;
        let written = loop {
            let url = kinds::collection_url(&key, &object) + STRICT;
            let mut result = self.send("POST", &url, &object).await;
            if code(&result) == Some(409) {
                result = self.send("PATCH", &(kinds::url(&key, &object) + STRICT), &patch).await;
            }
            if !matches!(code(&result), Some(403 | 404 | 409)) || Instant::now() > deadline {
                break result;
            }
            sleep(TICK * 5).await;
        };
        let written = written.map_err(|cause| match &cause {
            // The server's message can quote the values that were sent.
            kube::Error::Api(status) if key.resource == "secrets" && status.code != 404 => {
                let problem = format!("the server answers {} {}", status.code, status.reason);
                error(step, manifest, problem)
            }
            _ => error(step, manifest, refusal(&cause)),
        })?;
        self.until(&format!("write {key}"), |seen| seen.has_reached(&key, &written)).await
    }

    pub(crate) fn key_in(&self, step: &Step, manifest: &Value) -> Result<Key, Error> {
        self.mirror.seen().key_of(manifest).ok_or_else(|| {
            let version = text(&manifest["apiVersion"]);
            error(
                step,
                manifest,
                format!("{version} has no such kind; is its CRD among the files?"),
            )
        })
    }

    /// Deletes an object if it exists, and leaves its dependents to the garbage collector.
    pub(crate) async fn delete(&self, key: &Key, object: &Value) -> Result<(), Error> {
        let action = format!("delete {key}");
        let uid = |seen: &Seen| {
            let live = seen.state.objects.get(key).filter(|it| !is_terminating(it));
            live.map(|it| it["metadata"]["uid"].clone())
        };
        let old = uid(&self.mirror.seen());
        let options = json!({"propagationPolicy": "Background"});
        let result = self.send("DELETE", &kinds::url(key, object), &options).await;
        if code(&result) != Some(404) {
            result.map_err(|cause| Error::cluster(&action, refusal(&cause)))?;
        }
        self.until(&action, |seen| old.is_none() || uid(seen) != old).await
    }

    /// Gives a label another value. Returns whether the server allowed it.
    pub(crate) async fn relabel(
        &self,
        key: &Key,
        object: &Value,
        label: &str,
    ) -> Result<bool, Error> {
        let patch = json!({"metadata": {"labels": {label: "changed"}}});
        let Ok(written) = self.send("PATCH", &kinds::url(key, object), &patch).await else {
            return Ok(false);
        };
        self.until(&format!("label {key}"), |seen| seen.has_reached(key, &written)).await?;
        Ok(true)
    }
}

pub(super) fn error(step: &Step, manifest: &Value, problem: String) -> Error {
    let object = format!("{} {}", text(&manifest["kind"]), text(&manifest["metadata"]["name"]));
    Error::Step { step: step.name.clone(), object: printable(&object), problem }
}

pub(super) fn refusal(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => printable(&status.message),
        error => error.to_string(),
    }
}

/// The object without what a server added, since manifests are often saved from `kubectl get`.
pub(super) fn as_new(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        for field in ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"]
        {
            metadata.remove(field);
        }
    }
    object
}

/// A merge patch that sets all of `new`, and removes what only `old` has. It leaves the rest alone,
/// such as the operator's finalizer, or its annotation in a map that the manifest no longer has.
fn merge_patch(old: &Value, new: &Value) -> Value {
    let Some(mut patch) = new.as_object().cloned() else { return new.clone() };
    for (name, old) in members(old) {
        let value = match new.get(name) {
            Some(new) => merge_patch(old, new),
            None if name == "labels" || name == "annotations" => merge_patch(old, &json!({})),
            None => Value::Null,
        };
        patch.insert(name.clone(), value);
    }
    patch.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_removes_only_what_the_last_manifest_had() {
        let old = json!({"metadata": {"annotations": {"a": "1"}},
            "spec": {"groups": {"a": {"n": 1}, "b": {"n": 1}}, "list": [1, 2]}});
        let new = json!({"metadata": {}, "spec": {"groups": {"a": {}}, "list": [2]}});
        let expected = json!({"metadata": {"annotations": {"a": null}},
            "spec": {"groups": {"a": {"n": null}, "b": null}, "list": [2]}});
        assert_eq!(merge_patch(&old, &new), expected);
    }
}
