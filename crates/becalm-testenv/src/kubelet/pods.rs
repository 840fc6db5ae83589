//! The life of a pod that is bound to a node.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Behaviour, mounts, storage,
    world::{Kind, World, Write, condition, is_deleted, items, name, namespace, text},
};

/// How long a pod stays in a passing state, so that a watcher can see it there.
const MOMENT: Duration = Duration::from_millis(300);
/// A pod that has crashed this often is not restarted again. The number is above a Job's default
/// `backoffLimit`.
const MOST_RESTARTS: u64 = 10;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting(&'static str),
    Running { is_ready: bool },
    Crashing,
    Ended { has_succeeded: bool },
    PastDeadline,
}

/// The next write for a pod whose version has been the same for `age`.
pub(super) fn next(
    pod: &Value,
    behaviour: Behaviour,
    world: &World,
    age: Duration,
    now: &str,
) -> Option<Write> {
    let has_ended = matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
    let has_rested = age >= MOMENT;
    let state = match (is_deleted(pod), has_ended) {
        // Once its grace period is zero, only finalizers hold a pod.
        (true, true) if pod["metadata"]["deletionGracePeriodSeconds"] != 0 => {
            return Some(Write::delete(Kind::Pod, pod));
        }
        (_, true) => return None,
        (true, false) if behaviour == Behaviour::Linger || !has_rested => return None,
        (true, false) => State::Ended { has_succeeded: pod["spec"]["restartPolicy"] == "Always" },
        (false, false) if is_past_deadline(pod, now) => State::PastDeadline,
        (false, false) => living_state(pod, behaviour, world, has_rested),
    };
    let restarts = pod["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap_or(0);
    let crashes_again =
        state == State::Crashing && restarts < MOST_RESTARTS && (has_rested || restarts == 0);
    let status = status(pod, state, restarts + u64::from(crashes_again), now);
    (summary(&status) != summary(&pod["status"])).then(|| Write::status(Kind::Pod, pod, status))
}

fn is_past_deadline(pod: &Value, now: &str) -> bool {
    let second = |time: &str| Some(time.parse::<Timestamp>().ok()?.as_second());
    let times = second(now).zip(second(text(&pod["status"]["startTime"])));
    let allowed = pod["spec"]["activeDeadlineSeconds"].as_i64();
    times.zip(allowed).is_some_and(|((now, started), allowed)| now - started >= allowed)
}

fn living_state(pod: &Value, behaviour: Behaviour, world: &World, has_rested: bool) -> State {
    let is_bound = |claim: String| {
        let claim = world.get(Kind::Claim, namespace(pod), &claim);
        claim.is_some_and(|claim| claim["status"]["phase"] == "Bound")
    };
    let is_running = pod["status"]["phase"] == "Running";
    let end = |has_succeeded: bool| match is_running && has_rested {
        true => State::Ended { has_succeeded },
        false => State::Running { is_ready: has_succeeded },
    };
    let is_a_jobs = items(&pod["metadata"]["ownerReferences"]).any(|owner| owner["kind"] == "Job");
    let unbound = (!storage::claims_of(pod).all(is_bound)).then_some("ContainerCreating");
    // A container that already runs is not stopped by a ConfigMap or a Secret that has gone.
    if !is_running && let Some(reason) = unbound.or_else(|| mounts::obstacle(pod, world)) {
        return State::Waiting(reason);
    }
    match behaviour {
        Behaviour::CannotPull => State::Waiting("ImagePullBackOff"),
        Behaviour::NeverReady => State::Running { is_ready: false },
        Behaviour::Crash if pod["spec"]["restartPolicy"] != "Never" => State::Crashing,
        Behaviour::Crash | Behaviour::Fail => end(false),
        Behaviour::Succeed => end(true),
        Behaviour::Normal | Behaviour::Linger if is_a_jobs => end(true),
        Behaviour::Normal | Behaviour::Linger | Behaviour::KeepRunning => {
            State::Running { is_ready: true }
        }
    }
}

fn status(pod: &Value, state: State, restarts: u64, now: &str) -> Value {
    let started = pod["status"]["startTime"].as_str().unwrap_or(now);
    let exited = |code: u8| {
        let reason = if code == 0 { "Completed" } else { "Error" };
        json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": now}})
    };
    let running = json!({"running": {"startedAt": started}});
    let (phase, container_state) = match state {
        // A pod that has run never goes back to pending.
        State::Waiting(reason) => {
            (text(&pod["status"]["phase"]), json!({"waiting": {"reason": reason}}))
        }
        State::Running { .. } => ("Running", running),
        State::Crashing => ("Running", json!({"waiting": {"reason": "CrashLoopBackOff"}})),
        State::Ended { has_succeeded: true } => ("Succeeded", exited(0)),
        State::Ended { has_succeeded: false } | State::PastDeadline => ("Failed", exited(1)),
    };
    let are_ready = state == State::Running { is_ready: true };
    let container = |spec: &Value, state: &Value, is_ready: bool, restarts: u64| {
        json!({"name": spec["name"], "image": spec["image"], "imageID": "", "ready": is_ready,
            "started": state.get("running").is_some(), "restartCount": restarts, "state": state,
            "lastState": if restarts > 0 { exited(1) } else { json!({}) },
            // The server refuses to resize a pod whose kubelet does not report these.
            "resources": spec["resources"], "allocatedResources": spec["resources"]["requests"]})
    };
    let containers: Vec<Value> = items(&pod["spec"]["containers"])
        .map(|spec| container(spec, &container_state, are_ready, restarts))
        .collect();
    let is_initialised = phase != "Pending";
    let init_containers: Vec<Value> = items(&pod["spec"]["initContainers"])
        .map(|spec| match is_initialised && spec["restartPolicy"] != "Always" {
            true => container(spec, &exited(0), true, 0),
            false => container(spec, &container_state, are_ready, 0),
        })
        .collect();

    let gates_are_open = items(&pod["spec"]["readinessGates"])
        .all(|gate| condition(pod, text(&gate["conditionType"]))["status"] == "True");
    let not_ready = match phase {
        "Succeeded" => "PodCompleted",
        "Failed" => "PodFailed",
        _ if are_ready => "ReadinessGatesNotReady",
        _ => "ContainersNotReady",
    };
    let conditions = [
        ("PodScheduled", true, ""),
        ("Initialized", is_initialised || init_containers.is_empty(), "ContainersNotInitialized"),
        ("ContainersReady", are_ready, not_ready),
        ("Ready", are_ready && gates_are_open, not_ready),
    ];
    let conditions = conditions.map(|(type_, holds, reason)| {
        let status = if holds { "True" } else { "False" };
        let old = condition(pod, type_);
        let since = if old["status"] == status { text(&old["lastTransitionTime"]) } else { now };
        json!({"type": type_, "status": status, "lastTransitionTime": since,
            "reason": (!holds).then_some(reason)})
    });
    // An API server that does not know `observedGeneration` drops it.
    json!({"phase": phase, "startTime": started, "conditions": conditions,
        "reason": (state == State::PastDeadline).then_some("DeadlineExceeded"),
        "containerStatuses": containers, "initContainerStatuses": init_containers,
        "observedGeneration": pod["metadata"]["generation"]})
}

/// A status without its times, to tell whether a write would say anything new.
fn summary(status: &Value) -> Value {
    let containers: Vec<Value> = items(&status["containerStatuses"])
        .map(|it| {
            json!([
                it["image"],
                it["ready"],
                it["restartCount"],
                it["state"]["waiting"],
                it["allocatedResources"],
                it["resources"]["limits"]
            ])
        })
        .collect();
    let ready = items(&status["conditions"]).find(|condition| condition["type"] == "Ready");
    json!([
        status["phase"],
        containers,
        ready.map(|ready| &ready["status"]),
        status["observedGeneration"]
    ])
}

/// Whether the pod is on a node that exists, and so is ours to run.
pub(super) fn is_on_a_node(pod: &Value, world: &World) -> bool {
    world.all(Kind::Node).any(|node| pod["spec"]["nodeName"] == name(node))
}
