//! What a write changed, and who made it necessary.

use becalm_eq::{Change, Diff, Kubernetes};
use serde_json::Value;

use super::{Call, State, judge, ownership, state::Live};
use crate::{
    formats::stamp,
    memory::{Agreement, Memory},
    model::Cause,
};

/// How our write changed the content, if it did. Only a write that was bound to `before` is known to
/// be the one cause of what differs.
pub(super) fn effect(
    call: &Call,
    before: &Value,
    after: &Value,
    predicted: &Diff,
    is_bound: bool,
) -> Option<Diff> {
    if judge::has_same_content(call, before, after) {
        return None;
    }
    let [mut before, mut after] = [before.clone(), after.clone()];
    [&mut before, &mut after].into_iter().for_each(stamp::remove);
    let Ok(actual) = difference(call, &before, &after) else {
        return Some(predicted.clone());
    };
    let has_changes = |diff: &Diff| !diff.changes().is_empty();
    if !is_bound && has_changes(predicted) {
        Some(predicted.clone())
    } else if has_changes(&actual) {
        (is_bound || !predicted.doubts().is_empty()).then_some(actual)
    } else if has_changes(predicted) {
        Some(predicted.clone())
    } else {
        actual.needs_apply().then_some(actual)
    }
}

/// The difference between two stored versions. The server has stored both, so any feature gate that
/// they depend on is on.
fn difference(call: &Call, before: &Value, after: &Value) -> Result<Diff, becalm_eq::Error> {
    let diff = call.settings.comparer.equivalent(after, before)?;
    if diff.closed_gates().is_empty() {
        return Ok(diff);
    }
    let open =
        diff.closed_gates().iter().fold(Kubernetes::default(), |it, gate| it.gate(gate, true));
    call.settings.comparer.clone().kubernetes(open).equivalent(after, before)
}

/// Why `live` needs the update that is predicted for it.
pub(super) fn of_update(call: &Call, state: &State, memory: &Memory, live: &Live) -> Cause {
    // Only the earlier managedFields name those whose fields this call has taken.
    let earlier = state.first_managers.as_ref().map(|_| state.with_first_managers(live));
    let diff =
        earlier.and_then(|it| call.comparer.compare(&call.desired, &it, call.manager()).ok());
    of_change(call, state, memory, live, diff.as_ref().unwrap_or(&live.diff))
}

/// Why `before` needs these changes.
pub(super) fn of_change(
    call: &Call,
    state: &State,
    memory: &Memory,
    before: &Live,
    diff: &Diff,
) -> Cause {
    let options = &call.options;
    let is_ours = |owner: &str| {
        owner == call.manager()
            || options.old_managers.iter().chain(&options.old_managers_once).any(|old| old == owner)
    };
    let rivals = diff.changes().iter().filter(|change| !change.owners().any(is_ours));
    let rival = rivals.filter_map(Change::owner).next();
    let is_outside = match memory.seen {
        None => state.was_applied(before.metadata(), call.manager()) && rival.is_some(),
        Some(seen) => {
            // A write that was not predicted follows a gate that has opened, which is nobody's edit.
            let wants_the_same = seen.desired == call.digest
                && (before.diff.needs_apply() || before.diff.closed_gates().is_empty());
            seen.uid != call.hash(&before.metadata().uid)
                || seen.fields != judge::our_fields(call, before.metadata())
                || (wants_the_same && (seen.agreement == Agreement::Full || rival.is_some()))
        }
    };
    if is_outside { Cause::Outside { manager: rival.map(Into::into) } } else { Cause::Ours }
}

/// Why the object is missing. If it was collected with an earlier owner, that is no outside change.
pub(super) fn of_absence(call: &Call, memory: &Memory) -> Cause {
    let has_same_owner = memory.owner == 0 || memory.owner == ownership::owner_hash(call);
    if memory.should_exist && has_same_owner {
        Cause::Outside { manager: None }
    } else {
        Cause::Ours
    }
}
