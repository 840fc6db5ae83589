//! Whether the garbage collector would get from an object to stored data.

use std::collections::{HashMap, HashSet, hash_map::Entry};

use kube::api::PropagationPolicy;
use serde_json::Value;

use crate::{
    kinds::data,
    model::{Target, object::items},
    plan::{Answers, Call, Question, State, Step, served, state::Live},
};

/// Whether stored data would go with the object, as far as the operator's rights let that be seen.
pub(in crate::plan) fn is_lost_with(
    call: &Call,
    state: &State,
    live: &Live,
    propagation: &PropagationPolicy,
) -> Step<bool> {
    let target = &call.target;
    let live = &live.raw;
    if data::is_data(target) {
        return Ok(true);
    }
    if *propagation == PropagationPolicy::Orphan {
        return Ok(false);
    }
    Ok(data::takes_claims_along(target, live) || owns_data(&state.answers, target, live)?)
}

/// Whether the object owns stored data, at any depth. Only dependants name their owners. So this
/// starts from all the data that the object could own, and follows the references up.
fn owns_data(answers: &Answers, target: &Target, live: &Value) -> Step<bool> {
    let mut references: Vec<&Value> = Vec::new();
    for url in data::lists_of_ownable_data(target, live) {
        let list = answers.if_allowed(Question::ListMetadata(url), target)?;
        references.extend(list.into_iter().flat_map(|it| items(&it["items"])).flat_map(owners));
    }
    let mut followed: HashSet<&Value> = HashSet::new();
    let mut by_kind: HashMap<[&Value; 2], HashMap<&Value, &Value>> = HashMap::new();
    while let Some(reference) = references.pop() {
        if data::is_ephemeral_owner(reference) || !followed.insert(&reference["uid"]) {
            continue;
        }
        if reference["uid"] == live["metadata"]["uid"] {
            return Ok(true);
        }
        let by_uid = match by_kind.entry([&reference["apiVersion"], &reference["kind"]]) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let list = list_of_kind(answers, target, reference)?.into_iter();
                new.insert(
                    list.flat_map(|it| items(&it["items"]))
                        .map(|it| (&it["metadata"]["uid"], it))
                        .collect(),
                )
            }
        };
        references
            .extend(by_uid.get(&reference["uid"]).into_iter().flat_map(|owner| owners(owner)));
    }
    Ok(false)
}

fn owners(object: &Value) -> impl Iterator<Item = &Value> {
    items(&object["metadata"]["ownerReferences"])
}

/// The objects of the kind that a reference names. All that a namespaced object owns is in its namespace.
fn list_of_kind<'a>(
    answers: &'a Answers,
    target: &Target,
    reference: &Value,
) -> Step<Option<&'a Value>> {
    let text = |name: &str| reference[name].as_str().unwrap_or_default();
    let Some(kind) = Target::of_kind(text("apiVersion"), text("kind")) else { return Ok(None) };
    let served = served::in_any_version(answers, &kind)?;
    let Some(served) = served.filter(|it| it.is_namespaced || target.namespace().is_none()) else {
        return Ok(None);
    };
    let place = Target { resource: served.resource, ..target.place() };
    answers.if_allowed(Question::ListMetadata(place.collection()), target)
}
