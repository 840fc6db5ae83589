//! The kinds that run pods.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{
    Readiness, State,
    json::{Condition, count, items, number, text_of},
    progressing, ready, suspended, unknown, unseen,
};

struct Pods {
    wanted: i64,
    existing: i64,
    /// How many must run the current template, and how many do.
    due: i64,
    updated: i64,
    available: i64,
}

impl Pods {
    /// `None` until the controller has written a status, or if the counts cannot be read.
    fn of(object: &Value) -> Option<Self> {
        let (replicas, status) = (&object["spec"]["replicas"], &object["status"]);
        let wanted = if replicas.is_null() { 1 } else { number(replicas)? };
        number(&status["observedGeneration"]).map(|_| Self {
            wanted,
            existing: count(&status["replicas"]),
            due: wanted,
            updated: count(&status["updatedReplicas"]),
            available: count(&status["availableReplicas"]),
        })
    }

    fn judge(&self) -> Readiness {
        let Self { wanted, existing, due, updated, available } = *self;
        if updated < due {
            progressing(
                "RollingOut",
                format!("{} of {due} pods run the new template", updated.max(0)),
            )
        } else if existing > wanted {
            progressing(
                "RemovingPods",
                format!("there are {existing} pods, for {wanted} that are wanted"),
            )
        } else if existing < wanted || available < wanted {
            progressing(
                "WaitingForPods",
                format!("{} of {wanted} pods are available", available.max(0)),
            )
        } else {
            ready("RolledOut", format!("{wanted} of {wanted} pods are available"))
        }
    }
}

pub(super) fn deployment(object: &Value) -> Readiness {
    let Some(pods) = Pods::of(object) else { return unseen(object) };
    let (by_count, progress) = (pods.judge(), Condition::of(object, "Progressing"));
    let (failure, status) = (Condition::of(object, "ReplicaFailure"), &object["status"]);
    if by_count.is_ready() {
        return match (count(&status["terminatingReplicas"]), count(&status["unavailableReplicas"]))
        {
            (0, 0) => by_count,
            (0, _) => {
                progressing("WaitingForPods", "a pod has been asked for that is not there yet")
            }
            (old, _) => {
                progressing("RemovingPods", format!("{old} old pods are still terminating"))
            }
        };
    }
    if object["spec"]["paused"] == true {
        suspended("Paused", format!("it is paused, and {}", by_count.message()))
    } else if progress.reason() == "ProgressDeadlineExceeded"
        && was_written_since(object, &progress.0["lastUpdateTime"])
    {
        unknown(
            "ChangedSinceDeadline",
            format!("it was changed after it had missed its deadline; {}", by_count.message()),
        )
    } else if progress.reason() == "ProgressDeadlineExceeded" {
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
    let Some(mut pods) = Pods::of(object) else { return unseen(object) };
    let (strategy, status) = (&object["spec"]["updateStrategy"], &object["status"]);
    // After a rollback the pods below the partition count as updated, and would hide those above it.
    let has_two_revisions = status["currentRevision"].is_null()
        || status["currentRevision"] != status["updateRevision"];
    if strategy["type"] != "OnDelete" && has_two_revisions {
        pods.due =
            pods.wanted.saturating_sub(count(&strategy["rollingUpdate"]["partition"])).max(0);
    }
    on_delete(strategy, &pods).unwrap_or_else(|| pods.judge())
}

fn on_delete(strategy: &Value, pods: &Pods) -> Option<Readiness> {
    let is_waiting =
        strategy["type"] == "OnDelete" && pods.updated < pods.due && pods.existing >= pods.wanted;
    is_waiting.then(|| {
        progressing(
            "WaitingForDeletes",
            format!("{}, and the others wait to be deleted", pods.judge().message()),
        )
    })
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
    let pods = Pods {
        wanted,
        existing: count(&status["currentNumberScheduled"]),
        due: wanted,
        updated: count(&status["updatedNumberScheduled"]),
        available: count(&status["numberAvailable"]),
    };
    on_delete(&object["spec"]["updateStrategy"], &pods).unwrap_or_else(|| pods.judge())
}

/// A ReplicaSet or a ReplicationController, which never replace a pod for its template.
pub(super) fn replica_set(object: &Value) -> Readiness {
    let (pods, failure) = (Pods::of(object), Condition::of(object, "ReplicaFailure"));
    match pods.map(|pods| Pods { due: 0, ..pods }.judge()) {
        None => unseen(object),
        Some(_) if failure.is(true) => failure.says(State::Progressing, "pods cannot be made"),
        Some(by_count) => by_count,
    }
}

pub(super) fn job(object: &Value) -> Readiness {
    let holds =
        |type_: &&str| Some(Condition::of(object, type_)).filter(|condition| condition.is(true));
    if let Some(failure) = ["Failed", "FailureTarget"].iter().find_map(holds) {
        failure.says(State::Failed, "it has failed")
    } else if holds(&"Complete").is_some() {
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
