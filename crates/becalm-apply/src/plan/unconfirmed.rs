//! How a later read shows whether a write landed, when its answer was lost.

use std::collections::HashSet;

use becalm_eq::{Change, Diff, FieldPath, compare_quantities};
use kube::core::{ObjectMeta, Status};
use serde_json::Value;

use super::{Call, Goal, Question, State, Write, cause, state::Live};
use crate::{
    formats::replacing_manager,
    kinds::claims,
    memory::{
        Memory,
        unconfirmed::{Sent, Unconfirmed},
    },
    model::{Cause, Observation, Outcome, field_set, object::items, refusal},
};

#[allow(clippy::large_enum_variant, reason = "it is matched at once, and never stored")]
pub(super) enum Fate {
    /// The write was stored. If it changed any content, this is what the observers are to hear.
    Landed(Option<Observation>),
    /// The write may yet land, or this answer does not tell.
    Open,
    Lost,
}

/// Whether observers hear of such a write. The others are our own bookkeeping.
pub(super) fn is_noted(write: &Write) -> bool {
    use Write::{Apply, Create, Delete, GrowClaim, Replace};
    matches!(write, Create(_) | Apply(_) | Replace(_) | Delete { .. } | GrowClaim { .. })
}

/// What to remember of a write that is about to be sent.
pub(super) fn note(
    call: &Call,
    state: &State,
    memory: &Memory,
    write: &Write,
) -> Option<Unconfirmed> {
    let (write, cause) = match (write, &state.live) {
        (Write::Create(_), _) => (Sent::Create, cause::of_absence(call, memory)),
        (Write::Apply(_) | Write::Replace(_), Some(live)) => {
            let before = state.with_first_managers(live);
            let metadata = live.metadata().clone();
            let cause = cause::of_update(call, state, memory, live);
            (Sent::Update { before, metadata, predicted: live.diff.clone() }, cause)
        }
        (Write::Delete { fields, .. }, Some(live)) => {
            let is_recreate = !fields.is_empty() && !matches!(call.goal, Goal::Delete(_));
            let cause = if is_recreate {
                cause::of_change(call, state, memory, live, &live.diff)
            } else {
                Cause::Ours
            };
            (Sent::Delete { metadata: live.metadata().clone(), fields: fields.clone() }, cause)
        }
        (Write::GrowClaim { claim, patch, before }, _) => {
            let claim = Clone::clone(&**claim);
            let size = claims::size(patch).clone();
            (Sent::Growth { claim, before: before.clone(), size }, Cause::Ours)
        }
        _ => return None,
    };
    Some(Unconfirmed { write, cause, digest: call.digest })
}

impl Unconfirmed {
    /// Whether this is the version that the write was bound to.
    pub(super) fn is_still_to_land_on(&self, live: &ObjectMeta) -> bool {
        match &self.write {
            Sent::Create | Sent::Growth { .. } => false,
            Sent::Update { metadata, .. } | Sent::Delete { metadata, .. } => {
                (&metadata.uid, &metadata.resource_version) == (&live.uid, &live.resource_version)
            }
        }
    }

    /// What a read of the call's own object shows.
    pub(super) fn fate(&self, call: &Call, live: Option<&Live>) -> Fate {
        let heard = |outcome: Outcome, object: &ObjectMeta| {
            Observation::new(&call.target, outcome, Some(self.cause.clone()), object.uid.clone())
        };
        let same = |before: &ObjectMeta| live.filter(|live| live.metadata().uid == before.uid);
        match &self.write {
            Sent::Growth { .. } => Fate::Open,
            Sent::Create => match live {
                None => Fate::Open,
                Some(live) if field_set::is_only_others(live.metadata(), call.manager()) => {
                    Fate::Lost
                }
                Some(live) => Fate::Landed(Some(heard(Outcome::Created, live.metadata()))),
            },
            // A delete leaves no trace of who made it, so one that has not landed by now is given up.
            Sent::Delete { metadata, .. }
                if same(metadata).is_some_and(|it| !it.is_terminating()) =>
            {
                Fate::Lost
            }
            Sent::Delete { metadata, fields } => {
                let outcome = if fields.is_empty() { Outcome::Deleted } else { Outcome::Replacing };
                Fate::Landed(Some(Observation {
                    replaced_for: fields.clone(),
                    ..heard(outcome, metadata)
                }))
            }
            Sent::Update { before, metadata, predicted } => match same(metadata) {
                Some(live) if self.is_still_to_land_on(live.metadata()) => Fate::Open,
                Some(live) if shows_our_update(call, before, metadata, predicted, live) => {
                    let effect = cause::effect(call, before, &live.raw, predicted, false);
                    Fate::Landed(effect.map(|diff| heard(Outcome::Updated(diff), metadata)))
                }
                _ => Fate::Lost,
            },
        }
    }

    /// What the answer to a question shows, if that was a list of the claims.
    pub(super) fn fate_of_growth(
        &self,
        call: &Call,
        question: &Question,
        answer: &Result<Value, Box<Status>>,
    ) -> Fate {
        let Sent::Growth { claim, .. } = &self.write else { return Fate::Open };
        match answer {
            _ if *question != Question::List(claim.collection()) => Fate::Open,
            Ok(list) => {
                let now = items(&list["items"]).find(|it| it["metadata"]["name"] == claim.name());
                now.and_then(|now| self.growth(call, now))
                    .map_or(Fate::Lost, |it| Fate::Landed(Some(it)))
            }
            Err(status) if refusal::rules_out_a_write(status) => Fate::Lost,
            Err(_) => Fate::Open,
        }
    }

    /// What the observers are to hear, if the claim now asks for the size that was sent.
    pub(super) fn growth(&self, call: &Call, now: &Value) -> Option<Observation> {
        let Sent::Growth { claim, before, size } = &self.write else { return None };
        compare_quantities(claims::size(now), size).filter(|order| order.is_eq())?;
        let sized = |size: &Value| serde_json::json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": claims::spec_with(size)});
        let diff =
            call.settings.comparer.equivalent(&sized(size), &sized(claims::size(before))).ok()?;
        let uid = now["metadata"]["uid"].as_str().map(Into::into);
        Some(Observation {
            is_claim: true,
            ..Observation::new(claim, Outcome::Updated(diff), Some(Cause::Ours), uid)
        })
    }
}

/// Others can take fields from us, but only a write of ours adds one, changes one that stays ours, or
/// renews the time of our entry.
fn shows_our_update(
    call: &Call,
    before: &Value,
    metadata: &ObjectMeta,
    predicted: &Diff,
    live: &Live,
) -> bool {
    let time = |metadata| field_set::our_entry(metadata, call.manager()).map(|entry| &entry.time);
    let old: HashSet<FieldPath> =
        field_set::applied_paths(metadata, call.manager()).into_iter().collect();
    let new = field_set::applied_paths(live.metadata(), call.manager());
    let has_happened = |change: &Change| {
        let path = change.field_path();
        match path.get(&live.raw) {
            now if now == path.get(before) => false,
            Some(_) => new.iter().any(|ours| ours.overlaps(path)),
            None => change.wanted().is_none(),
        }
    };
    let replacing = replacing_manager(call.manager());
    time(live.metadata()).is_some_and(|now| Some(now) != time(metadata))
        || new.iter().any(|path| !old.contains(path))
        || predicted.changes().iter().any(has_happened)
        || field_set::entries(live.metadata()).any(|entry| field_set::is_by(entry, &replacing))
}
