//! Reads a status that may hold anything.

use serde_json::Value;

use super::{Readiness, State};
pub(super) use crate::rollout::{count, number};
use crate::{Status, rollout};

pub(super) fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

pub(super) fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Whether `holder`, a status or a condition, is about an older generation of the object.
pub(super) fn lags(object: &Value, holder: &Value) -> bool {
    let generations =
        number(&holder["observedGeneration"]).zip(number(&object["metadata"]["generation"]));
    generations.is_some_and(|(observed, current)| observed < current)
}

#[derive(Clone, Copy)]
pub(super) struct Condition<'v>(pub(super) &'v Value);

impl<'v> Condition<'v> {
    /// The last condition of this type in the object's status. One that is missing is neither true
    /// nor false.
    pub(super) fn of(object: &'v Value, type_: &str) -> Self {
        Self(rollout::condition(object, type_))
    }

    pub(super) fn is(self, holds: bool) -> bool {
        let status = &self.0["status"];
        *status == holds
            || text_of(status).eq_ignore_ascii_case(if holds { "true" } else { "false" })
    }

    pub(super) fn type_(self) -> &'v str {
        text_of(&self.0["type"])
    }

    pub(super) fn reason(self) -> &'v str {
        text_of(&self.0["reason"])
    }

    /// Whether it only informs, by Knative's convention.
    pub(super) fn is_advisory(self) -> bool {
        matches!(text_of(&self.0["severity"]), "Info" | "Warning")
    }

    /// An answer in the condition's own words, or else one that spells the condition out.
    pub(super) fn tells(self, state: State) -> Readiness {
        let is_known = self.is(true) || self.is(false);
        let status = if is_known { Status::from(self.is(true)) } else { Status::Unknown };
        self.says(state, &format!("its condition {} is {status}", self.type_()))
    }

    /// An answer in the condition's own words, or in `otherwise` if it has none.
    pub(super) fn says(self, state: State, otherwise: &str) -> Readiness {
        let first_given =
            |texts: [&'v str; 2]| texts.into_iter().find(|text| !text.trim().is_empty());
        let reason = first_given([self.reason(), self.type_()]).unwrap_or("NoCondition");
        Readiness::new(
            state,
            reason,
            first_given([text_of(&self.0["message"]), ""]).unwrap_or(otherwise),
        )
    }
}
