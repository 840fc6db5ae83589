//! The ecosystems that have published how their status is to be read. Each is known by the shape of
//! the status, or by the API group that defines it. Each gives `None` where the general rules of
//! `custom` have to decide.

mod cluster_api;
mod crossplane;
mod flux;
mod gateway;
mod knative;

use serde_json::Value;

use super::{
    Readiness, State,
    json::{Condition, lags},
    progressing, unseen,
};

pub(super) fn judge(group: &str, object: &Value) -> Option<Readiness> {
    let conventions =
        [gateway::judge, cluster_api::judge, crossplane::judge, flux::judge, knative::judge];
    conventions.iter().find_map(|judge| judge(group, object))
}

fn is_within(group: &str, domain: &str) -> bool {
    group.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// The answer of a condition that has to be true, and about this generation. `if_false` is the state for
/// one that is false.
fn required(object: &Value, condition: Condition<'_>, type_: &str, if_false: State) -> Readiness {
    if condition.0.is_null() {
        progressing("NotYetReported", format!("it has no condition {type_} yet"))
    } else if lags(object, condition.0) {
        unseen(object)
    } else if condition.is(true) {
        condition.tells(State::Ready)
    } else {
        condition.tells(if condition.is(false) { if_false } else { State::Progressing })
    }
}

/// The answer that matters most. Of equal ones, that is the first.
fn worst(answers: impl IntoIterator<Item = Readiness>) -> Option<Readiness> {
    answers.into_iter().min_by_key(|answer| answer.state().urgency())
}
