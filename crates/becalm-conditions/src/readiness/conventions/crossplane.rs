//! Crossplane. `Synced` tells whether the last reconcile worked, and `Ready` whether the outside resource
//! can be used. The rest of the status is in the provider's own words.

use serde_json::Value;

use super::{required, worst};
use crate::readiness::{
    Readiness, State,
    json::{Condition, lags},
    suspended,
};

pub(super) fn judge(_group: &str, object: &Value) -> Option<Readiness> {
    let [ready, synced] = ["Ready", "Synced"].map(|it| Condition::of(object, it));
    if object["metadata"]["annotations"]["crossplane.io/paused"] == "true"
        || synced.reason() == "ReconcilePaused"
    {
        return Some(suspended("ReconcilePaused", "it is paused"));
    }
    let is_managed =
        object["spec"]["forProvider"].is_object() || object["status"]["atProvider"].is_object();
    let has_its_reasons = matches!(synced.reason(), "ReconcileSuccess" | "ReconcileError")
        && matches!(ready.reason(), "Available" | "Creating" | "Deleting" | "Unavailable");
    if !is_managed && !has_its_reasons {
        return None;
    }
    let if_unready =
        if ready.reason() == "Deleting" { State::Terminating } else { State::Progressing };
    // A provider that works in the background reports on its operations apart.
    let others = [
        ("Synced", State::Failed),
        ("LastAsyncOperation", State::Failed),
        ("AsyncOperation", State::Progressing),
    ];
    let others = others.into_iter().filter_map(|(type_, if_false)| {
        let condition = Condition::of(object, type_);
        let has_a_vote = type_ == "Synced" || !lags(object, condition.0);
        (!condition.0.is_null() && has_a_vote).then(|| required(object, condition, type_, if_false))
    });
    worst([required(object, ready, "Ready", if_unready)].into_iter().chain(others))
}
