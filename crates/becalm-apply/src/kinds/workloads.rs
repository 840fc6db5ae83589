//! What the controllers of workloads make, and how their status tells of it.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        apps::v1::{ControllerRevision, ReplicaSet},
        core::v1::Pod,
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use crate::model::{Target, object::items};

fn count(workload: &Value, name: &str) -> i64 {
    workload["status"][name].as_i64().unwrap_or(0)
}

/// The kinds of the objects that a workload controls, in its namespace. The first is its pods, or
/// what owns them.
pub(crate) fn dependants(target: &Target) -> Vec<Target> {
    let pods = target.beside::<Pod>("");
    match (target.group(), target.kind()) {
        ("apps", "Deployment") => vec![target.beside::<ReplicaSet>("")],
        ("apps", "DaemonSet" | "StatefulSet") => {
            vec![pods, target.beside::<ControllerRevision>("")]
        }
        ("apps", "ReplicaSet") | ("batch", "Job") => vec![pods],
        _ => Vec::new(),
    }
}

pub(crate) fn is_controlled_by(dependant: &Value, workload: &Value) -> bool {
    items(&dependant["metadata"]["ownerReferences"])
        .any(|it| it["uid"] == workload["metadata"]["uid"] && it["controller"] == true)
}

pub(crate) fn selector(workload: &Value) -> Option<Selector> {
    LabelSelector::deserialize(workload["spec"].get("selector")?).ok()?.try_into().ok()
}

/// Whether the workload would take up an object with this metadata.
pub(crate) fn selects(workload: &Value, metadata: &Value) -> bool {
    let labels = BTreeMap::deserialize(&metadata["labels"]).unwrap_or_default();
    selector(workload).is_some_and(|selector| selector.matches(&labels))
}

pub(crate) fn has_pods(workload: &Value) -> bool {
    ["replicas", "currentNumberScheduled", "active"].iter().any(|name| count(workload, name) > 0)
}

/// Whether a dependant is a pod that has not ended, or a ReplicaSet with pods.
pub(crate) fn is_running(dependant: &Value) -> bool {
    let phase = dependant["status"]["phase"].as_str();
    phase.map_or_else(|| has_pods(dependant), |phase| !matches!(phase, "Succeeded" | "Failed"))
}

/// Whether a workload has adopted the orphans that it selects. Its controller does so before it
/// first writes a status.
pub(crate) fn has_adopted(workload: &Value) -> bool {
    let status = &workload["status"];
    count(workload, "observedGeneration") > 0 || status["startTime"].is_string()
}

fn is_observed(workload: &Value) -> bool {
    workload["status"]["observedGeneration"] == workload["metadata"]["generation"]
}

pub(crate) fn rolls_out(target: &Target) -> bool {
    target.group() == "apps" && matches!(target.kind(), "DaemonSet" | "Deployment" | "StatefulSet")
}

/// Whether no pod has an earlier template.
pub(crate) fn is_up_to_date(workload: &Value) -> bool {
    let count = |name| count(workload, name);
    is_observed(workload)
        && count("updatedReplicas") >= count("replicas")
        && count("updatedNumberScheduled") >= count("currentNumberScheduled")
}

/// Whether all the wanted pods are there, of the present template, and available.
pub(crate) fn is_rolled_out(workload: &Value) -> bool {
    is_up_to_date(workload)
        && count(workload, "availableReplicas")
            >= workload["spec"]["replicas"].as_i64().unwrap_or(0)
        && count(workload, "numberAvailable") >= count(workload, "desiredNumberScheduled")
}

/// Whether a StatefulSet's status leaves room for a [`stuck_pod`].
pub(crate) fn may_be_stuck(set: &Value) -> bool {
    let is_short = |name| count(set, name) < count(set, "replicas");
    is_observed(set) && is_short("updatedReplicas") && is_short("readyReplicas")
}

/// A pod of an earlier revision that is not ready. The StatefulSet's controller waits for such a pod,
/// and so never replaces it. There is none while a pod of the new revision is unready too, since the
/// new revision may then be the bad one.
pub(crate) fn stuck_pod<'p>(set: &Value, pods: &'p Value) -> Option<&'p Value> {
    let is_ready = |pod: &Value| {
        items(&pod["status"]["conditions"])
            .any(|it| it["type"] == "Ready" && it["status"] == "True")
    };
    let is_updated = |pod: &&Value| {
        pod["metadata"]["labels"]["controller-revision-hash"] == set["status"]["updateRevision"]
    };
    let ordinal = |pod: &Value| pod["metadata"]["name"].as_str()?.rsplit('-').next()?.parse().ok();
    let unready: Vec<&Value> =
        items(&pods["items"]).filter(|pod| is_controlled_by(pod, set) && !is_ready(pod)).collect();
    if unready.iter().any(|pod| is_updated(pod) || pod["metadata"]["deletionTimestamp"].is_string())
    {
        return None;
    }
    // A pod below the partition would come back with its old revision.
    let number = |value: &Value| value.as_i64().unwrap_or(0);
    let first = number(&set["spec"]["ordinals"]["start"])
        .saturating_add(number(&set["spec"]["updateStrategy"]["rollingUpdate"]["partition"]));
    unready.into_iter().filter(|pod| ordinal(pod) >= Some(first)).max_by_key(|pod| ordinal(pod))
}

/// Whether a Job or a Pod has ended in failure.
pub(crate) fn has_failed(target: &Target, run: &Value) -> bool {
    let mut conditions = items(&run["status"]["conditions"]);
    match (target.group(), target.kind()) {
        ("batch", "Job") => conditions.any(|it| it["type"] == "Failed" && it["status"] == "True"),
        ("", "Pod") => run["status"]["phase"] == "Failed",
        _ => false,
    }
}

/// The field of a Job's spec by which it is deleted some time after it has ended.
pub(crate) const TTL: &str = "ttlSecondsAfterFinished";

pub(crate) fn take_ttl(target: &Target, run: &mut Value) -> Option<Value> {
    let is_job = (target.group(), target.kind()) == ("batch", "Job");
    run.get_mut("spec").filter(|_| is_job)?.as_object_mut()?.remove(TTL).filter(Value::is_number)
}

#[test]
fn only_an_old_unready_pod_that_would_be_updated_is_stuck() {
    use serde_json::json;

    let pod = |ordinal: u8, revision: &str, ready: &str| {
        json!({"metadata": {"name": format!("db-{ordinal}"), "labels": {"controller-revision-hash": revision},
            "ownerReferences": [{"uid": "u", "controller": true}]},
            "status": {"conditions": [{"type": "Ready", "status": ready}]}})
    };
    let mut foreign = pod(1, "old", "False");
    foreign["metadata"]["ownerReferences"][0]["uid"] = json!("other");
    for (partition, pods, expected) in [
        (0, [pod(0, "old", "True"), pod(1, "old", "False")], Some("db-1")),
        (0, [pod(0, "old", "False"), pod(1, "new", "True")], Some("db-0")),
        (0, [pod(0, "old", "False"), pod(1, "new", "False")], None),
        (1, [pod(0, "old", "False"), pod(1, "new", "True")], None),
        (0, [pod(0, "old", "True"), foreign], None),
    ] {
        let set = json!({"metadata": {"uid": "u"}, "status": {"updateRevision": "new"},
            "spec": {"updateStrategy": {"rollingUpdate": {"partition": partition}}}});
        let pods = json!({"items": pods});
        assert_eq!(stuck_pod(&set, &pods).and_then(|it| it["metadata"]["name"].as_str()), expected);
    }
}
