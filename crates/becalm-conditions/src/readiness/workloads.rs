//! The kinds that run pods.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{
    Readiness, State,
    json::{Condition, count, items, number, text_of},
    progressing, ready, suspended, unknown, unseen,
};
use crate::rollout::{self, Pods, Stage};

/// The counts of a workload's pods. It is `None` until the controller has written a status, or if
/// they cannot be read.
fn replicas(object: &Value) -> Option<Pods> {
    number(&object["status"]["observedGeneration"]).and(Pods::of_replicas(object))
}

fn by_counts(pods: &Pods) -> Readiness {
    let Pods { wanted, existing, due, updated, available, is_on_delete } = *pods;
    let rolled = format!("{} of {due} pods run the new template", updated.max(0));
    match pods.stage() {
        Stage::RollingOut if is_on_delete && existing >= wanted => {
            progressing("WaitingForDeletes", format!("{rolled}, and the others wait to be deleted"))
        }
        Stage::RollingOut => progressing("RollingOut", rolled),
        Stage::RemovingPods => progressing(
            "RemovingPods",
            format!("there are {existing} pods, for {wanted} that are wanted"),
        ),
        Stage::Done if existing >= wanted => {
            ready("RolledOut", format!("{wanted} of {wanted} pods are available"))
        }
        Stage::WaitingForPods | Stage::Done => progressing(
            "WaitingForPods",
            format!("{} of {wanted} pods are available", available.max(0)),
        ),
    }
}

pub(super) fn deployment(object: &Value) -> Readiness {
    let Some(pods) = replicas(object) else { return unseen(object) };
    let by_count = by_counts(&pods);
    let overdue = rollout::missed_deadline(object).map(Condition);
    let failure = Condition::of(object, "ReplicaFailure");
    let status = &object["status"];
    if by_count.is_ready() {
        return match count(&status["unavailableReplicas"]) {
            0 => by_count,
            _ => progressing("WaitingForPods", "a pod has been asked for that is not there yet"),
        };
    }
    if object["spec"]["paused"] == true {
        suspended("Paused", format!("it is paused, and {}", by_count.message()))
    } else if overdue.is_some_and(|it| was_written_since(object, &it.0["lastUpdateTime"])) {
        unknown(
            "ChangedSinceDeadline",
            format!("it was changed after it had missed its deadline; {}", by_count.message()),
        )
    } else if let Some(progress) = overdue {
        let cause =
            if failure.is(true) { text_of(&failure.0["message"]) } else { by_count.message() };
        Readiness::new(
            State::Failed,
            progress.reason(),
            format!("it has missed its deadline: {cause}"),
        )
    } else if failure.is(true) {
        failure.says(State::Progressing, "pods cannot be made")
    } else {
        by_count
    }
}

/// The controller keeps a missed deadline until it sees progress, even under a new generation. Only
/// managedFields show that the spec is younger than that verdict.
fn was_written_since(object: &Value, verdict: &Value) -> bool {
    let time = |value: &Value| text_of(value).parse::<Timestamp>().ok();
    items(&object["metadata"]["managedFields"]).any(|entry| {
        let spec = &entry["fieldsV1"]["f:spec"];
        let can_help =
            ["f:template", "f:progressDeadlineSeconds"].iter().any(|field| !spec[field].is_null());
        can_help
            && time(&entry["time"])
                .zip(time(verdict))
                .is_some_and(|(written, verdict)| written >= verdict)
    })
}

pub(super) fn stateful_set(object: &Value) -> Readiness {
    let Some(mut pods) = replicas(object) else { return unseen(object) };
    let status = &object["status"];
    // After a rollback the pods below the partition count as updated, and would hide those above it.
    if !status["currentRevision"].is_null() && status["currentRevision"] == status["updateRevision"]
    {
        pods.due = pods.wanted;
    }
    by_counts(&pods)
}

pub(super) fn daemon_set(object: &Value) -> Readiness {
    let status = &object["status"];
    let (Some(_), Some(wanted)) =
        (number(&status["observedGeneration"]), number(&status["desiredNumberScheduled"]))
    else {
        return unseen(object);
    };
    if wanted <= 0 {
        return unknown("NoNodes", "it matches no node, so nothing shows that it works");
    }
    by_counts(&Pods::of_daemon_set(object))
}

/// A ReplicaSet or a ReplicationController, which never replace a pod for its template.
pub(super) fn replica_set(object: &Value) -> Readiness {
    let pods = replicas(object);
    let failure = Condition::of(object, "ReplicaFailure");
    match pods.map(|pods| by_counts(&Pods { due: 0, ..pods })) {
        None => unseen(object),
        Some(_) if failure.is(true) => failure.says(State::Progressing, "pods cannot be made"),
        Some(by_count) => by_count,
    }
}

pub(super) fn job(object: &Value) -> Readiness {
    if let Some(failure) = rollout::failure_of_job(object) {
        Condition(failure).says(State::Failed, "it has failed")
    } else if rollout::holding(object, "Complete").is_some() {
        ready("Complete", "it has completed")
    } else if object["spec"]["suspend"] == true {
        suspended("Suspended", "it is suspended")
    } else {
        let [active, succeeded] =
            ["active", "succeeded"].map(|field| count(&object["status"][field]).max(0));
        progressing("Running", format!("{active} pods are active, and {succeeded} have succeeded"))
    }
}

pub(super) fn cron_job(object: &Value) -> Readiness {
    let status = &object["status"];
    let time = |field: &str| text_of(&status[field]).parse::<Timestamp>().ok();
    if object["spec"]["suspend"] == true {
        suspended("Suspended", "it is suspended")
    } else if items(&status["active"]).next().is_none()
        && time("lastSuccessfulTime") < time("lastScheduleTime")
    {
        unknown("LastRunUnsuccessful", "its last run did not succeed, and the next one may")
    } else {
        ready("Scheduled", "it is scheduled")
    }
}
