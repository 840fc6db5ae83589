//! Cluster API. `Available` stays true through an upgrade, and other conditions and counts tell of that.
//! In v1beta1, `Ready` sums up, and a false condition has a severity.

use serde_json::Value;

use super::{is_within, required, worst};
use crate::readiness::{
    Readiness, State, failed,
    json::{Condition, items, lags, number},
    progressing, suspended, words,
};

/// These are true while something is under way.
const UNDER_WAY: [&str; 5] = ["Remediating", "RollingOut", "ScalingDown", "ScalingUp", "Updating"];

pub(super) fn judge(group: &str, object: &Value) -> Option<Readiness> {
    let status = &object["status"];
    // A v1beta1 object may carry the status of v1beta2 inside its own.
    let newest =
        Some(&status["v1beta2"]).filter(|it| it["conditions"][0].is_object()).unwrap_or(status);
    if !is_within(group, "cluster.x-k8s.io") && newest["upToDateReplicas"].is_null() {
        return None;
    }
    let all = || items(&newest["conditions"]).map(Condition);
    let of = |type_: &str| all().rfind(|it| it.type_() == type_).unwrap_or(Condition(&Value::Null));
    let is_annotated = object["metadata"]["annotations"]["cluster.x-k8s.io/paused"].is_string();
    if is_annotated || object["spec"]["paused"] == true || of("Paused").is(true) {
        return Some(suspended("Paused", "it is paused"));
    }
    if of("Deleting").is(true) {
        return Some(of("Deleting").tells(State::Terminating));
    }
    if let Some(reason) =
        status["failureReason"].as_str().or(status["failureMessage"].as_str().and(Some("Failed")))
    {
        return Some(failed(
            reason,
            status["failureMessage"].as_str().unwrap_or("it has failed for good"),
        ));
    }

    let summaries: Vec<Condition<'_>> =
        all().filter(|it| matches!(it.type_(), "Available" | "Ready")).collect();
    if summaries.is_empty() {
        return None;
    }
    let is_a_goal =
        |it: &Condition<'_>| it.type_().ends_with("UpToDate") || it.type_() == "TopologyReconciled";
    let of_goals = summaries.into_iter().chain(all().filter(is_a_goal)).map(|it| {
        required(
            object,
            it,
            it.type_(),
            if it.0["severity"] == "Error" { State::Failed } else { State::Progressing },
        )
    });
    let under_way =
        all().filter(|it| UNDER_WAY.contains(&it.type_()) && !it.is(false) && !lags(object, it.0));
    let phase = status["phase"].as_str().and_then(|phase| {
        let state = words::state_of_phase(phase)
            .filter(|state| !matches!(state, State::Ready | State::Unknown))?;
        Some(Readiness::new(state, phase, format!("its phase is {phase}")))
    });
    let groups =
        [(&object["spec"]["replicas"], newest), (&object["spec"]["replicas"], status)].into_iter();
    let parts =
        ["controlPlane", "workers"].map(|part| (&newest[part]["desiredReplicas"], &newest[part]));
    let counts =
        groups.chain(parts).filter_map(|(wanted, counts)| shortfall(number(wanted)?, counts));
    worst(
        of_goals.chain(under_way.map(|it| it.tells(State::Progressing))).chain(phase).chain(counts),
    )
}

fn shortfall(wanted: i64, counts: &Value) -> Option<Readiness> {
    ["replicas", "upToDateReplicas", "updatedReplicas", "readyReplicas", "availableReplicas"]
        .iter()
        .find_map(|name| {
            let count = number(&counts[name]).filter(|count| *count != wanted)?;
            Some(progressing(
                "WaitingForMachines",
                format!("it has {count} {name}, and wants {wanted}"),
            ))
        })
}
