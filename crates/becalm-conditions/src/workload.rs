//! Reads Available, Progressing and Degraded off the built-in workloads.

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::Job,
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Source, Status,
    rollout::{self, Pods, Stage, count},
    source::Reading,
    text::AS_EXPECTED,
};

const AVAILABLE: &str = "Available";
const PROGRESSING: &str = "Progressing";
const DEGRADED: &str = "Degraded";

fn json_of(workload: &impl Serialize) -> Value {
    serde_json::to_value(workload).unwrap_or_default()
}

/// One of the workload's own conditions.
fn reading(condition: &Value) -> Reading {
    let text = |name: &str| condition[name].as_str().unwrap_or_default();
    let reading = Reading::new(
        text("type"),
        Status::read(text("status")),
        text("reason"),
        text("message").into(),
    );
    Reading { since: text("lastTransitionTime").parse().ok(), ..reading }
}

fn degraded(failure: Option<&Value>) -> Reading {
    match failure {
        Some(failure) => {
            Reading { type_: DEGRADED.into(), status: Status::True, ..reading(failure) }
        }
        None => Reading::new(DEGRADED, Status::False, AS_EXPECTED, String::new()),
    }
}

/// How a controller turns a percentage into pods. A StatefulSet's never goes below one.
#[derive(Clone, Copy)]
enum Rounding {
    Up,
    Down,
}

fn available(pods: &Pods, max_unavailable: &Value, rounding: Rounding) -> Reading {
    let wanted = pods.wanted;
    let percent =
        max_unavailable.as_str().map(|it| it.trim_end_matches('%').parse::<u8>().unwrap_or(0));
    let spare = match (percent.map(i64::from), rounding) {
        (Some(percent), Rounding::Up) => (wanted * percent + 99) / 100,
        (Some(percent), Rounding::Down) => (wanted * percent / 100).max(1),
        (None, _) => max_unavailable.as_i64().unwrap_or(1),
    };
    let is_enough = pods.available >= (wanted - spare).max(wanted.min(1));
    let reason = if is_enough { AS_EXPECTED } else { "TooFewPods" };
    let message = format!("{} of {wanted} pods are available", pods.available);
    Reading::new(AVAILABLE, is_enough.into(), reason, message)
}

fn progressing(pods: &Pods) -> Reading {
    // Under `OnDelete` the controller has nothing to do for an old pod.
    let pods = Pods { due: if pods.is_on_delete { 0 } else { pods.due }, ..*pods };
    let Pods { wanted, existing, due, updated, available, .. } = pods;
    let (reason, message) = match pods.stage() {
        Stage::RollingOut => {
            ("RollingOut", format!("{} of {wanted} pods are not yet updated", due - updated))
        }
        Stage::RemovingPods => ("RemovingPods", format!("there are {existing} pods for {wanted}")),
        Stage::WaitingForPods => {
            ("WaitingForPods", format!("{available} of {wanted} pods are available"))
        }
        Stage::Done => (AS_EXPECTED, String::new()),
    };
    Reading::new(PROGRESSING, (reason != AS_EXPECTED).into(), reason, message)
}

fn source(object: &Value, observed: &Value, mut readings: [Reading; 3]) -> Source {
    let observed = count(observed);
    let generation = count(&object["metadata"]["generation"]);
    if observed < generation {
        let message = format!("generation {generation} has not been seen yet");
        readings = [
            Reading::stale(AVAILABLE, observed, generation),
            Reading::new(PROGRESSING, Status::True, "NewGeneration", message),
            Reading::stale(DEGRADED, observed, generation),
        ];
    }
    if !object["metadata"]["deletionTimestamp"].is_null() {
        readings[0] = Reading::new(AVAILABLE, Status::False, "Terminating", "being deleted".into());
    }
    Source::of(readings.into())
}

/// A StatefulSet or a DaemonSet, which report no failures.
fn by_counts(object: &Value, pods: &Pods, rounding: Rounding) -> Source {
    let available = available(
        pods,
        &object["spec"]["updateStrategy"]["rollingUpdate"]["maxUnavailable"],
        rounding,
    );
    source(
        object,
        &object["status"]["observedGeneration"],
        [available, progressing(pods), degraded(None)],
    )
}

impl From<&Deployment> for Source {
    fn from(deployment: &Deployment) -> Self {
        let object = &json_of(deployment);
        let Some(pods) = Pods::of_replicas(object) else { return Self::of(Vec::new()) };
        let overdue = rollout::missed_deadline(object);
        let progressing = match overdue {
            Some(overdue) => Reading { status: Status::False, ..reading(overdue) },
            None if object["spec"]["paused"] == true => {
                Reading::new(PROGRESSING, Status::False, "Paused", String::new())
            }
            None => progressing(&pods),
        };
        let available = match rollout::condition(object, AVAILABLE) {
            Value::Null => available(&pods, &json!(0), Rounding::Down),
            own => reading(own),
        };
        let failure = rollout::holding(object, "ReplicaFailure").or(overdue);
        source(
            object,
            &object["status"]["observedGeneration"],
            [available, progressing, degraded(failure)],
        )
    }
}

impl From<&StatefulSet> for Source {
    fn from(set: &StatefulSet) -> Self {
        let object = json_of(set);
        Pods::of_replicas(&object)
            .map_or(Self::of(Vec::new()), |pods| by_counts(&object, &pods, Rounding::Down))
    }
}

impl From<&DaemonSet> for Source {
    fn from(set: &DaemonSet) -> Self {
        let object = json_of(set);
        by_counts(&object, &Pods::of_daemon_set(&object), Rounding::Up)
    }
}

impl From<&Job> for Source {
    fn from(job: &Job) -> Self {
        let object = &json_of(job);
        let failure = rollout::failure_of_job(object);
        let is_complete = rollout::holding(object, "Complete").is_some();
        let phase = match () {
            () if is_complete => "Complete",
            () if failure.is_some() => "Failed",
            () if object["spec"]["suspend"] == true => "Suspended",
            () => "Running",
        };
        let readings = [
            Reading::new(AVAILABLE, is_complete.into(), phase, String::new()),
            Reading::new(PROGRESSING, (phase == "Running").into(), phase, String::new()),
            degraded(failure),
        ];
        // A Job's status names no generation.
        source(object, &object["metadata"]["generation"], readings)
    }
}
