//! Finds what an apply leaves beside our fields, though the two exclude each other: a default, or another
//! manager's field or list item.
//!
//! No schema says which fields exclude each other, and a CRD's rules can say anything. So the server is
//! the judge: dry runs find the least that has to go, starting near the fields that it blames.

use std::{
    collections::{BTreeSet, HashSet},
    iter::successors,
};

use becalm_eq::{ChangeKind, Doubt, FieldPath};
use kube::core::Status;
use serde_json::{Value, json};

use crate::{
    model::{field_set, refusal},
    plan::{
        Facts, Wish,
        facts::Live,
        fields::managers,
        steps::{Question, Step},
    },
};

/// The most dry runs for one refusal. Finding one leftover among a thousand takes about twenty.
const MOST_TRIALS: usize = 48;

/// The object as the apply would leave it.
pub(crate) fn predicted(live: &Live) -> Value {
    let mut object = live.raw.clone();
    if let Ok(patch) = serde_json::from_value::<json_patch::Patch>(live.diff.to_json_patch()) {
        // One that does not fit leaves the object as it is, and the first trial then passes.
        let _ = json_patch::patch(&mut object, &patch);
    }
    object
}

/// Takes the leftovers that are in the way, so that the next apply removes them. If there are none, it
/// returns whether that is certain.
pub(crate) fn clear(wish: &Wish, facts: &Facts, live: &Live, status: &Status) -> Step<bool> {
    // Making room is no reason to remove what others have stored.
    let is_about_a_value =
        |reason: &str| reason.starts_with("FieldValue") && !reason.starts_with("FieldValueToo");
    let causes = refusal::causes(status).filter(|cause| is_about_a_value(&cause.reason));
    let mut places: Vec<FieldPath> =
        causes.map(|cause| refusal::field_of(cause).unwrap_or_default()).collect();
    let trials = Trials { facts, live, predicted: predicted(live) };
    let candidates = candidates(wish, live, &trials.predicted);
    let is_blamed = |path: &&FieldPath| places.iter().any(|place| place.overlaps(path));
    let removals = live.diff.changes().iter().filter(|change| change.kind() == ChangeKind::Removed);
    let removals: Vec<FieldPath> =
        removals.map(|change| change.field_path()).filter(is_blamed).cloned().collect();
    if places.is_empty() || (candidates.is_empty() && removals.is_empty()) {
        return Ok(true);
    }
    match trials.pass_without(&[])? {
        Some(false) => {}
        // The prediction passes, so this server merges otherwise, and keeps what was to be removed.
        Some(true) => return managers::take(wish, live, &removals, wish.conflicts).map(|()| false),
        None => return Ok(false),
    }
    let mut tried = 0;
    while !places.is_empty() {
        let is_near = |candidate: &&FieldPath| places.iter().any(|place| place.overlaps(candidate));
        let near: Vec<FieldPath> = candidates.iter().filter(is_near).cloned().collect();
        if near.len() > tried {
            match trials.pass_without(&near)? {
                Some(false) => tried = near.len(),
                Some(true) => {
                    if let Some(least) = trials.least(&[], &near)? {
                        managers::take(wish, live, &trials.narrow(least)?, wish.conflicts)?;
                    }
                    return Ok(false);
                }
                None => return Ok(false),
            }
        }
        let parents = places.iter().filter_map(FieldPath::parent).cloned();
        places = parents.collect::<HashSet<_>>().into_iter().collect();
    }
    Ok(true)
}

/// What the apply keeps, though a fresh create of desired would not have it.
pub(crate) fn candidates(wish: &Wish, live: &Live, predicted: &Value) -> Vec<FieldPath> {
    let Ok(diff) = wish.comparer.equivalent(&wish.desired, &live.raw) else { return Vec::new() };
    let changes = diff
        .changes()
        .iter()
        .filter(|it| matches!(it.kind(), ChangeKind::Removed | ChangeKind::Changed));
    let doubts = diff.doubts().iter().filter_map(|doubt| match doubt {
        Doubt::NoSchema { path, .. } => path.parse().ok(),
        _ => None,
    });
    // Removing these would let something be deleted.
    let guards = ["finalizers", "ownerReferences"]
        .map(|name| FieldPath::default().field("metadata").field(name));
    let paths = changes.map(|change| change.field_path().clone()).chain(doubts);
    paths
        .filter(|path| {
            path.get(&wish.desired).is_none_or(Value::is_null) && path.get(predicted).is_some()
        })
        .filter(|path| !guards.iter().any(|guard| guard.overlaps(path)))
        .collect()
}

