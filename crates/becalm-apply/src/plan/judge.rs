//! Whether an object needs a write.

use std::sync::Arc;

use becalm_eq::{Diff, Doubt};
use kube::core::ObjectMeta;
use serde_json::Value;

use crate::{
    Error,
    formats::stamp,
    memory::{Memory, Seen, Standing},
    model::{field_set, object::Object},
    plan::{
        Facts, Wish,
        facts::Live,
        fields::takeover,
        immutability, ownership,
        steps::{Done, Ending, Recheck},
        write::stamping,
    },
};

pub(super) enum Need {
    Nothing(Ending),
    /// Admission has overruled us, and it is time to ask whether it still does.
    Check,
    Write,
}

/// The result, if the caller's copy shows that there is nothing to do.
pub(super) fn trust_cache(
    wish: &Wish,
    facts: &Facts,
    memory: &Memory,
    cached: &Arc<dyn Object>,
) -> Result<Option<Done>, Error> {
    let metadata = cached.metadata();
    if memory.may_lag(metadata)
        || metadata.deletion_timestamp.is_some()
        || memory.unconfirmed().is_some_and(|write| !write.is_still_to_land_on(metadata))
        || ownership::relation(wish, metadata).is_err()
    {
        return Ok(None);
    }
    let ending = match as_before(wish, facts, memory, metadata) {
        Some(ending) => ending,
        None => match need(wish, facts, memory, &**cached, &wish.compare(&**cached)?) {
            Need::Nothing(ending) => ending,
            Need::Check | Need::Write => return Ok(None),
        },
    };
    Ok(Some(Done { object: cached.clone(), ending }))
}

/// What is remembered of this very object under this very desired value.
fn seen(wish: &Wish, memory: &Memory, live: &ObjectMeta) -> Option<Seen> {
    memory.seen.filter(|seen| seen.desired == wish.digest && seen.uid == wish.hash(&live.uid))
}

fn is_check_due(facts: &Facts, memory: &Memory) -> bool {
    memory.check().is_some_and(|check| check.due <= facts.began)
}

fn as_before(wish: &Wish, facts: &Facts, memory: &Memory, live: &ObjectMeta) -> Option<Ending> {
    let seen = seen(wish, memory, live)?;
    let is_same = seen.standing != Standing::Unfinished && seen.version == wish.version_hash(live);
    (is_same && !is_check_due(facts, memory)).then_some(Ending::AsBefore)
}

pub(super) fn need(
    wish: &Wish,
    facts: &Facts,
    memory: &Memory,
    live: &dyn Object,
    diff: &Diff,
) -> Need {
    let metadata = live.metadata();
    let has_gaps =
        facts.applies < 2 && !wish.filled.is_empty() && !wish.unfilled(&live.to_json()).is_empty();
    if has_gaps || takeover::has_takeover_pending(wish, facts, metadata) {
        return Need::Write;
    }
    let is_stamp_due = stamping::is_due(wish, metadata, diff);
    if !diff.needs_apply() && !is_stamp_due {
        // A gate may be on though it is off by default, or be turned on later.
        let recheck = if wish.knowledge.is_none() || diff.closed_gates().is_empty() {
            Recheck::Never
        } else if facts.applies > 0 {
            Recheck::Soon
        } else if seen(wish, memory, metadata).and(memory.check()).is_some()
            && !is_check_due(facts, memory)
        {
            Recheck::Keep
        } else {
            return Need::Check;
        };
        return Need::Nothing(Ending::Stands(Standing::Agreed, recheck));
    }
    if facts.applies > 0 {
        // Emptying a custom resource's keyed list takes two applies. What differs after that stays.
        let may_get_further =
            is_stamp_due || (facts.last_apply_wrote && !is_all_pinned(facts, diff));
        return if facts.applies == 1 && may_get_further {
            Need::Write
        } else {
            Need::Nothing(overruled(wish, facts, live, diff))
        };
    }
    match seen(wish, memory, metadata).map(|seen| seen.standing) {
        Some(known @ Standing::Overruled(_)) if known == standing(wish, live, diff) => {
            if is_check_due(facts, memory) {
                Need::Check
            } else {
                Need::Nothing(Ending::Stands(known, Recheck::Keep))
            }
        }
        None if stamping::vouches_for(wish, metadata, diff) => {
            let is_final = diff.changes().iter().all(immutability::is_immutable(wish));
            Need::Nothing(Ending::Stands(
                standing(wish, live, diff),
                if is_final { Recheck::Never } else { Recheck::Soon },
            ))
        }
        _ => Need::Write,
    }
}

fn is_all_pinned(facts: &Facts, diff: &Diff) -> bool {
    let mut paths = diff.changes().iter().map(|change| change.field_path());
    !facts.pinned.is_empty() && paths.all(|path| facts.pinned.iter().any(|pin| pin.overlaps(path)))
}

/// The ending of a call whose applies have left this difference.
pub(super) fn overruled(wish: &Wish, facts: &Facts, live: &dyn Object, diff: &Diff) -> Ending {
    let is_final = diff.changes().is_empty() || is_all_pinned(facts, diff);
    Ending::Stands(
        standing(wish, live, diff),
        if is_final { Recheck::Never } else { Recheck::Soon },
    )
}

pub(super) fn unfinished(live: &Live) -> Done {
    let standing = if live.diff.needs_apply() { Standing::Unfinished } else { Standing::Agreed };
    live.done(Ending::Stands(standing, Recheck::Never))
}

/// The standing of an object that further applies would not improve.
pub(super) fn standing(wish: &Wish, live: &dyn Object, remaining: &Diff) -> Standing {
    if !remaining.needs_apply() {
        return Standing::Agreed;
    }
    // Other people's fields are left out where the diff tells all. A webhook that stamps each
    // write would otherwise answer each of theirs, and they ours.
    let tells_all = remaining.doubts().is_empty() && !wish.target.is_secret();
    let content = (!tells_all).then(|| {
        let mut content = content(wish, live.to_json());
        // Metadata has a schema even where the rest has none.
        let is_about_schema = |doubt: &Doubt| matches!(doubt, Doubt::NoSchema { .. });
        if !wish.target.is_secret() && remaining.doubts().iter().all(is_about_schema) {
            content.get_mut("metadata").map(Value::take);
        }
        content
    });
    let changes = remaining.changes().iter();
    let changes: Vec<_> =
        changes.map(|change| (change.field_path(), change.live(), change.wanted())).collect();
    Standing::Overruled(wish.hash((claim(wish, live.metadata()), changes, content)))
}

/// A hash of the fields that we own.
pub(super) fn claim(wish: &Wish, live: &ObjectMeta) -> u64 {
    wish.hash(field_set::claim(live, &wish.manager))
}

/// The object without what changes by itself.
pub(super) fn content(wish: &Wish, mut object: Value) -> Value {
    stamp::remove(&mut object);
    if let Value::Object(members) = &mut object {
        members.retain(|name, _| match name.as_str() {
            "apiVersion" | "kind" => false,
            "status" => wish.desired.get("status").is_some(),
            _ => true,
        });
    }
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|name, _| {
            !matches!(name.as_str(), "generation" | "managedFields" | "resourceVersion")
        });
    }
    object
}
