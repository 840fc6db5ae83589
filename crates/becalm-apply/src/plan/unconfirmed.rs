//! How a later read shows whether a write landed, when its answer was lost.

use std::collections::HashSet;

use becalm_eq::{Change, Diff, FieldPath};
use kube::core::ObjectMeta;
use serde_json::Value;

use crate::{
    Observation, Outcome,
    memory::unconfirmed::{Unconfirmed, Write},
    model::field_set,
    plan::{Wish, cause, facts::Live},
};

#[allow(clippy::large_enum_variant, reason = "it is matched at once, and never stored")]
pub(super) enum Fate {
    /// With what the observers are to hear, if it changed any content.
    Landed(Option<Observation>),
    /// The object is still as the write expects it, so it may yet land.
    Open,
    Lost,
}

impl Unconfirmed {
    /// Whether this is the version that the write was bound to.
    pub(super) fn is_still_to_land_on(&self, live: &ObjectMeta) -> bool {
        match &self.write {
            Write::Create => false,
            Write::Apply { metadata, .. } | Write::Delete { metadata, .. } => {
                (&metadata.uid, &metadata.resource_version) == (&live.uid, &live.resource_version)
            }
        }
    }

    pub(super) fn fate(&self, wish: &Wish, live: Option<&Live>) -> Fate {
        let observation = |outcome, uid: &Option<String>| {
            wish.observation(outcome, Some(self.cause.clone()), uid.clone())
        };
        let same = |before: &ObjectMeta| live.filter(|live| live.metadata().uid == before.uid);
        match (&self.write, live) {
            // A delete leaves no trace of who made it, so one that has not landed by now is given up.
            (Write::Apply { .. }, Some(live)) if self.is_still_to_land_on(live.metadata()) => {
                Fate::Open
            }
            (Write::Create, None) => Fate::Open,
            (Write::Create, Some(live))
                if field_set::is_only_others(live.metadata(), &wish.manager) =>
            {
                Fate::Lost
            }
            (Write::Create, Some(live)) => {
                Fate::Landed(Some(observation(Outcome::Created, &live.metadata().uid)))
            }
            (Write::Delete { metadata, fields }, _) => match same(metadata) {
                Some(live) if live.metadata().deletion_timestamp.is_none() => Fate::Lost,
                _ => {
                    let deleted = observation(Outcome::Replacing, &metadata.uid);
                    Fate::Landed(Some(Observation { replaced_for: fields.clone(), ..deleted }))
                }
            },
            (Write::Apply { before, metadata, predicted }, _) => match same(metadata) {
                Some(live) if shows_our_apply(wish, before, metadata, predicted, live) => {
                    let effect = cause::effect(wish, before, &live.raw, predicted, false);
                    Fate::Landed(
                        effect.map(|diff| observation(Outcome::Updated(diff), &metadata.uid)),
                    )
                }
                _ => Fate::Lost,
            },
        }
    }
}

/// Others can take fields from us, but only an apply of ours adds one, changes one that stays ours, or
/// renews the time of our entry.
fn shows_our_apply(
    wish: &Wish,
    before: &Value,
    metadata: &ObjectMeta,
    predicted: &Diff,
    live: &Live,
) -> bool {
    let time = |metadata| field_set::our_entry(metadata, &wish.manager).map(|entry| &entry.time);
    let old: HashSet<FieldPath> =
        field_set::claimed_paths(metadata, &wish.manager).into_iter().collect();
    let new = field_set::claimed_paths(live.metadata(), &wish.manager);
    let has_happened = |change: &Change| {
        let path = change.field_path();
        match path.get(&live.raw) {
            now if now == path.get(before) => false,
            Some(_) => new.iter().any(|ours| ours.overlaps(path)),
            None => change.wanted().is_none(),
        }
    };
    time(live.metadata()).is_some_and(|now| Some(now) != time(metadata))
        || new.iter().any(|path| !old.contains(path))
        || predicted.changes().iter().any(has_happened)
}
