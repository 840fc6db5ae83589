//! Reads how far a built-in workload has come. `readiness` and `Source` both go by this.

use serde_json::Value;

/// Some controllers write a number as a string.
pub(crate) fn number(value: &Value) -> Option<i64> {
    let whole = || value.as_f64().filter(|it| it.fract() == 0.0).map(|it| it as i64);
    value.as_i64().or_else(whole).or_else(|| value.as_str()?.parse().ok())
}

/// A count that is left out when it is zero. One that cannot be read is below every real one.
pub(crate) fn count(value: &Value) -> i64 {
    if value.is_null() { 0 } else { number(value).unwrap_or(-1) }
}

#[derive(Clone, Copy)]
pub(crate) struct Pods {
    pub(crate) wanted: i64,
    pub(crate) existing: i64,
    /// How many must run the current template, and how many do.
    pub(crate) due: i64,
    pub(crate) updated: i64,
    pub(crate) available: i64,
    /// Whether a pod gets the current template only when someone deletes it.
    pub(crate) is_on_delete: bool,
}

/// What a rollout is waiting for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    RollingOut,
    RemovingPods,
    WaitingForPods,
    Done,
}

impl Pods {
    /// The counts of a Deployment, StatefulSet, ReplicaSet or ReplicationController. It is `None`
    /// if the wanted number cannot be read.
    pub(crate) fn of_replicas(object: &Value) -> Option<Self> {
        let spec = &object["spec"];
        let status = &object["status"];
        let wanted = if spec["replicas"].is_null() { 1 } else { number(&spec["replicas"])? };
        let is_on_delete = spec["updateStrategy"]["type"] == "OnDelete";
        let partition = count(&spec["updateStrategy"]["rollingUpdate"]["partition"]);
        Some(Self {
            wanted,
            existing: count(&status["replicas"]),
            due: if is_on_delete { wanted } else { wanted.saturating_sub(partition).max(0) },
            updated: count(&status["updatedReplicas"]),
            available: count(&status["availableReplicas"]),
            is_on_delete,
        })
    }

    pub(crate) fn of_daemon_set(object: &Value) -> Self {
        let status = &object["status"];
        let wanted = count(&status["desiredNumberScheduled"]);
        Self {
            wanted,
            existing: count(&status["currentNumberScheduled"]),
            due: wanted,
            updated: count(&status["updatedNumberScheduled"]),
            available: count(&status["numberAvailable"]),
            is_on_delete: object["spec"]["updateStrategy"]["type"] == "OnDelete",
        }
    }

    pub(crate) fn stage(&self) -> Stage {
        if self.updated < self.due {
            Stage::RollingOut
        } else if self.existing > self.wanted {
            Stage::RemovingPods
        } else if self.available < self.wanted {
            Stage::WaitingForPods
        } else {
            Stage::Done
        }
    }
}

/// The last condition of this type in an object's status, or null.
pub(crate) fn condition<'v>(object: &'v Value, type_: &str) -> &'v Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.rfind(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

/// The `Progressing` condition of a Deployment that has missed its deadline.
pub(crate) fn missed_deadline(deployment: &Value) -> Option<&Value> {
    Some(condition(deployment, "Progressing"))
        .filter(|it| it["reason"] == "ProgressDeadlineExceeded")
}

/// The condition of this type, if it is true.
pub(crate) fn holding<'v>(object: &'v Value, type_: &str) -> Option<&'v Value> {
    Some(condition(object, type_)).filter(|it| it["status"] == "True")
}

/// The condition that shows a Job to have failed, or to be about to.
pub(crate) fn failure_of_job(job: &Value) -> Option<&Value> {
    holding(job, "Failed").or_else(|| holding(job, "FailureTarget"))
}
