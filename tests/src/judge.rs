//! The server's own verdict, by dry run.

use anyhow::{Result, bail};
use becalm_eq::Verdict;
use serde_json::Value;

use crate::Cluster;

/// What a write would make of the live object.
pub struct Ruling {
    /// The stored object.
    pub live: Value,
    /// The dry run's answer.
    pub result: Value,
    /// How they differ.
    pub verdict: Verdict,
}

/// Asks what a forced apply would do.
pub async fn apply(cluster: &Cluster, desired: &Value, manager: &str) -> Result<Ruling> {
    let (live, result) =
        at_one_version(cluster, desired, async |_| cluster.dry_run_apply(desired, manager).await)
            .await?;
    let verdict = if content(&live) != content(&result) {
        Verdict::Drift
    } else if applied_fields(&live, manager) != applied_fields(&result, manager) {
        Verdict::OwnershipOnly
    } else {
        Verdict::Same
    };
    Ok(Ruling { live, result, verdict })
}

/// Asks what a replace would do.
pub async fn replace(cluster: &Cluster, desired: &Value) -> Result<Ruling> {
    let dry_run = async |live: &Value| {
        let mut body = desired.clone();
        body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        cluster.dry_run_replace(&body).await
    };
    let (live, result) = at_one_version(cluster, desired, dry_run).await?;
    let verdict = if content(&live) == content(&result) { Verdict::Same } else { Verdict::Drift };
    Ok(Ruling { live, result, verdict })
}

/// The server's own controllers may write between the read and the dry run.
async fn at_one_version(
    cluster: &Cluster,
    object: &Value,
    dry_run: impl AsyncFn(&Value) -> Result<Value>,
) -> Result<(Value, Value)> {
    for _ in 0..10 {
        let live = cluster.get(object).await?;
        let result = dry_run(&live).await?;
        if result["metadata"]["resourceVersion"] == live["metadata"]["resourceVersion"] {
            return Ok((live, result));
        }
    }
    bail!("the object keeps changing")
}

/// An object without its status and the server's bookkeeping.
pub fn content(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|key, _| {
            !matches!(key.as_str(), "managedFields" | "resourceVersion" | "generation")
        });
    }
    if object["apiVersion"]
        .as_str()
        .is_some_and(|version| version.starts_with("apiextensions.") || version == "v1")
    {
        // The status of these follows their spec.
        object.as_object_mut().map(|members| members.remove("status"));
    }
    object
}

fn applied_fields<'v>(object: &'v Value, manager: &str) -> Option<&'v Value> {
    let mut entries = object["metadata"]["managedFields"].as_array()?.iter();
    let is_ours = |entry: &&Value| {
        entry["manager"] == manager
            && entry["operation"] == "Apply"
            && entry["subresource"].is_null()
    };
    entries.find(is_ours).map(|entry| &entry["fieldsV1"])
}
