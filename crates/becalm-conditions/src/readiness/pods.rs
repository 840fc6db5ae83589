//! Pods.

use serde_json::Value;

use super::{
    Readiness, State, failed,
    json::{Condition, items, text_of},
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
    let mut waiting = containers.filter_map(|container| {
        Some((text_of(&container["name"]), container["state"]["waiting"]["reason"].as_str()?))
    });
    let stuck = waiting.clone().find(|(_, reason)| STUCK.contains(reason));
    let (is_ready, is_scheduled) =
        (Condition::of(object, "Ready"), Condition::of(object, "PodScheduled"));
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
        ("Running", _) if is_ready.is(true) => ready("Ready", "it is running and ready"),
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
