//! Keeps the parent's record of its sets: the kinds before a write, and the order at the end of a pass.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::parent::{self, Standing};
use crate::{
    formats::sets::{self, MOST_ORDERED, Record},
    model::{Error, Target, owner::Owner, refusal},
    plan::{Answers, Call, InSet, Step, Write, fail},
};

pub(crate) fn unknown_format(parent: &Owner) -> Error {
    parent.target.misuse("its record of sets is in an unknown format")
}

fn stored(parent: &Owner, fresh: &Value, manager: &str) -> Result<Record, Error> {
    Record::read(fresh["metadata"]["annotations"][sets::key(manager)].as_str())
        .ok_or_else(|| unknown_format(parent))
}

/// The record as the server has it. It is `None` if the parent has changed.
pub(crate) fn read(answers: &Answers, parent: &Owner, manager: &str) -> Step<Option<Record>> {
    Ok(match parent::standing(answers, parent)? {
        Standing::Current(fresh) => Some(stored(parent, fresh, manager)?),
        Standing::Hidden => Some(of_copy(parent, manager).ok_or_else(|| unknown_format(parent))?),
        Standing::Changed => None,
    })
}

pub(crate) fn of_copy(parent: &Owner, manager: &str) -> Option<Record> {
    Record::read(parent.records.get(&sets::key(manager)).map(String::as_str))
}

/// Writes the record on the parent. If no retry would cure a refusal, as when the right is missing,
/// it returns that error.
fn write(
    answers: &Answers,
    parent: &Owner,
    fresh: &Value,
    manager: &str,
    record: &Record,
) -> Step<Option<Error>> {
    let error = |status| parent.target.refusal_error(status).during("record the sets on");
    match parent::annotate(answers, parent, fresh, (&sets::key(manager), record.write()))? {
        Some(status) if status.is_forbidden() || refusal::is_permanent(status) => {
            Ok(Some(error(status)))
        }
        Some(status) => fail(error(status)),
        None => Ok(None),
    }
}

/// Records where a write goes, so that a later pass looks there whatever kinds it knows.
pub(super) fn before_write(
    call: &Call,
    answers: &Answers,
    set: &InSet,
    fresh: Option<&Value>,
    write_to_come: &Write,
) -> Step<()> {
    let step =
        if let Write::SaveSecret { place, .. } = write_to_come { Some(&**place) } else { None };
    let is_needed = |record: &Record| {
        set.to_record
            .first()
            .into_iter()
            .chain(step)
            .any(|it| !record.covers(&set.membership.set, it))
    };
    let failure = match fresh.map(|fresh| (fresh, stored(&set.parent, fresh, call.manager()))) {
        Some((fresh, Ok(mut record))) if is_needed(&record) => {
            set.to_record
                .iter()
                .chain(step)
                .for_each(|it| record.add_place(&set.membership.set, it));
            write(answers, &set.parent, fresh, call.manager(), &record)?
        }
        Some((_, record)) => record.err(),
        None => Some(
            call.target.misuse("its kind is not named, and recording it needs `get` on the parent"),
        ),
    };
    failure.filter(|_| set.must_record).map_or(Ok(()), fail)
}

/// What a finished pass adds to the record, and takes from it.
pub(crate) struct Update {
    pub(crate) set: String,
    /// Where the pass has applied children, and the [`sets::child_id`] of each.
    pub(crate) used: Vec<Target>,
    pub(crate) applied: Vec<String>,
    /// The places that the set has no more use for, and in which the server shows no child.
    pub(crate) emptied: Vec<Target>,
}

impl Update {
    pub(crate) fn is_due(&self, record: &Record) -> bool {
        let ordered: HashSet<&String> =
            record.order.iter().filter(|(_, set)| *set == self.set).map(|(id, _)| id).collect();
        self.used.iter().any(|place| !record.covers(&self.set, place))
            || self.emptied.iter().any(|place| record.places_of(&self.set).contains(place))
            || (record.order.len() < MOST_ORDERED
                && self.applied.iter().any(|id| !ordered.contains(id)))
    }

    /// `first_applied` are the ids and sets of all that this process has applied for the parent, in
    /// order. `has_gone` says of an id in this set that the child is neither wanted nor there.
    fn apply_to(
        &self,
        record: &mut Record,
        first_applied: &[(String, String)],
        has_gone: &dyn Fn(&str) -> bool,
    ) {
        record.places.entry(self.set.clone()).or_default().retain(|it| !self.emptied.contains(it));
        self.used.iter().for_each(|place| record.add_place(&self.set, place));
        record.order.retain(|(id, set)| *set != self.set || !has_gone(id));
        let mut positions: HashMap<String, usize> = record
            .order
            .iter()
            .enumerate()
            .map(|(position, (id, _))| (id.clone(), position))
            .collect();
        let of_this_pass = self.applied.iter().map(|id| (id, &self.set));
        for (id, set) in first_applied.iter().map(|(id, set)| (id, set)).chain(of_this_pass) {
            match positions.get(id) {
                Some(position) => record.order[*position].1.clone_from(set),
                None if record.order.len() < MOST_ORDERED => {
                    positions.insert(id.clone(), record.order.len());
                    record.order.push((id.clone(), set.clone()));
                }
                None => {}
            }
        }
    }
}

/// Brings the record up to date. It gives the error of a refusal that no retry would cure.
pub(crate) fn after_pass(
    answers: &Answers,
    (parent, manager): (&Owner, &str),
    update: &Update,
    first_applied: &[(String, String)],
    has_gone: &dyn Fn(&str) -> bool,
) -> Step<Option<Error>> {
    let fresh = match parent::standing(answers, parent)? {
        Standing::Current(fresh) => fresh,
        Standing::Hidden => return Ok(Some(parent.target.misuse("it may not be read"))),
        Standing::Changed => return Ok(None),
    };
    let mut record = stored(parent, fresh, manager)?;
    if !update.is_due(&record) {
        return Ok(None);
    }
    update.apply_to(&mut record, first_applied, has_gone);
    write(answers, parent, fresh, manager, &record)
}

#[test]
fn a_child_keeps_its_rank_through_a_repair_and_a_move_and_loses_it_when_it_has_gone() {
    let pairs = |text: &str| -> Vec<(String, String)> {
        text.split(' ').map(|it| (it[..1].into(), it[1..].into())).collect()
    };
    let mut record = Record { order: pairs("ax by cx dx"), ..Record::default() };
    let applied = ["e", "c", "b"].map(String::from).into();
    let update = Update { set: "x".into(), used: Vec::new(), applied, emptied: Vec::new() };
    assert!(update.is_due(&record));
    update.apply_to(&mut record, &pairs("fy ex cx bx"), &|id| id == "a");
    assert_eq!(record.order, pairs("bx cx dx fy ex"));
    assert!(!update.is_due(&record));
}
