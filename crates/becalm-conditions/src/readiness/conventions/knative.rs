//! Knative, and those that use its conditions, such as Tekton. One condition sums the others up: `Ready`
//! for what keeps running, and `Succeeded` for what runs to an end. It is Unknown while there is work to
//! do, and false only for a failure.

use serde_json::Value;

use super::{is_within, required};
use crate::readiness::{
    Readiness, State,
    json::{Condition, items},
    progressing,
};

pub(super) fn judge(group: &str, object: &Value) -> Option<Readiness> {
    let status = &object["status"];
    let [ready, succeeded] = ["Ready", "Succeeded"].map(|it| Condition::of(object, it));
    let is_knative = is_within(group, "knative.dev");
    let is_alone = items(&status["conditions"])
        .map(Condition)
        .all(|it| it.type_() == "Succeeded" || it.is_advisory());
    if ready.0.is_null() {
        // Outside Knative, a true `Succeeded` does not decide alone, and the rest of the status is
        // read too.
        let decides = !succeeded.0.is_null() && (is_knative || (is_alone && succeeded.is(false)));
        return decides.then(|| required(object, succeeded, "Succeeded", State::Failed));
    }
    let answer = is_knative.then(|| required(object, ready, "Ready", State::Failed))?;
    let created = &status["latestCreatedRevisionName"];
    let serving = &status["latestReadyRevisionName"];
    Some(match answer.is_ready() && created.is_string() && created != serving {
        true => progressing("RollingOut", "its latest revision is not ready yet"),
        false => answer,
    })
}