struct Trials<'t> {
    facts: &'t Facts,
    live: &'t Live,
    predicted: Value,
}

impl Trials<'_> {
    /// Whether the server would accept the apply's result without these paths, if it can be told.
    fn pass_without(&self, paths: &[FieldPath]) -> Step<Option<bool>> {
        let mut object = self.predicted.clone();
        for path in paths {
            path.set(&mut object, None);
        }
        let mut operations = replacements(&self.live.raw, &object, "");
        operations.extend(replacements(
            &self.live.raw["metadata"],
            &object["metadata"],
            "/metadata",
        ));
        match self.facts.ask(Question::TryPatch(operations.into())) {
            Err(_) if self.facts.answers.len() >= MOST_TRIALS => Ok(None),
            answer => {
                Ok(answer?
                    .map_or_else(|status| status.is_invalid().then_some(false), |_| Some(true)))
            }
        }
    }

    /// Replaces each map or list by those of its parts that have to go, where that is enough. A list
    /// item goes whole, since it would mean something else without a part.
    fn narrow(&self, mut waiting: Vec<FieldPath>) -> Step<Vec<FieldPath>> {
        let owned: Vec<FieldPath> =
            field_set::entries(self.live.metadata()).flat_map(field_set::paths_of).collect();
        let mut gone = Vec::new();
        while let Some(whole) = waiting.pop() {
            let is_item = whole
                .parent()
                .and_then(|list| list.get(&self.live.raw))
                .is_some_and(Value::is_array);
            let mut seen = HashSet::new();
            let parts: Vec<FieldPath> = (owned.iter().filter(|_| !is_item))
                .filter_map(|path| {
                    successors(Some(path), |it| it.parent()).find(|it| it.parent() == Some(&whole))
                })
                .filter(|part| seen.insert(*part))
                .cloned()
                .collect();
            let others = [&gone[..], &waiting].concat();
            if parts.len() > 1
                && self.pass_without(&[&others[..], &parts].concat())? == Some(true)
                && let Some(least) =
                    self.least(&others, &parts)?.filter(|least| least.len() < parts.len())
            {
                waiting.extend(least);
            } else {
                gone.push(whole);
            }
        }
        Ok(gone)
    }

    /// The least of `rest` that has to go. Removing `gone` is not enough, and removing both is.
    fn least(&self, gone: &[FieldPath], rest: &[FieldPath]) -> Step<Option<Vec<FieldPath>>> {
        if rest.len() <= 1 {
            return Ok(Some(rest.into()));
        }
        let (first, second) = rest.split_at(rest.len() / 2);
        for half in [first, second] {
            match self.pass_without(&[gone, half].concat())? {
                Some(true) => return self.least(gone, half),
                Some(false) => {}
                None => return Ok(None),
            }
        }
        let Some(of_second) = self.least(&[gone, first].concat(), second)? else { return Ok(None) };
        let of_first = self.least(&[gone, &of_second].concat(), first)?;
        Ok(of_first.map(|of_first| [of_first, of_second].concat()))
    }
}

/// JSON patch operations that replace each member that differs whole, so that they still fit if a
/// controller writes the status meanwhile.
fn replacements(old: &Value, new: &Value, prefix: &str) -> Vec<Value> {
    let names =
        [old, new].into_iter().filter_map(Value::as_object).flat_map(|members| members.keys());
    let names: BTreeSet<&String> = names.collect();
    let operation = |name: &String| {
        let path = format!("{prefix}/{}", json_patch::jsonptr::Token::new(name).encoded());
        match new.get(name) {
            Some(value) => json!({"op": "add", "path": path, "value": value}),
            None => json!({"op": "remove", "path": path}),
        }
    };
    names
        .into_iter()
        .filter(|name| *name != "metadata" && old.get(name) != new.get(name))
        .map(operation)
        .collect()
}
