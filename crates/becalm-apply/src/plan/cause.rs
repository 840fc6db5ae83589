//! What a write changed, and whose doing it was that it had to.

use becalm_eq::{Change, Diff, Kubernetes};
use serde_json::Value;

use crate::{
    Cause,
    formats::stamp,
    memory::{Memory, Standing},
    plan::{Facts, Wish, facts::Live, judge, ownership},
};

/// How our write changed the content, if it did. Only a write that was bound to `before` is known to
/// be the one cause of what differs.
pub(super) fn effect(
    wish: &Wish,
    before: &Value,
    after: &Value,
    predicted: &Diff,
    is_bound: bool,
) -> Option<Diff> {
    if judge::content(wish, before.clone()) == judge::content(wish, after.clone()) {
        return None;
    }
    let [mut before, mut after] = [before.clone(), after.clone()];
    [&mut before, &mut after].into_iter().for_each(stamp::remove);
    let Ok(actual) = difference(wish, &before, &after) else {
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

/// The server has stored both, so any gate that their difference depends on is on.
fn difference(wish: &Wish, before: &Value, after: &Value) -> Result<Diff, becalm_eq::Error> {
    let diff = wish.plain_comparer.equivalent(after, before)?;
    if diff.closed_gates().is_empty() {
        return Ok(diff);
    }
    let open =
        diff.closed_gates().iter().fold(Kubernetes::default(), |it, gate| it.gate(gate, true));
    wish.plain_comparer.clone().kubernetes(open).equivalent(after, before)
}

/// `live` with the owners that its fields had before this call took any.
pub(super) fn with_first_managers(facts: &Facts, live: &Live) -> Value {
    let mut raw = live.raw.clone();
    if let Some(managers) = &facts.first_managers {
        raw["metadata"]["managedFields"] = managers.clone();
    }
    raw
}

/// Why `before` needs these changes.
pub(super) fn of_change(
    wish: &Wish,
    facts: &Facts,
    memory: &Memory,
    before: &Live,
    diff: &Diff,
) -> Cause {
    let options = &wish.options;
    let is_ours = |owner: &str| {
        owner == &*wish.manager
            || options.old_managers.iter().chain(&options.old_managers_once).any(|old| old == owner)
    };
    let rivals = diff.changes().iter().filter(|change| !change.owners().any(is_ours));
    let rival = rivals.filter_map(Change::owner).next();
    let is_outside = match memory.seen {
        None => facts.was_ours == Some(true) && rival.is_some(),
        Some(seen) => {
            // A write that was not predicted follows a gate that has opened, which is nobody's edit.
            let wants_the_same = seen.desired == wish.digest
                && (before.diff.needs_apply() || before.diff.closed_gates().is_empty());
            seen.uid != wish.hash(&before.metadata().uid)
                || seen.claim != judge::claim(wish, before.metadata())
                || (wants_the_same && (seen.standing == Standing::Agreed || rival.is_some()))
        }
    };
    if is_outside { Cause::Outside { manager: rival.map(Into::into) } } else { Cause::Ours }
}

/// Why the object is missing. One that went with an earlier owner was not taken from this one.
pub(super) fn of_absence(wish: &Wish, memory: &Memory) -> Cause {
    let has_same_owner = memory.owner == 0 || memory.owner == ownership::owner_hash(wish);
    if memory.should_exist && has_same_owner {
        Cause::Outside { manager: None }
    } else {
        Cause::Ours
    }
}
