//! Pods.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{
    Readiness, State, failed,
    json::{Condition, count, items, text_of},
    progressing, ready, suspended, unknown,
};

/// The kubelet keeps trying in these states, but something has to change first.
const STUCK: [&str; 5] = [
    "CrashLoopBackOff",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
];

pub(super) fn pod(object: &Value) -> Readiness {
    let status = &object["status"];
    let containers =
        items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
    let mut waiting = containers.clone().filter_map(|container| {
        Some((text_of(&container["name"]), container["state"]["waiting"]["reason"].as_str()?))
    });
    let mut crashing = containers.filter(|container| is_crashing(object, container));
    let stuck = (waiting.clone().find(|(_, reason)| STUCK.contains(reason)))
        .or_else(|| crashing.next().map(|it| (text_of(&it["name"]), "CrashLoopBackOff")));
    let is_ready = Condition::of(object, "Ready");
    let is_scheduled = Condition::of(object, "PodScheduled");
    let in_state = |state, (name, reason): (&str, &str)| {
        Readiness::new(state, reason, format!("the container {name} is in {reason}"))
    };
    match (text_of(&status["phase"]), stuck) {
        ("Succeeded", _) => ready("Succeeded", "it has succeeded"),
        ("Failed", _) => {
            let or = |field: &str, otherwise| status[field].as_str().unwrap_or(otherwise);
            failed(or("reason", "Failed"), or("message", "it has failed"))
        }
        ("Running" | "Pending", Some(stuck)) => in_state(State::Failed, stuck),
        ("Running", _) if is_ready.is(true) => {
            resize(object).unwrap_or(ready("Ready", "it is running and ready"))
        }
        ("Running" | "Pending" | "", _) => match waiting.next() {
            _ if items(&object["spec"]["schedulingGates"]).next().is_some() => {
                suspended("SchedulingGated", "it has scheduling gates")
            }
            // An autoscaler may be adding a node, so this is no failure.
            _ if is_scheduled.is(false) => {
                is_scheduled.says(State::Progressing, "it has no node yet")
            }
            Some(waiting) => in_state(State::Progressing, waiting),
            None if is_ready.is(false) => is_ready.says(State::Progressing, "it is not ready"),
            None => progressing("Pending", "it has not started yet"),
        },
        (phase, _) => unknown("UnknownPhase", format!("its phase is {phase}")),
    }
}

/// Between its tries, a container in a crash loop is running, and then terminated.
fn is_crashing(pod: &Value, container: &Value) -> bool {
    let time = |value: &Value| text_of(value).parse::<Timestamp>().ok();
    let last = Some(&container["state"]["terminated"]).filter(|it| it.is_object());
    let last = last.unwrap_or(&container["lastState"]["terminated"]);
    // The kubelet forgets the crashes of a container that has run for ten minutes.
    let ran_long = (time(&last["startedAt"]).zip(time(&last["finishedAt"])))
        .is_some_and(|(start, end)| end.duration_since(start) >= SignedDuration::from_mins(10));
    let unready_since = time(&Condition::of(pod, "Ready").0["lastTransitionTime"]);
    let was_ready_since = time(&container["state"]["running"]["startedAt"])
        .is_some_and(|start| unready_since > Some(start));
    container["ready"] != true
        && count(&container["restartCount"]) > 0
        && count(&last["exitCode"]) != 0
        && !ran_long
        && !was_ready_since
}

/// Up to 1.32 a field tells of a resize, and since then two conditions do.
fn resize(pod: &Value) -> Option<Readiness> {
    let conditions = ["PodResizePending", "PodResizeInProgress"].map(|it| Condition::of(pod, it));
    let state =
        |reason: &str| if reason == "Infeasible" { State::Failed } else { State::Progressing };
    let by_condition = conditions.into_iter().find(|it| it.is(true));
    let by_field = pod["status"]["resize"].as_str().filter(|it| !it.is_empty());
    by_condition
        .map(|it| it.says(state(it.reason()), "it has not been resized"))
        .or(by_field.map(|it| Readiness::new(state(it), it, "it has not been resized")))
}
