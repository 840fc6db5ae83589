//! kstatus, as Flux follows it: `Ready` sums all else up, and `Reconciling` and `Stalled` are there only
//! while they are true. The other conditions tell of steps, which may be from long ago.

use serde_json::Value;

use super::{is_within, required};
use crate::readiness::{
    Readiness, State,
    json::{Condition, lags},
    suspended,
    words::{self, Sense},
};

pub(super) fn judge(group: &str, object: &Value) -> Option<Readiness> {
    let [ready, reconciling, stalled] =
        ["Ready", "Reconciling", "Stalled"].map(|it| Condition::of(object, it));
    let holds = |condition: Condition<'_>| condition.is(true) && !lags(object, condition.0);
    let is_flux = is_within(group, "fluxcd.io");
    if (is_flux || holds(stalled) || holds(reconciling)) && object["spec"]["suspend"] == true {
        return Some(suspended("Suspended", "its spec suspends it"));
    }
    if holds(stalled) {
        return Some(stalled.tells(State::Failed));
    }
    if !is_flux || ready.0.is_null() {
        return None;
    }
    if holds(reconciling) {
        // `Ready` has the failure that is being tried again.
        return Some(if ready.is(false) { ready } else { reconciling }.tells(State::Progressing));
    }
    let has_failed = words::mentions(ready.reason(), Sense::Trouble);
    Some(required(
        object,
        ready,
        "Ready",
        if has_failed { State::Failed } else { State::Progressing },
    ))
}
