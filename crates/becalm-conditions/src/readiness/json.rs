//! Reads a status that may hold anything.

use serde_json::Value;

use super::{Readiness, State};

pub(super) fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

pub(super) fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Some controllers write a number as a string.
pub(super) fn number(value: &Value) -> Option<i64> {
    let whole = || value.as_f64().filter(|it| it.fract() == 0.0).map(|it| it as i64);
    value.as_i64().or_else(whole).or_else(|| value.as_str()?.parse().ok())
}

/// A count that is left out when it is zero. One that cannot be read is below every real one.
pub(super) fn count(value: &Value) -> i64 {
    if value.is_null() { 0 } else { number(value).unwrap_or(-1) }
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
    /// The last of this type in the object's status. One that is missing is neither true nor false.
    pub(super) fn of(object: &'v Value, type_: &str) -> Self {
        let found =
            items(&object["status"]["conditions"]).rfind(|condition| condition["type"] == type_);
        Self(found.unwrap_or(&Value::Null))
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
