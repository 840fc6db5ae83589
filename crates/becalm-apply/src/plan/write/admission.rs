//! Tells a change of desired from what admission made of it when the object was created.
//!
//! Admission may rewrite an immutable field on create only. Each later apply of the same desired value
//! is then refused as a change, though a recreate would give the same object again.

use becalm_eq::Change;
use serde_json::{Value, json};

use crate::{
    kinds,
    kinds::immutable,
    memory::{Memory, Standing},
    model::refusal,
    plan::{
        Facts, Wish,
        facts::Live,
        fields::leftovers,
        immutability::{immutable_part, is_immutable},
        replace::recreate,
        steps::{Attempt, Question, Step},
        write::stamping,
    },
};

/// Longer names keep their length in a rehearsal, since some kinds allow only 52 characters.
const ROOM_FOR_A_SUFFIX: usize = 40;

pub(crate) enum Finding<'l> {
    /// The attempt now has what admission makes of desired, and is worth trying again.
    Pinned,
    /// A fresh create would differ from the live object in these.
    Changed(Vec<&'l Change>),
    CannotTell,
}

/// What the memory keeps of an object that stands for this wish.
pub(crate) fn origin(wish: &Wish, live: &Live) -> u64 {
    wish.hash((&live.metadata().uid, immutable_part(wish, &wish.without_ignored())))
}

/// Leaves the immutable fields as they are, if the object is known to have been made from what is
/// still wanted of them. Returns whether that changed the attempt.
pub(crate) fn pin_known(wish: &Wish, memory: &Memory, live: &Live, attempt: &mut Attempt) -> bool {
    let is_remembered =
        memory.history().and_then(|history| history.origin) == Some(origin(wish, live));
    if !is_remembered && !stamping::has_same_origin(wish, live.metadata()) {
        return false;
    }
    let is_immutable = is_immutable(wish);
    let is_admissions = |change: &&Change| {
        is_immutable(change) && change.owners().all(|owner| owner == &*wish.manager)
    };
    pin(live.diff.changes().iter().filter(is_admissions), &live.raw, attempt)
}

fn pin<'l>(
    changes: impl Iterator<Item = &'l Change>,
    source: &Value,
    attempt: &mut Attempt,
) -> bool {
    let count = attempt.pinned.len();
    for path in changes.map(Change::field_path) {
        if !attempt.pinned.contains(path) && path.set(&mut attempt.body, path.get(source).cloned())
        {
            attempt.pinned.push(path.clone());
        }
    }
    attempt.pinned.len() > count
}

/// Whether the attempt asks for what the object has at the path of this change.
pub(crate) fn is_kept(change: &Change, attempt: &Attempt, live: &Live) -> bool {
    change.field_path().get(&attempt.body) == change.field_path().get(&live.raw)
}

/// Asks what admission makes of desired today, by a dry-run create under another name.
pub(crate) fn examine<'l>(
    wish: &Wish,
    facts: &Facts,
    memory: &Memory,
    live: &Live,
    suspects: &[&'l Change],
    attempt: &mut Attempt,
) -> Step<Finding<'l>> {
    let target = &wish.target;
    if kinds::has_dictated_name(target)
        || suspects.iter().all(|it| immutable::is_never_admissions(target, it))
    {
        return Ok(Finding::Changed(suspects.into()));
    }
    let (name, mut body) = (other_name(wish), recreate::replacement(wish, live)?);
    body["metadata"]["name"] = json!(name);
    let mut admitted = match facts.ask(Question::TryCreate(body))? {
        Ok(admitted) => admitted.clone(),
        Err(status) if !refusal::rules_out_a_write(status) || status.code == 429 => {
            return Err(target.refusal_error(status).into());
        }
        // If the object agreed with an earlier desired value, admission has had no hand in it.
        Err(_) if has_agreed_before(wish, memory, live) => {
            return Ok(Finding::Changed(suspects.into()));
        }
        Err(_) => return Ok(Finding::CannotTell),
    };
    rename(&mut admitted, &name, target.name());

    let predicted = leftovers::predicted(live);
    let differs = |change: &&Change, other: &Value| {
        change.field_path().get(&admitted) != change.field_path().get(other)
    };
    if pin(
        suspects.iter().copied().filter(|change| differs(change, &predicted)),
        &admitted,
        attempt,
    ) {
        return Ok(Finding::Pinned);
    }
    Ok(Finding::Changed(
        suspects.iter().copied().filter(|change| differs(change, &live.raw)).collect(),
    ))
}

fn has_agreed_before(wish: &Wish, memory: &Memory, live: &Live) -> bool {
    memory.seen.is_some_and(|seen| {
        seen.uid == wish.hash(&live.metadata().uid) && seen.standing == Standing::Agreed
    })
}

/// A name that is free, and valid wherever the object's own is.
fn other_name(wish: &Wish) -> String {
    let name = wish.target.name();
    let letters = wish.hash(name).to_le_bytes().map(|byte| char::from(b'a' + byte % 26));
    let kept = name.len().min(ROOM_FOR_A_SUFFIX).max(name.len().saturating_sub(letters.len()));
    name[..name.floor_char_boundary(kept)].chars().chain(letters).collect()
}

/// Admission may copy the name into other values.
fn rename(value: &mut Value, from: &str, to: &str) {
    match value {
        Value::String(text) => *text = text.replace(from, to),
        Value::Array(items) => items.iter_mut().for_each(|item| rename(item, from, to)),
        Value::Object(members) => members.values_mut().for_each(|member| rename(member, from, to)),
        _ => {}
    }
}
